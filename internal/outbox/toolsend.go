package outbox

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"

	"example.com/git-escrow/internal/outbox/mcp"
	"example.com/git-escrow/internal/outbox/proxy"
)

// roundTrip sends a request that has been signed in. For an MCP server it adds the user's
// OAuth login, and so returns anew what must not come back.
func (d *Door) roundTrip(client *proxy.Client, r *request, out *http.Request, c *credential) (*http.Response, *credential, error) {
	var login *mcp.Login
	if noted := r.notes.MCP; noted != nil && out.Header.Get("Authorization") == "" {
		login = mcp.FindLogin(noted.Logins, noted.Server)
	}
	if login == nil {
		reply, err := client.Do(out)
		return reply, c, err
	}
	locks, err := d.boundary.Home().Dir("logins")
	if err != nil {
		return nil, nil, err
	}
	toIssuer := func(own *http.Request) (*http.Response, error) {
		near := placeOf(own).Host == r.Place().Host // it may be as private as the server
		reply, err := d.network.NewClient(true).Do(own.WithContext(proxy.AllowPrivate(own.Context(), near)))
		if err != nil {
			return nil, proxy.CannotReach(placeOf(own), err)
		}
		return reply, nil
	}
	send := func(token string) (*http.Response, *credential, error) {
		try := out.Clone(out.Context())
		try.Body, _ = out.GetBody()
		try.Header.Set("Authorization", "Bearer "+token)
		reply, err := client.Do(try)
		return reply, c.also([]string{token}), err
	}
	token, _ := login.Token(locks, "", toIssuer) // the old one may still do
	reply, scrubbed, err := send(token)
	if err != nil || reply.StatusCode != http.StatusUnauthorized {
		return reply, scrubbed, err
	}
	if login = mcp.FindLogin(r.notes.MCP.Logins, r.notes.MCP.Server); login != nil {
		if fresh, err := login.Token(locks, token, toIssuer); err == nil {
			reply.Body.Close()
			return send(fresh)
		}
	}
	return reply, scrubbed, nil
}

// checkSignedIn keeps a client from signing in to an MCP server inside the task, where the token would stay.
func (p *Proxy) checkSignedIn(r *request, status int) error {
	if r.notes.MCP == nil || status != http.StatusUnauthorized {
		return nil
	}
	why := "the MCP server " + r.notes.MCP.Server.Name + " needs a login that it accepts; sign in with the agent outside the task, " +
		"or run: git escrow credential add --env NAME " + r.Place().Authority()
	p.journal.note(why)
	return proxy.Refuse(http.StatusBadGateway, "%s", why)
}

// finishCall takes the first reply to an admitted MCP request as far as escrow must. If the
// session has ended since the request was staged, it sends that in a new one. Unless the
// client listens in its own session, the reply that it returns holds just the answer.
func (d *Door) finishCall(ctx context.Context, r *request, first *http.Response, c *credential, listens bool) (*http.Response, *credential, error) {
	client := d.clientLike(r, func(own *request) (*http.Response, error) {
		out, err := own.outgoing(ctx)
		if err != nil {
			return nil, err
		}
		signed, err := d.signIn(out, own.notes.StandIns)
		if err != nil {
			return nil, err
		}
		reply, signed, err := d.roundTrip(d.network.NewClient(true), own, out, signed)
		c = c.with(signed)
		return reply, err
	})
	reply := first
	if client.SessionEnded(first) {
		end, err := client.Open()
		defer end()
		if err != nil {
			return first, c, nil
		}
		first.Body.Close()
		client.Header.Set("Idempotency-Key", first.Request.Header.Get("Idempotency-Key"))
		if reply, err = client.Send(http.MethodPost, client.Header, r.Body); err != nil {
			return nil, nil, err
		}
	} else if listens && mcp.Streams(first.Header) {
		return first, c, nil
	}
	answer, err := client.Collect(reply)
	if err = errors.Join(err, reply.Body.Close()); err != nil {
		reply.Body = io.NopCloser(failing{err})
	} else {
		reply.Body = io.NopCloser(bytes.NewReader(answer))
	}
	if mcp.Streams(reply.Header) {
		reply.Header.Set("Content-Type", "application/json")
	}
	reply.Header.Del("Content-Length")
	if r.Header.Get(mcp.SessionHeader) != "" {
		reply.Header.Del(mcp.SessionHeader) // whoever gets the answer may be in another
	}
	return reply, c, nil
}

// failing is a body that could not be read.
type failing struct{ err error }

func (f failing) Read([]byte) (int, error) { return 0, f.err }
