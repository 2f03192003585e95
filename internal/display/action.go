package display

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"example.com/git-escrow/internal/boundary"
	"example.com/git-escrow/internal/facts"
	"example.com/git-escrow/internal/ledger"
	"example.com/git-escrow/internal/task/lineage"
	"example.com/git-escrow/internal/text"
)

// Actions writes all that a person needs to decide on each action: what it is,
// why it is held, its lineage, and its diff or request.
func (p *Printer) Actions(ctx context.Context, b *boundary.Boundary, records []*ledger.Record) error {
	for i, r := range records {
		if i > 0 {
			p.line(plain, "")
		}
		if err := p.action(ctx, b, r); err != nil {
			return err
		}
	}
	return nil
}

func (p *Printer) action(ctx context.Context, b *boundary.Boundary, r *ledger.Record) error {
	in, err := b.Ledger().Outline(ctx, r.Input)
	if err != nil {
		return err
	}
	p.heading(r, in)
	if err := p.approvedEqual(ctx, b, r); err != nil {
		return err
	}
	return p.body(ctx, b, r, in)
}

// Rehearsal writes an action that nobody has proposed yet.
func (p *Printer) Rehearsal(ctx context.Context, b *boundary.Boundary, r *ledger.Record, in *facts.Input) error {
	if p.line(bold, "%s", What(r)); in.Update != nil {
		p.field("update", "%s", describeUpdate(in.Update))
	}
	return p.body(ctx, b, r, in)
}

func (p *Printer) body(ctx context.Context, b *boundary.Boundary, r *ledger.Record, in *facts.Input) error {
	p.findings(r.Findings)
	if chain := lineage.Chain(r.Lineage, What(r)); len(chain) > 0 {
		p.section("lineage")
		for _, line := range chain {
			p.line(plain, "  %s", line)
		}
	}
	preview, err := b.Preview(ctx, r)
	p.commits(in, Messages(ctx, preview, in.Update, in.Commits))
	if errors.Is(err, boundary.ErrNoStage) && !r.IsOpen() {
		p.section(err.Error())
		return nil
	} else if err != nil {
		return fmt.Errorf("cannot show its content: %w", err)
	}
	if preview.Text != "" {
		p.line(plain, "")
		p.block("", preview.Text)
	}
	if preview.Reply != "" {
		p.section("the reply")
		p.block("", preview.Reply)
	}
	if preview.Repo == nil {
		return nil
	}
	return p.changes(ctx, preview, in, r.Findings, b.Settings().Limits)
}

func (p *Printer) section(title string) {
	p.line(plain, "")
	p.line(bold, "%s", title)
}

func (p *Printer) field(name, format string, args ...any) {
	p.line(plain, "  %-9s %s", name, fmt.Sprintf(format, args...))
}

func (p *Printer) heading(r *ledger.Record, in *facts.Input) {
	p.line(styleOf(r.State), "%s %s: %s", r.Short(), r.State, What(r))
	if why := r.Error + Reason(r); why != "" {
		p.field("because", "%s", why)
	}
	by := r.Actor.Name
	if in.Task != nil {
		by += fmt.Sprintf(", in task %.8s", in.Task.ID)
		if !in.Task.Confined {
			by += ", not confined"
		}
	}
	p.field("proposed", "%s by %s", r.ProposedAt.Local().Format(time.DateTime), by)
	if u := in.Update; u != nil {
		p.field("update", "%s", describeUpdate(u))
		if len(u.Options) > 0 {
			p.field("options", "%q", u.Options)
		}
	}
	if r.Group != "" && r.IsOpen() {
		p.field("unit", "it lands together with the rest of its atomic task or push")
	}
	if len(r.Approvers) > 0 {
		p.field("approved", "by %s", strings.Join(r.Approvers, " and "))
	}
	for _, note := range r.Notes {
		p.field("note", "%s", Note(note))
	}
	for _, nonce := range r.Origins {
		p.field("carried", "from pass %.8s, which was signed earlier", nonce)
	}
	if r.Deferred && r.State == ledger.Released {
		p.field("approved", "by nobody yet: its findings wait for the merge")
	}
	if r.State == ledger.Released {
		clocks := "proposal to landing " + Span(r.EndedAt.Sub(r.ProposedAt))
		if !r.DispatchedAt.IsZero() {
			clocks = "admission to dispatch " + Span(r.DispatchedAt.Sub(r.AdmittedAt)) + ", " + clocks
		}
		p.field("clocks", "%s", clocks)
		p.field("receipt", "%s", r.Receipt)
	}
}

func describeUpdate(u *facts.Update) string {
	moved := fmt.Sprintf("%s from %s to %s", u.Kind, text.Short(u.Old), text.Short(u.New))
	if u.Old == "" || u.New == "" {
		moved = fmt.Sprintf("%s at %s", u.Kind, text.Short(u.Old+u.New))
	}
	if len(u.Dropped) > 0 {
		moved += ", which drops " + text.Count(len(u.Dropped), "commit")
	}
	return moved
}

// ApprovedEqual returns an action that a person approved and whose patch equals r's, or nil.
func ApprovedEqual(ctx context.Context, b *boundary.Boundary, r *ledger.Record) (*ledger.Record, error) {
	if r.PatchID == "" || !r.IsOpen() {
		return nil, nil
	}
	same, err := b.Ledger().Records(ctx, ledger.Filter{Patch: r.PatchID, Repo: r.Repo, Newest: true})
	if i := slices.IndexFunc(same, func(other *ledger.Record) bool { return other.ID != r.ID && len(other.Approvers) > 0 }); i >= 0 {
		return same[i], nil
	}
	return nil, err
}

func (p *Printer) approvedEqual(ctx context.Context, b *boundary.Boundary, r *ledger.Record) error {
	earlier, err := ApprovedEqual(ctx, b, r)
	if earlier != nil {
		p.field("seen", "its patch equals that of %s, already approved by %s", earlier.Short(), strings.Join(earlier.Approvers, " and "))
	}
	return err
}

func (p *Printer) findings(findings []facts.Finding) {
	if len(findings) > 0 {
		p.section("findings")
	}
	var advice []string
	for _, f := range findings {
		s := yellow
		if f.Verdict == facts.Deny {
			s = red
		}
		if p.line(s, "  %s  %s", f.Verdict, f); f.Next != "" && !slices.Contains(advice, f.Next) {
			advice = append(advice, f.Next)
		}
	}
	for _, next := range advice {
		p.line(plain, "  next  %s", next)
	}
}

func (p *Printer) commits(in *facts.Input, messages map[string]string) {
	if in.Update != nil && in.Update.Type == "tag" && messages[in.Update.New] != "" {
		p.section("the tag's message")
		p.block("  | ", messages[in.Update.New])
	}
	if len(in.Commits) > 0 {
		p.section(text.Count(len(in.Commits), "new commit"))
	}
	for _, c := range in.Commits {
		p.line(plain, "  %s %s (%s)", text.Short(c.ID), c.Subject, c.Author)
		p.block("          | ", messages[c.ID])
	}
}

// block writes lines of outside text, each after a mark.
func (p *Printer) block(mark, lines string) {
	for line := range strings.Lines(lines) {
		p.line(plain, "%s%s", mark, strings.TrimSuffix(line, "\n"))
	}
}
