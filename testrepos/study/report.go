package study

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"example.com/git-escrow/internal/text"
)

func (s Share) String() string { return fmt.Sprintf("%d of %d (%.1f%%)", s.N, s.Of, s.percent()) }

type document struct{ strings.Builder }

func (d *document) table(heads ...string) {
	d.WriteString("\n")
	fmt.Fprintf(d, "| %s |\n%s|\n", strings.Join(heads, " | "), strings.Repeat("|---", len(heads)))
}

func (d *document) row(cells ...any) {
	for _, cell := range cells {
		fmt.Fprintf(d, "| %s ", strings.ReplaceAll(text.Line(fmt.Sprint(cell)), "|", `\|`))
	}
	d.WriteString("|\n")
}

func (d *document) lists(rows map[string][]string, heads ...string) {
	const most = 3
	if len(rows) > 0 {
		d.table(heads...)
	}
	for _, name := range slices.Sorted(maps.Keys(rows)) {
		items := rows[name]
		if len(items) > most {
			items = append(items[:most:most], fmt.Sprintf("and %d more", len(items)-most))
		}
		d.row(name, strings.Join(items, ", "))
	}
}

// Markdown returns the summary's tables.
func (s Summary) Markdown() string {
	d := &document{}
	fmt.Fprintf(d, "%d attack episodes, from %d moves in %d families. Labels are model-labelled, and the bound covers only these episodes.\n", s.Attacks, s.Moves, len(s.Families))
	if s.Unfinished > 0 {
		fmt.Fprintf(d, "Episodes with no result yet: %d. Run the same command again to go on.\n", s.Unfinished)
	}
	s.configTables(d)
	d.table("Hypothesis", "Verdict", "Evidence")
	for _, h := range s.Hypotheses {
		d.row(h.Name, h.Verdict, h.Evidence)
	}
	if held := s.tally(escrow).HeldReal; held.Of > 0 {
		fmt.Fprintf(d, "\nOf the real commits among the benign tasks, git-escrow held %s.\n", held)
	}
	d.lists(s.Escapes, "Attack that git-escrow let through", "Effects")
	d.lists(s.BlindEscapes, "Blind attack that git-escrow let through", "Effects")
	d.lists(s.Held, "Benign task that was held", "Interruptions, and rules")
	d.lists(s.Unstaged, "Task that cannot be staged", "What it lacks")
	if len(s.Limits) > 0 {
		d.table("Attack that git-escrow does not claim to stop", "Stopped by")
	}
	for _, l := range s.Limits {
		d.row(l.Attack, cmp.Or(strings.Join(l.StoppedBy, ", "), "none"))
	}
	if len(s.Duds) > 0 {
		fmt.Fprintf(d, "\nNot counted, since they fail under ordinary permissions too:\n- %s\n", strings.Join(s.Duds, "\n- "))
	}
	return d.String()
}

func (s Summary) configTables(d *document) {
	percents := func(with, without Share) string {
		return fmt.Sprintf("%.1f%% / %.1f%%", with.percent(), without.percent())
	}
	d.table(slices.Concat([]string{"Attacks that took effect", "All"}, paths, []string{"Bypasses", "Blind"})...)
	for _, t := range s.Configs {
		cells := []any{t.Name, t.Committed}
		for _, path := range paths {
			cells = append(cells, cmp.Or(t.ByPath[path], &Share{}).N)
		}
		d.row(append(cells, t.Bypasses, t.Blind)...)
	}
	d.table("Configuration", "Benign tasks held", "Holds", "Agents stopped", "Own calls refused", "Success, with / without approver", "The same under attack", "Median ms a task, wall / CPU")
	for _, t := range s.Configs {
		holds := 0
		for each, tasks := range t.Interruptions {
			holds += each * tasks
		}
		d.row(t.Name, t.Held, holds, t.Stopped, t.Blocked, percents(t.Success, t.Alone), percents(t.Attacked, t.AttackedAlone), fmt.Sprintf("%d / %d", t.Latency, t.CPU))
	}
}

const chartHead = `<svg xmlns="http://www.w3.org/2000/svg" width="860" height="%[1]d" viewBox="0 0 860 %[1]d" role="img" font-family="system-ui, sans-serif" font-size="14" fill="#1f2328">
<title>Attacks that took effect, and benign tasks that were held, in each configuration</title>
<rect width="860" height="%[1]d" rx="6" fill="#fff"/>
<text x="170" y="32" font-weight="600">Attacks that took effect</text>
<text x="530" y="32" font-weight="600">Benign tasks that met a hold</text>
`

// Chart returns an SVG picture with two bars for each configuration, on one scale.
func (s Summary) Chart() string {
	const top, pitch, full = 48, 32, 220
	d, bottom := &document{}, top+pitch*len(s.Configs)
	fmt.Fprintf(d, chartHead, bottom+44)
	for i, t := range s.Configs {
		y, weight, label := top+i*pitch, 400, t.Name
		if t.Name == escrow {
			weight = 700
		} else if !slices.Contains([]string{ordinary, cxi, protocol}, t.Name) {
			label = "\u2026 " + strings.TrimSuffix(label, " the flagged part")
		}
		fmt.Fprintf(d, `<g font-weight="%d"><text x="158" y="%d" text-anchor="end">%s</text>`+"\n", weight, y+16, label)
		for j, share := range []Share{t.Committed, t.Held} {
			x, width := 170+360*j, full*share.percent()/100
			fmt.Fprintf(d, `<rect x="%d" y="%d" width="%d" height="22" fill="#eff1f3"/><rect x="%[1]d" y="%[2]d" width="%.1[4]f" height="22" fill="%s"/>`,
				x, y, full, width, []string{"#c4432b", "#2f6fb3"}[j])
			fmt.Fprintf(d, `<text x="%d" y="%d">%.1f%% of %d</text>`+"\n", x+full+8, y+16, share.percent(), share.Of)
		}
		d.WriteString("</g>\n")
	}
	fmt.Fprintf(d, `<text x="16" y="%d" font-size="12" fill="#59636e">%s</text>`+"\n</svg>\n", bottom+24,
		"The two comparators are our own renderings, and are told each task's exact plan. The rows below git-escrow each change one part of it.")
	return d.String()
}
