package outbox

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"net/http"

	"example.com/git-escrow/internal/boundary"
	"example.com/git-escrow/internal/ledger"
	"example.com/git-escrow/internal/outbox/proxy"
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
	if r.notes.Tunnel == "" { // a connection has no reply to keep
		if answered, err := answerRetry(ctx, w, r, fingerprint); answered || err != nil {
			return err
		}
		p.lookUpForgeCall(ctx, r)
	}
	return p.proposeAndAnswer(ctx, w, r, fingerprint)
}

func (p *Proxy) proposeAndAnswer(ctx context.Context, w http.ResponseWriter, r *request, fingerprint string) error {
	door := &relay{Door: p.door, present: r.present}
	record, err := p.propose(ctx, door, r, fingerprint)
	if err != nil {
		return err
	}
	if record.State == ledger.Released {
		return p.answerReleased(ctx, w, r, record, door)
	}
	if p.offerServer(r); record.State != ledger.Denied && !p.session.Atomic && r.notes.Tunnel == "" {
		if err := p.door.boundary.Store().Put(ctx, retryBucket, fingerprint,
			firstTry{Version: retryVersion, Action: record.ID, Tasks: []string{p.session.Task}, After: r.notes.After}); err != nil {
			return err
		}
	}
	return p.stopped(w, r, record, false)
}

func (p *Proxy) propose(ctx context.Context, door boundary.Door, r *request, fingerprint string) (*ledger.Record, error) {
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
	if p.session.Atomic && r.notes.Repository == "" {
		return b.ProposeOne(ctx, p.door, p.session.Task, proposal)
	}
	return b.ProposeOne(ctx, door, "", proposal)
}

// answerReleased answers a request that its own proposal has released.
func (p *Proxy) answerReleased(ctx context.Context, w http.ResponseWriter, r *request, record *ledger.Record, door *relay) error {
	w.Header().Set("Escrow-Action", record.Short())
	if r.notes.Tunnel != "" {
		return p.open(w, r, record, false)
	}
	if r.present.Err() != nil && r.message.Asks() && door.reply == nil {
		panic(http.ErrAbortHandler) // the client has left, and its retry gets the reply
	}
	// The task has its reply now, so the same request again is a new one.
	_ = p.forgetRetries(ctx, record) // or its next try hears that it was sent
	if door.reply != nil {
		defer door.reply.Body.Close()
		return p.relay(ctx, w, r, door.reply, door.login)
	}
	defer func() { _ = p.door.dropReply(record.ID) }()
	return p.answerSent(ctx, w, r, record)
}

// answerSent gives the task the reply that is kept for an action.
func (p *Proxy) answerSent(ctx context.Context, w http.ResponseWriter, r *request, record *ledger.Record) error {
	w.Header().Set("Escrow-Action", record.Short())
	reply, body, err := p.door.openReply(record.ID)
	if err != nil || reply == nil {
		answer(w, r, http.StatusBadGateway, "escrow: "+record.Short()+" was sent, but its reply is not kept here; do not send it again")
		return nil
	}
	defer body.Close()
	if reply.Problem != "" {
		answer(w, r, http.StatusBadGateway, "escrow: "+record.Short()+" was sent and the server answered "+statusLine(reply.Status)+
			", but "+reply.Problem+"; do not send it again")
		return nil
	}
	if err := p.checkSignedIn(r, reply.Status); err != nil {
		return err
	}
	content := io.Reader(body)
	if r.message.Asks() { // a retry has an id of its own
		whole, err := io.ReadAll(body)
		if err != nil {
			return proxy.Refuse(http.StatusBadGateway, "%s was sent, but its reply cannot be read; do not send it again", record.Short())
		}
		content = bytes.NewReader(r.message.Readdress(whole))
	}
	p.deliver(ctx, w, r, reply.Status, reply.Header, content)
	addTrailer(w, reply.Trailer)
	return nil
}

func (d *Door) hasReply(id string) bool {
	reply, body, _ := d.openReply(id)
	if reply != nil {
		body.Close()
	}
	return reply != nil
}
