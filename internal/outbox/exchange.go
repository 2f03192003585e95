package outbox

import (
	"context"
	"net/http"
	"strings"

	"example.com/git-escrow/internal/config"
	"example.com/git-escrow/internal/facts"
	"example.com/git-escrow/internal/outbox/proxy"
	"example.com/git-escrow/internal/outbox/registry"
)

// forward answers one request. After an error nothing has been written to w.
func (p *Proxy) forward(w http.ResponseWriter, in *http.Request, r *request) error {
	ctx := in.Context()
	if p.noteServer(r); r.notes.MCP == nil {
		if answered, err := p.toModel(w, in, r); answered {
			return err
		}
	}
	if err := p.door.network.CheckName(proxy.AllowPrivate(ctx, r.named()), r.Place()); err != nil {
		return err
	}
	if err := p.noteLogins(ctx, r); err != nil {
		return err
	}
	if !registry.IsPublic(r.Place().Authority()) || p.door.credentialFor(r.Place()) != nil || len(r.notes.StandIns) > 0 {
		acceptOnlyGzip(r.Header)
	} else if strings.HasSuffix(r.URL.Path, ".mod") {
		r.Header.Del("Accept-Encoding") // the modules that it names are looked up next
	}
	done, err := p.readMessages(w, in, r)
	defer done()
	if err != nil {
		return err
	}
	if r.notes.MCP != nil && r.Method == http.MethodPost {
		return p.toServer(w, in, r)
	}
	// The whole request is here before the labels are read, so whatever went
	// into it was read before.
	if err := p.examine(ctx, r, in.Host); err != nil {
		return err
	}
	if r.notes.Tunnel != "" {
		return p.openOrHold(ctx, w, r)
	}
	return p.readOrHold(ctx, w, r)
}

func (p *Proxy) readOrHold(ctx context.Context, w http.ResponseWriter, r *request) error {
	counted, err := p.count(ctx, r)
	if err != nil {
		return err
	}
	defer counted.charge.Release()
	decision, err := p.judge(ctx, r)
	if err != nil {
		return err
	}
	if decision.Verdict == facts.Hold {
		if r.grants, err = p.grantsForRead(ctx, r, decision); err != nil {
			return err
		}
	}
	if (decision.Verdict == facts.Allow || len(r.grants) > 0) && !r.notes.Exposed {
		return p.read(ctx, w, r, counted)
	}
	counted.charge.Release()
	// A client that hangs up must not leave a proposal or a send half done.
	return p.hold(context.WithoutCancel(ctx), w, r, decision)
}

// examine brings the task's labels up to date, and notes what its lineage says of a request.
func (p *Proxy) examine(ctx context.Context, r *request, spelledHost string) error {
	if err := p.session.Lineage.Label(ctx); err != nil {
		return err
	}
	if err := p.withhold(r, spelledHost); err != nil {
		return err
	}
	p.noteStrayStandIn(r)
	if r.notes.LearnedFrom = p.session.Lineage.NoteRequest(r.Place()); r.notes.MCP != nil {
		r.notes.LearnedFrom = "" // the user named it first
	}
	return nil
}

// judge asks whether a request may go as it is, without being staged.
func (p *Proxy) judge(ctx context.Context, r *request) (facts.Decision, error) {
	request, err := p.door.facts(r)
	if err != nil {
		return facts.Decision{}, err
	}
	return p.door.boundary.JudgeRequest(ctx, p.door, p.session.Task, r.action(p.session.Actor), request)
}

// read sends a request that the policy lets through, and streams its reply.
func (p *Proxy) read(ctx context.Context, w http.ResponseWriter, r *request, counted *countedRead) error {
	if err := p.journal.add(eventRead, r); err != nil {
		return err
	}
	reply, c, err := p.send(ctx, counted)
	if err != nil {
		return err
	}
	defer reply.Body.Close()
	if r.fetchesNeighbour && reply.StatusCode == http.StatusUnauthorized {
		return errSignIn
	}
	return p.relay(ctx, w, r, reply, c)
}

// fetch sends a read, with the credential for its host.
func (p *Proxy) fetch(ctx context.Context, r *request) (*http.Response, *credential, error) {
	out, err := r.outgoing(ctx)
	if err != nil {
		return nil, nil, err
	}
	c, err := p.door.signIn(out, r.notes.StandIns)
	if err != nil {
		return nil, nil, proxy.Refuse(http.StatusBadGateway, "%v", err)
	}
	if _, set := out.Header["Idempotency-Key"]; !set {
		// This sends no header. It lets net/http try a read again on a fresh connection.
		out.Header["Idempotency-Key"] = nil
	}
	reply, c, err := p.door.roundTrip(p.reads(), r, out, c)
	if err != nil {
		return nil, nil, proxy.CannotReach(r.Place(), err)
	}
	return reply, c, nil
}

func (p *Proxy) relay(ctx context.Context, w http.ResponseWriter, r *request, reply *http.Response, c *credential) error {
	if err := p.checkSignedIn(r, reply.StatusCode); err != nil {
		return err
	}
	header, body, err := cleanReply(reply, c)
	if err != nil {
		return proxy.Refuse(http.StatusBadGateway, "%v", err)
	}
	p.deliver(ctx, w, r, reply.StatusCode, header, body)
	addTrailer(w, c.scrubHeader(reply.Trailer))
	return nil
}

func placeOf(out *http.Request) config.Place { return config.PlaceOf(out.URL) }
