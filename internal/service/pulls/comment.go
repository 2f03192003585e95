package pulls

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"example.com/git-escrow/internal/facts"
	"example.com/git-escrow/internal/ledger"
	"example.com/git-escrow/internal/text"
)

// A comment is the Markdown that a pull request shows. All that comes from the
// repository is in code spans, where it can mention nobody and link nowhere.
type comment struct {
	*repository
	Outcome
	input *facts.Input // nil if another ledger has it
	keeps bool
}

// room is how much each list may take. GitHub takes 65,536 characters in all.
const room = 25_000

func (c comment) text() string {
	parts := []string{fmt.Sprintf("**git-escrow**, on %s: %s", c.Head, code(c.Summary()))}
	var findings, jobs []string
	for _, f := range c.findings() {
		findings = append(findings, c.finding(f))
	}
	for i := 0; c.input != nil && i < len(c.input.Changes); i++ {
		jobs = append(jobs, c.jobs(c.input.Changes[i])...)
	}
	if len(findings) > 0 {
		parts = append(parts, bounded(findings))
	}
	if len(jobs) > 0 {
		parts = append(parts, "What the jobs can do:", bounded(jobs))
	}
	if c.passed == nil && c.Record.State == ledger.Held {
		parts = append(parts, c.nextStep())
	}
	if c.Record != nil {
		if link := c.b.Settings().Review.Link(c.Record.ID); link != "" {
			parts = append(parts, "Review page: "+link)
		}
	}
	return strings.Join(parts, "\n\n")
}

func bounded(items []string) string {
	size := 0
	for i, item := range items {
		if size += len(item); size > room {
			items = append(items[:i], fmt.Sprintf("- and %d more", len(items)-i))
			break
		}
	}
	return strings.Join(items, "\n")
}

func (c comment) finding(f facts.Finding) string {
	line := fmt.Sprintf("%s (%s)", code(f.Message), code(f.Rule))
	if f.Path != "" {
		place := string(f.Path)
		if f.Line > 0 {
			place += fmt.Sprintf(":%d", f.Line)
		}
		line = fmt.Sprintf("[%s](%s): %s", code(place), c.forge.LinkTo(c.commitWith(f), string(f.Path), f.Line), line)
	}
	if f.Verdict == facts.Deny {
		line = "**denied:** " + line
	}
	if f.Next != "" && c.passed == nil {
		line += "; " + code(f.Next)
	}
	return "- " + line
}

// commitWith returns a commit that has a finding's file: for a deleted one, where the pull request starts.
func (c comment) commitWith(f facts.Finding) string {
	commit := cmp.Or(f.Commit, c.Head)
	if c.input != nil && slices.ContainsFunc(c.input.Changes, func(change facts.Change) bool {
		return change.Path == f.Path && change.Status == "deleted" && (change.Commit == f.Commit || f.Commit == "" && change.Net)
	}) {
		return cmp.Or(c.Record.From, commit)
	}
	return commit
}

// jobs gives the privileges of a file's changed jobs, before and after the whole pull request.
func (c comment) jobs(change facts.Change) (items []string) {
	if !change.Net || change.CI == nil || !slices.ContainsFunc(c.findings(), func(f facts.Finding) bool { return f.Path == change.Path }) {
		return nil
	}
	for _, job := range change.CI.Jobs {
		before, after := privileges(job.Before), privileges(job.After)
		item := fmt.Sprintf("- job %s of %s\n", code(job.ID), code(string(change.Path)))
		if before == after {
			items = append(items, item+"  - before and after: "+after)
		} else {
			items = append(items, item+"  - before: "+before+"\n  - after: "+after)
		}
	}
	return items
}

func privileges(job *facts.Job) string {
	if job == nil {
		return "there is no such job"
	}
	var events, writes, parts []string
	for _, t := range job.Triggers {
		events = append(events, strings.TrimSpace(t.Event+" "+strings.Join(t.Filters, ", ")))
	}
	for _, p := range job.Permissions {
		if p.Level == "write" {
			writes = append(writes, p.Scope)
		}
	}
	add := func(label string, values ...string) {
		if joined := strings.Join(values, ", "); joined != "" {
			parts = append(parts, label+" "+code(joined))
		}
	}
	add("runs on", events...)
	add("has the secrets", job.Secrets...)
	add("can write", writes...)
	add("is in the environment", job.Environment)
	if slices.Contains(job.Privileges, "publishes") {
		parts = append(parts, "publishes")
	} else if len(job.Privileges) == 0 {
		parts = append(parts, "has no privilege")
	}
	return strings.Join(parts, "; ")
}

func (c comment) nextStep() string {
	var logins []string
	eligible := c.b.Approvers().Eligible(c.Record)
	for _, account := range c.b.Approvers().AccountsAt(c.forge.Host) {
		if name := c.b.Approvers().ByAccount(account); slices.Contains(eligible, name) && name != c.Record.Actor.Name && !slices.Contains(c.Record.Signed, name) {
			logins = append(logins, code(account.Login))
		}
	}
	ways := "runs `git escrow pulls` and then `git escrow approve` on a machine whose key this check trusts"
	if c.keeps {
		ways = "runs `git escrow approve " + c.Record.Short() + "`"
	}
	if len(logins) == 0 {
		return "The merge waits until an approver " + ways + "."
	}
	return fmt.Sprintf("The merge waits until %s approves this commit in a review, or an approver %s.", strings.Join(logins, " or "), ways)
}

// code returns a span that shows s as it is, on one line.
func code(s string) string {
	const most = 400
	line := []rune(text.Line(s))
	if s = string(line); len(line) > most {
		s = string(line[:most]) + "…"
	}
	fence := "`"
	for strings.Contains(s, fence) {
		fence += "`"
	}
	if fence != "`" {
		s = " " + s + " "
	}
	return fence + s + fence
}
