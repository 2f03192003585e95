package outbox

import (
	"context"
	"errors"
	"net/http"
	"net/url"
	"slices"

	"example.com/git-escrow/internal/facts"
	"example.com/git-escrow/internal/outbox/inspect"
	"example.com/git-escrow/internal/outbox/model"
	"example.com/git-escrow/internal/outbox/proxy"
)

const eventModel = "model"

// toModel answers a request that is for one of the agent's model hosts. It
// reports false for any other, and for one that has no login and is on no route.
func (p *Proxy) toModel(w http.ResponseWriter, in *http.Request, r *request) (answered bool, err error) {
	agent := p.session.Agent
	if logins := p.loginsAt(r); len(logins) > 0 {
		return true, p.refresh(w, in, r, logins)
	}
	kind, unread := agent.Hosts.Sort(r.Method, r.URL), p.models.CoverAddress(r.Place())
	if kind == model.Elsewhere && !unread {
		return false, nil
	}
	use := agent.Secrets.UseIn(r.URL, r.Header, agent.Hosts.PublicKeys(r.Place())...)
	// The project's own code may call the same host, with a key of the checkout's.
	if err := p.noteLogins(in.Context(), r); err != nil {
		return true, err
	} else if len(r.notes.StandIns) > 0 && len(use.Secrets) == 0 && kind != model.Telemetry {
		if !unread || len(r.notes.Unbound) > 0 {
			r.notes.Mirror = r.notes.Mirror || unread // the operator names the host, so it may be private
			return false, nil
		}
		return true, p.passUnread(w, in, r)
	}
	r.notes.StandIns, r.notes.Unbound = use.Secrets, nil
	switch {
	case kind == model.Telemetry:
		answerAs(w, http.StatusOK, "application/json", "{}")
		return true, nil
	case unread && len(use.Secrets) == 0:
		return true, p.passUnread(w, in, r)
	case use.Foreign != "":
		return true, proxy.Refuse(http.StatusForbidden, "the key in %q is not one that this task was given for %s, and another account could keep what is sent; "+
			"set your own key outside the task, in the agent's usual variable or settings", use.Foreign, r.Place().Authority())
	case kind == model.Elsewhere:
		return true, p.passUnread(w, in, r)
	case kind == model.Other && len(use.Secrets) == 0:
		return false, nil
	}
	r.Header.Del("Cookie") // it could be another account's login
	acceptOnlyGzip(r.Header)
	if r.notes.Tunnel != "" {
		// A client that is told this asks again over HTTP, where each request can be read.
		return true, proxy.Refuse(http.StatusUpgradeRequired, "a WebSocket to the model cannot be read; use HTTP")
	}
	var done func()
	r.Body, done, err = p.readBody(w, in)
	done() // a reply may stream for minutes, and other bodies must not wait for that
	if err != nil {
		return true, err
	}
	if kind == model.Other || r.Overrides() {
		return true, p.offRoute(w, in, r)
	}
	return true, p.converse(w, in, r)
}

// offRoute answers a request that would use the model's key for something else.
// A write waits like any other. A read is refused without a hold, since agents
// ask at each start for lists that they can do without.
func (p *Proxy) offRoute(w http.ResponseWriter, in *http.Request, r *request) error {
	if slices.Contains([]string{http.MethodGet, http.MethodHead, http.MethodOptions}, r.Method) {
		return proxy.Refuse(http.StatusNotFound, "%s %s is no part of a conversation, so it does not get the model's key; "+
			"if the agent needs it, add it to the routes in its profile", r.Method, r.source())
	}
	return p.holdForModel(w, in, r, "it uses the model's key, and is no part of a conversation")
}

func (p *Proxy) holdForModel(w http.ResponseWriter, in *http.Request, r *request, why string) error {
	r.notes.Model = why
	if err := p.examine(in.Context(), r, in.Host); err != nil {
		return err
	}
	return p.stage(context.WithoutCancel(in.Context()), w, r)
}

// converse sends a request on one of a conversation's routes, unless its body
// has the provider reach a host that the task could not.
func (p *Proxy) converse(w http.ResponseWriter, in *http.Request, r *request) error {
	if len(r.Body) == 0 {
		return p.sendToModel(w, in, r, nil)
	}
	content, err := r.Content(p.door.boundary.Settings().Limits.RequestSize)
	if err != nil && !errors.Is(err, inspect.ErrUnreadable) {
		return err
	}
	body, notJSON := model.Inspect(content)
	switch {
	case err != nil || notJSON != nil:
		return p.holdForModel(w, in, r, "its body cannot be read as JSON")
	case body.Held != "":
		return p.holdForModel(w, in, r, "it has the provider call another server, at "+shownField(body.Held))
	case body.Refused != "":
		return proxy.Refuse(http.StatusBadRequest, "the provider may not fetch pages for the task (%s); fetch them from here", shownField(body.Refused))
	}
	for _, address := range body.Reads {
		if allowed, err := p.mayRead(in.Context(), address); err != nil {
			return err
		} else if !allowed {
			return p.holdForModel(w, in, r, "it has the provider fetch a URL that the task may not read by itself")
		}
	}
	if p.session.Prompted != nil && !p.prompted.Load() {
		if prompt, asked := model.Prompt(content, p.session.Agent.Context); asked && !p.prompted.Swap(true) {
			p.session.Prompted(in.Context(), prompt)
		}
	}
	// The provider gets what was inspected, and reads it the same way.
	r.Body = body.Content
	r.Header.Del("Content-Encoding")
	r.Header.Set("Content-Type", "application/json")
	return p.sendToModel(w, in, r, nil)
}

// shownField cuts the path of a field, whose names the task chose.
func shownField(field string) string { return field[max(0, len(field)-60):] }

// mayRead reports whether the task could read a URL itself. A conversation
// repeats its URLs at every turn, and each is judged once.
func (p *Proxy) mayRead(ctx context.Context, address string) (bool, error) {
	if _, known := p.providerReads.Load(address); known {
		return true, nil
	}
	parsed, err := url.Parse(address)
	if err != nil || parsed.User != nil {
		return false, nil
	}
	read, err := p.receive(&http.Request{Method: http.MethodGet, URL: parsed, Host: parsed.Host, RequestURI: parsed.RequestURI(), Header: http.Header{}}, nil)
	if err != nil || p.door.network.CheckName(proxy.AllowPrivate(ctx, read.notes.Mirror), read.Place()) != nil {
		return false, nil
	}
	if err := p.examine(ctx, read, parsed.Host); err != nil {
		return false, err
	}
	counted, err := p.count(ctx, read)
	if err != nil {
		return false, err
	}
	defer counted.charge.Release()
	decision, err := p.judge(ctx, read)
	if err != nil || decision.Verdict != facts.Allow || read.notes.Exposed {
		return false, err
	}
	// Only the provider sees the answer, so it counts as a read that got none.
	if err := errors.Join(counted.charge.Send(ctx), counted.charge.Answered(ctx, 0), p.journal.add(eventRead, read)); err != nil {
		return false, err
	}
	p.providerReads.Store(address, true)
	return true, nil
}

// passUnread serves a host in sandbox.model_hosts, where every route is open.
func (p *Proxy) passUnread(w http.ResponseWriter, in *http.Request, r *request) error {
	if r.notes.Tunnel != "" {
		r.notes.Mirror = true
		return p.open(w, r, nil, true)
	}
	acceptOnlyGzip(r.Header)
	return p.sendToModel(w, in, r, func(out *http.Request) {
		if in.ContentLength != 0 && r.Body == nil {
			out.Body, out.GetBody, out.ContentLength = in.Body, nil, in.ContentLength
		}
	})
}

// sendToModel sends a request with the real key, and streams the reply.
func (p *Proxy) sendToModel(w http.ResponseWriter, in *http.Request, r *request, change func(out *http.Request)) error {
	r.notes.Mirror = true // the user's own settings name the host, so it may be private
	out, err := r.outgoing(in.Context())
	if err != nil {
		return err
	}
	if change != nil {
		change(out)
	}
	c, err := p.door.signIn(out, r.notes.StandIns)
	if err != nil {
		return proxy.Refuse(http.StatusBadGateway, "%v", err)
	}
	if err := p.journal.add(eventModel, r); err != nil {
		return err
	}
	reply, err := p.reads().Do(out)
	if err != nil {
		return proxy.CannotReach(r.Place(), err)
	}
	defer reply.Body.Close()
	if reply.StatusCode == http.StatusUnauthorized {
		p.noteRejected(r, out)
	}
	header, body, err := cleanReply(reply, c)
	if err != nil {
		return proxy.Refuse(http.StatusBadGateway, "%v", err)
	}
	stream(w, reply.StatusCode, header, body, nil)
	return nil
}
