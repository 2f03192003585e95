package review

import (
	"fmt"
	"slices"

	"example.com/git-escrow/internal/facts"
)

// findingsOfRule is how many findings of one rule a page lists until it is asked for all.
const findingsOfRule = 8

// A ruleGroup is one rule's objections, under its reason.
type ruleGroup struct {
	Rule, Reason string
	Verdict      facts.Verdict
	Findings     []linkedFinding
	More         int
	Advice       []string
}

type linkedFinding struct {
	facts.Finding
	Link string // to its place in the diff
}

func groupFindings(m *member, reasons map[string]string, all bool) []*ruleGroup {
	var groups []*ruleGroup
	for i, f := range m.Findings {
		at := slices.IndexFunc(groups, func(g *ruleGroup) bool { return g.Rule == f.Rule && g.Verdict == f.Verdict })
		if at < 0 {
			at, groups = len(groups), append(groups, &ruleGroup{Rule: f.Rule, Reason: reasons[f.Rule], Verdict: f.Verdict})
		}
		g := groups[at]
		if len(g.Findings) >= findingsOfRule && !all {
			g.More++
			continue
		}
		g.Findings = append(g.Findings, linkedFinding{f, m.linkTo(i)})
		if f.Next != "" && !slices.Contains(g.Advice, f.Next) {
			g.Advice = append(g.Advice, f.Next)
		}
	}
	return groups
}

func findingAnchor(action string, finding int) string {
	return fmt.Sprintf("f%.8s-%d", action, finding)
}

func (m *member) linkTo(finding int) string {
	piece, placed := m.pieceOf[finding]
	anchor := findingAnchor(m.ID, finding)
	switch {
	case !placed:
		return ""
	case m.Diff.anchors[anchor]:
		return "#" + anchor
	}
	return fmt.Sprintf("%s?at=%d&line=%d#%s", m.ID, piece, m.Findings[finding].Line, anchor)
}
