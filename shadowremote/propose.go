package shadowremote

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"example.com/git-escrow/internal/boundary"
	"example.com/git-escrow/internal/display"
	"example.com/git-escrow/internal/facts"
	"example.com/git-escrow/internal/git"
	"example.com/git-escrow/internal/ledger"
	"example.com/git-escrow/internal/text"
	"example.com/git-escrow/shadowremote/internal/smarthttp"
)

// A push is the door of its own updates, so that its client hears of their release.

func (p *push) Prepare(ctx context.Context, record *ledger.Record) (*boundary.Prepared, error) {
	return p.prepare(ctx, record, p)
}

func (p *push) Landed(ctx context.Context, a boundary.Admission) (bool, error) {
	return p.landed(ctx, a, p)
}

func (h *handler) place() string { return cmp.Or(h.session.Name, "the real remote") }

// propose brings the updates to the boundary: one at a time, or for an atomic
// push as one unit.
func (p *push) propose(ctx context.Context, updates []git.RefUpdate) {
	size := 1
	if p.Atomic {
		size = len(updates)
	}
	for unit := range slices.Chunk(updates, size) {
		var err error
		if p.session.Lineage != nil {
			err = p.session.Lineage.Sync(ctx)
		}
		if err == nil && p.session.Atomic {
			err = p.keep(ctx, unit)
		} else if err == nil {
			err = p.proposeUnit(ctx, unit)
		}
		if errors.Is(err, boundary.ErrStale) {
			p.refuse(unit, fetchFirst)
		} else if err != nil {
			p.x.Say(smarthttp.ErrorLine(err))
			p.refuse(unit, "not judged")
		}
	}
}

// absent returns the deletions of refs that do not exist, unless they were refused.
func (p *push) absent() []git.RefUpdate {
	return slices.DeleteFunc(slices.Clone(p.Updates), func(u git.RefUpdate) bool { return u.Old != "" || u.New != "" || p.answers[u.Ref] != "" })
}

// withdraw ends the holds that would make those refs, since git reports them deleted.
func (p *push) withdraw(ctx context.Context) {
	for _, u := range p.absent() {
		if err := p.b.Withdraw(ctx, p, p.proposal(u)); err != nil {
			p.x.Say(smarthttp.ErrorLine(err))
			p.answers[u.Ref] = "not judged"
		}
	}
}

// proposal describes an update from where its ref really is.
func (p *push) proposal(u git.RefUpdate) boundary.Proposal {
	actor := p.session.Actor
	note, _ := json.Marshal(detail{ // it holds only strings and a number
		Version: detailVersion, Source: p.remote.source, Format: p.real.format, DefaultTip: p.real.IDs[p.real.defaultRef("")],
		Checkout: p.session.checkoutID(), Remote: text.Raw(p.session.Name), TrackedBy: text.Raw(trackedBy(p.setUpstream, u.Ref)),
	})
	return boundary.Proposal{
		Action: ledger.Action{
			Kind: facts.KindPush, Actor: actor, Repo: text.Raw(p.remote.name), Target: text.Raw(u.Ref),
			From: p.real.IDs[u.Ref], Content: u.New, With: p.Options,
		},
		Task: p.session.Task, ReplaceKey: fmt.Sprintf("push %q %q %q", actor.Name, p.remote.name, u.Ref),
		Stage: p.stage.name, Detail: note,
	}
}

func (p *push) proposeUnit(ctx context.Context, unit []git.RefUpdate) error {
	proposals := make([]boundary.Proposal, len(unit))
	for i, u := range unit {
		proposals[i] = p.proposal(u)
	}
	records, err := p.b.Propose(ctx, p, proposals...)
	for _, record := range records {
		p.answer(record)
		switch record.State {
		case ledger.Held:
			p.held = append(p.held, record)
		case ledger.Released:
			p.released++
		}
	}
	return err
}

// answer tells the client where a record stands. Only a released one is "ok".
func (p *push) answer(record *ledger.Record) {
	var reason string
	switch id := record.Short(); {
	case record.State == ledger.Released:
	case record.Error != "":
		reason = "not judged"
	case record.State == ledger.Held:
		reason = "held for approval as " + id
	case record.State == ledger.Denied:
		reason = "denied as " + id
	case record.State == ledger.Stale && p.hasMoved(record):
		reason = fetchFirst
	case record.State == ledger.Failed:
		reason = "not taken by " + text.Line(p.place())
	case record.State == ledger.Admitted, record.State == ledger.Unknown:
		reason = "outcome unknown; see " + id
	default:
		reason = fmt.Sprintf("%s as %s", record.State, id)
	}
	if reason != "" && reason != fetchFirst {
		p.x.Say(display.Explain(record, p.place())...)
	} else if lines := display.ExplainDeferral(record); lines != nil {
		p.x.Say(lines...)
	}
	p.answers[string(record.Target)] = reason
}

// hasMoved tells a stale push whose ref moved from one that a newer push replaced.
func (p *push) hasMoved(record *ledger.Record) bool {
	s, err := p.remote.list(p.x.Context(), time.Now())
	return err == nil && s.IDs[string(record.Target)] != record.From
}

// awaitApproval keeps the push open, if its client asked for that, until a person
// has decided on each held ref. A push that gives up stays held.
func (p *push) awaitApproval(ctx context.Context) {
	if p.Wait == 0 || len(p.held) == 0 {
		return
	}
	p.x.Free()
	p.x.Say(fmt.Sprintf("escrow: waiting up to %v for a person to decide", p.Wait))
	waiting, stop := context.WithTimeout(ctx, p.Wait)
	defer stop()
	go func() {
		select {
		case <-p.draining:
			stop()
		case <-waiting.Done():
		}
	}()
	for _, held := range p.held {
		record, err := p.b.Ledger().Wait(waiting, held.ID)
		if err != nil { // a later ref may have been decided meanwhile
			record, err = p.b.Ledger().Record(context.WithoutCancel(ctx), held.ID)
		}
		switch {
		case err != nil:
			p.x.Say(smarthttp.ErrorLine(err))
		case record.State == ledger.Held:
			p.x.Say(fmt.Sprintf("escrow: %s is still held, and lands by itself once it is approved", record.Short()))
		case record.State == ledger.Released:
			p.x.Say(fmt.Sprintf("escrow: %s was approved, and has reached %s", record.Short(), p.place()))
			fallthrough
		default:
			p.answer(record)
		}
	}
}
