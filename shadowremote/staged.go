package shadowremote

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"example.com/git-escrow/internal/git"
	"example.com/git-escrow/internal/ledger"
	"example.com/git-escrow/internal/text"
)

// withStaged returns the refs as an atomic task sees them, with its own staged
// pushes in place, and those pushes by ref. Any other session sees the real refs.
func (h *handler) withStaged(ctx context.Context, real *snapshot) (*snapshot, map[string]*ledger.Record, error) {
	if !h.session.Atomic || h.session.Task == "" {
		return real, nil, nil
	}
	records, err := h.b.Ledger().Records(ctx, ledger.Filter{
		States: []ledger.State{ledger.Held}, Door: doorName, Group: h.session.Task, Task: h.session.Task, Repo: text.Raw(h.remote.name),
	})
	if err != nil {
		return nil, nil, err
	}
	shown, staged := *real, map[string]*ledger.Record{}
	shown.IDs, shown.Peeled = maps.Clone(real.IDs), maps.Clone(real.Peeled)
	for _, record := range records {
		ref := string(record.Target)
		if real.IDs[ref] != record.From || record.Error != "" {
			continue // it can no longer land, and the task had better see why
		}
		staged[ref] = record
		names := []string{ref}
		if ref == real.head {
			names = append(names, "HEAD")
		}
		for _, name := range names {
			delete(shown.Peeled, name)
			if shown.IDs[name] = record.Content; record.Content == "" {
				delete(shown.IDs, name)
			}
		}
	}
	return &shown, staged, nil
}

// keep stages updates until the task ends. Each is proposed from where its ref
// really is, and so takes the place of the task's earlier push to that ref.
func (p *push) keep(ctx context.Context, unit []git.RefUpdate) error {
	for ref, earlier := range p.staged {
		replaced := slices.ContainsFunc(p.Updates, func(u git.RefUpdate) bool { return u.Ref == ref })
		if !replaced && !slices.Equal(earlier.With, p.Options) {
			return fmt.Errorf("the task's pushes to %s leave as one, and %q is staged with the push options %q; use the same", p.place(), ref, earlier.With)
		}
	}
	for _, u := range unit {
		if earlier := p.staged[u.Ref]; earlier != nil && u.New == earlier.From {
			if err := p.b.Discard(ctx, earlier.ID, p.session.Actor.Name, "the task put the ref back"); err != nil {
				return err
			}
			p.answers[u.Ref] = ""
			p.x.Say(fmt.Sprintf("escrow: %s is back where it is on %s; nothing is staged for it", u.Ref, p.place()))
			continue
		}
		record, err := p.b.ProposeOne(ctx, p, p.session.Task, p.proposal(u))
		if err != nil {
			return err
		}
		if record.State != ledger.Held || record.Error != "" {
			p.answer(record)
			continue
		}
		p.answers[u.Ref] = ""
		p.x.Say(fmt.Sprintf("escrow: staged as %s; nothing reaches %s until the task ends and is judged as a whole", record.Short(), p.place()))
		for _, finding := range record.Findings {
			p.x.Say("  " + finding.String())
		}
	}
	return nil
}
