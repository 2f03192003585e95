package attest

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"fmt"

	"example.com/git-escrow/attest/raw"
	"example.com/git-escrow/internal/text"
)

// A Verdict is the policy's answer.
type Verdict string

// The verdicts, from the mildest to the strictest.
const (
	Allow Verdict = "allow"
	Hold  Verdict = "hold"
	Deny  Verdict = "deny"
)

// A Finding is one rule's objection to an action.
type Finding struct {
	Rule    string     `json:"rule"`
	Verdict Verdict    `json:"verdict"`
	Message string     `json:"message"`
	Path    raw.String `json:"path,omitempty"`
	Line    int        `json:"line,omitempty"`
	Job     string     `json:"job,omitempty"`
	Commit  string     `json:"commit,omitempty"`
	Next    string     `json:"next,omitempty"`    // what the proposer can do about it
	Loosens string     `json:"loosens,omitempty"` // the rule that a change to the policy weakens, or AnyRule
	When    string     `json:"when,omitempty"`    // AtPush or AtMerge; empty in older records, where it means AtPush
}

// When a finding's danger starts.
const (
	AtPush  = "push"  // as soon as a branch has the change, or a pull request is opened from it
	AtMerge = "merge" // only once it reaches a protected branch or a tag
)

// AnyRule stands for rules whose names cannot be told.
const AnyRule = "*"

// Governing names the rule whose quorum and approvers the finding takes.
func (f Finding) Governing() string { return cmp.Or(f.Loosens, f.Rule) }

// Key identifies a finding in a pass. It leaves out the commit, which the
// action's digest binds, and which a forge makes anew at each retry of a merge.
// It leaves out When too, so that an approval outlives a change of that.
func (f Finding) Key() string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q %q %q %q", f.Rule, f.Path, f.Job, f.Message))
	return hex.EncodeToString(sum[:16])
}

// String gives the place, the problem and the rule on one safe line.
func (f Finding) String() string {
	line, source := f.Message, f.Rule
	if f.Path != "" && f.Line > 0 {
		line = fmt.Sprintf("%s:%d: %s", f.Path, f.Line, line)
	} else if f.Path != "" {
		line = fmt.Sprintf("%s: %s", f.Path, line)
	}
	if f.Commit != "" {
		source += ", commit " + text.Short(f.Commit)
	}
	return text.Line(fmt.Sprintf("%s (%s)", line, source))
}

// An Actor is whoever proposes an action. It is never taken from a commit.
type Actor struct {
	Name  string `json:"name" doc:"The agent's or the person's name."`
	Agent bool   `json:"agent" doc:"False only for a person at a forge, who gets the content rules alone."`
}
