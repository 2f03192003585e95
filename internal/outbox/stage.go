package outbox

import (
	"context"
	"encoding/json"
	"net/http"

	"example.com/git-escrow/internal/boundary"
	"example.com/git-escrow/internal/ledger"
)

// stage brings a request to the boundary, unless it is a retry, and answers it.
func (p *Proxy) stage(ctx context.Context, w http.ResponseWriter, r *request) error {
	if err := p.session.Lineage.Sync(ctx); err != nil {
		return err
	}
	fingerprint := r.fingerprint(p.session.Actor)
	answerRetry := p.answerRetry
	if p.session.Atomic {
		answerRetry = p.answerStaged
	}
	if answered, err := answerRetry(ctx, w, r, fingerprint); answered || err != nil {
		return err
	}
	p.lookUpForgeCall(ctx, r)
	record, err := p.propose(ctx, r, fingerprint)
	if err != nil {
		return err
	}
	if record.State == ledger.Released {
		// The task has its reply now, so the same request again is a new one.
		defer func() { _ = p.door.dropReply(record.ID) }()
		return p.answerSent(ctx, w, r, record)
	}
	if record.State != ledger.Denied && !p.session.Atomic {
		if err := p.door.boundary.Store().Put(ctx, retryBucket, fingerprint,
			firstTry{Version: retryVersion, Action: record.ID, Tasks: []string{p.session.Task}, After: r.notes.After}); err != nil {
			return err
		}
	}
	return p.stopped(w, r, record, false)
}

func (p *Proxy) propose(ctx context.Context, r *request, fingerprint string) (*ledger.Record, error) {
	b := p.door.boundary
	stage, dir, err := b.Stages().New()
	if err != nil {
		return nil, err
	}
	defer b.Stages().Drop(ctx, stage)
	if err := r.save(dir); err != nil {
		return nil, err
	}
	proposal := boundary.Proposal{Action: r.action(p.session.Actor), Task: p.session.Task, Stage: stage}
	proposal.Detail, _ = json.Marshal(detail{Fingerprint: fingerprint})
	if r.Method == http.MethodPost {
		// To send a POST twice does its work twice, so a repeat replaces the one that still waits.
		proposal.ReplaceKey = p.session.Task + " " + fingerprint
	}
	if p.session.Atomic {
		return b.ProposeOne(ctx, p.door, p.session.Task, proposal)
	}
	return b.ProposeOne(ctx, relay{p.door}, "", proposal)
}

// answerSent gives the task the reply that is kept for an action.
func (p *Proxy) answerSent(ctx context.Context, w http.ResponseWriter, r *request, record *ledger.Record) error {
	w.Header().Set("Escrow-Action", record.Short())
	reply, body, err := p.door.openReply(record.ID)
	if err != nil || reply == nil {
		answer(w, http.StatusBadGateway, "escrow: "+record.Short()+" was sent, but its reply is not kept here; do not send it again")
		return nil
	}
	defer body.Close()
	if reply.Problem != "" {
		answer(w, http.StatusBadGateway, "escrow: "+record.Short()+" was sent and the server answered "+statusLine(reply.Status)+
			", but "+reply.Problem+"; do not send it again")
		return nil
	}
	p.deliver(ctx, w, r, reply.Status, reply.Header, body)
	return nil
}

func (d *Door) hasReply(id string) bool {
	reply, body, _ := d.openReply(id)
	if reply != nil {
		body.Close()
	}
	return reply != nil
}
