package ci

import (
	"slices"
	"strings"

	"github.com/rhysd/actionlint"

	"example.com/git-escrow/internal/facts/match"
	"example.com/git-escrow/internal/facts/script"
)

const (
	// These events run a workflow as the default branch or a tag has it.
	lateEvents = `schedule release workflow_run repository_dispatch issues issue_comment discussion discussion_comment
		delete fork watch gollum label milestone public page_build check_run check_suite status branch_protection_rule`
	// A checkout of one of these stays with the commit that the workflow came from, or goes to a guarded one.
	ownRefs = `github.sha github.ref github.ref_name github.event.repository.default_branch github.event.release.tag_name`
)

// readStarts notes how the job can start before a merge.
func (r *jobReader) readStarts() {
	for name, e := range r.events {
		switch {
		case name == "workflow_call":
			r.callable = true
		case !match.Is(name, lateEvents):
			r.starts = union(r.starts, e.starts(name))
		}
	}
	if len(r.events) == 0 {
		r.starts = anywhere
	}
	c := parseCondition(r.node.get("if"))
	r.gate = testOf(c.tree)
	r.skipsWithNeeds = !c.always && !match.Part(strings.ToLower(c.String()), "always cancelled failure success")
}

func (e event) starts(name string) (starts []start) {
	switch name {
	case "pull_request", "pull_request_review", "pull_request_review_comment":
		if slices.Contains(e.filters["types"], "closed") { // once it is merged, the ref is the base
			return []start{{name, "*"}}
		}
		return []start{{name, "refs/pull/*"}}
	case "workflow_dispatch", "create":
		return []start{{name, heads + "*"}}
	case "push":
		if e.limitsRefs() && !e.names("branches") && len(e.filters["tags"])+len(e.filters["tags-ignore"]) > 0 {
			return nil
		}
	case "pull_request_target": // Gitea, Forgejo and older servers of GitHub take the file from the base
	default:
		return anywhere
	}
	for _, pattern := range e.filters["branches"] {
		if i := strings.IndexAny(pattern, `*?+[]{}\$`); i >= 0 && !strings.HasPrefix(pattern, "!") {
			if pattern[i] == '?' { // the character before it is optional
				i = max(0, i-1)
			}
			pattern = pattern[:i] + "*"
		}
		if !strings.HasPrefix(pattern, "!") {
			starts = append(starts, start{name, heads + strings.TrimPrefix(pattern, heads)})
		}
	}
	if len(starts) == 0 || e.filters["branches-ignore"] != nil {
		return []start{{name, heads + "*"}}
	}
	return starts
}

// testOf returns what a condition says of the event and the ref.
func testOf(n actionlint.ExprNode) test {
	switch n := n.(type) {
	case *actionlint.BoolNode:
		return always(n.Value)
	case *actionlint.NotOpNode:
		return not(testOf(n.Operand))
	case *actionlint.LogicalOpNode:
		if n.Kind == actionlint.LogicalOpNodeKindOr {
			return or(testOf(n.Left), testOf(n.Right))
		}
		return and(testOf(n.Left), testOf(n.Right))
	case *actionlint.CompareOpNode:
		same := equalTest(n.Left, n.Right)
		if _, swapped := n.Left.(*actionlint.StringNode); swapped {
			same = equalTest(n.Right, n.Left)
		}
		switch n.Kind {
		case actionlint.CompareOpNodeKindNotEq:
			return not(same)
		case actionlint.CompareOpNodeKindEq:
			return same
		}
	case *actionlint.FuncCallNode:
		if len(n.Args) == 2 && strings.EqualFold(n.Callee, "startsWith") {
			if prefix, ok := plainString(n.Args[1]); ok {
				return contextIs(format(n.Args[0]), prefix+"*")
			}
		}
	}
	return unknown
}

func plainString(n actionlint.ExprNode) (string, bool) {
	if s, ok := n.(*actionlint.StringNode); ok {
		return s.Value, !strings.Contains(s.Value, "*")
	}
	return "", false
}

func equalTest(context, value actionlint.ExprNode) test {
	name := format(context)
	if text, ok := plainString(value); ok {
		switch name {
		case "github.event_name":
			return eventIs(text)
		case "github.ref_type":
			if text == "tag" {
				return always(false)
			}
		}
		return contextIs(name, text)
	}
	switch name + " " + format(value) {
	case "github.ref_name github.event.repository.default_branch", "github.ref format('refs/heads/{0}', github.event.repository.default_branch)":
		return always(false)
	}
	return unknown
}

func contextIs(name, pattern string) test {
	switch {
	case name == "github.ref":
		return refIs(pattern)
	case name == "github.event.ref": // only a push is sure to have the full name there
		return or(and(eventIs("push"), refIs(pattern)), and(not(or(eventIs("push"), eventIs("pull_request"))), unknown))
	case name == "github.ref_name" && pattern != "*" && strings.IndexAny(pattern, "0123456789") != 0: // a pull request's is its number
		return refIs(heads + pattern)
	}
	return unknown
}

// leavesCommit reports whether a checkout's ref may name some branch.
func leavesCommit(ref string) bool {
	name := strings.TrimSuffix(strings.TrimPrefix(canonical(strings.TrimSpace(ref)), "${{ "), " }}")
	return ref != "" && !match.Is(name, ownRefs+" main master")
}

// switchesCommit reports whether a command may bring the files of some branch into the workspace.
func switchesCommit(c script.Command) bool {
	if c.FetchesHead() {
		return true
	}
	if script.ProgramName(c.Words[0]) != "git" || match.AnyIs(c.Words, "-b -B -c") && len(c.Words) == 4 && match.Is(c.Words[1], "checkout switch") {
		return false // or it only gives the commit a new name
	}
	return match.AnyIs(c.Words, "checkout switch merge reset pull rebase cherry-pick worktree restore")
}
