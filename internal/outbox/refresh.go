package outbox

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"

	"example.com/git-escrow/internal/outbox/inspect"
	"example.com/git-escrow/internal/outbox/proxy"
	"example.com/git-escrow/internal/outbox/standin"
)

const (
	refreshWait = time.Minute
	mostGrant   = 1 << 20
)

// loginsAt returns the agent's logins whose token endpoint a request is for.
func (p *Proxy) loginsAt(r *request) (logins []*standin.Login) {
	for _, login := range p.session.Agent.Logins {
		if r.Method == http.MethodPost && login.Endpoint.Covers(r.Place()) && login.Endpoint.Path == r.Place().Path {
			logins = append(logins, login)
		}
	}
	return logins
}

// refresh answers the agent's call to a token endpoint. The new tokens go to
// the user's own file, and the agent gets stand-ins again.
func (p *Proxy) refresh(w http.ResponseWriter, in *http.Request, r *request, logins []*standin.Login) error {
	body, done, err := p.readBody(w, in)
	if done(); err != nil {
		return err
	}
	r.Body = body
	fields, _ := r.Fields(body)
	i := slices.IndexFunc(logins, func(l *standin.Login) bool {
		return l.Source(l.Tokens.Refresh).StandsIn(inspect.StringField(fields, "refresh_token"))
	})
	if i < 0 && p.models.CoverAddress(r.Place()) {
		return p.passUnread(w, in, r)
	} else if i < 0 {
		return proxy.Refuse(http.StatusForbidden, "a task cannot sign in at %s; sign in outside it, and start it again", r.Place().Authority())
	}
	locks, err := p.door.boundary.Home().Dir("logins")
	if err != nil {
		return err
	}
	grant, err := logins[i].Refresh(in.Context(), locks, func(token string) (standin.Grant, error) {
		// A client that hangs up must not lose the token that the server has just replaced.
		ctx, cancel := context.WithTimeout(context.WithoutCancel(in.Context()), refreshWait)
		defer cancel()
		return p.exchangeToken(ctx, r, fields, token)
	})
	var declined *declinedGrant
	switch {
	case errors.As(err, &declined):
		p.journal.note("the agent's login could not be refreshed; sign in again outside the task")
		answerAs(w, declined.status, "application/json", `{"error":"`+declined.code+`"}`)
		return nil
	case err != nil:
		p.journal.note("the agent's login could not be refreshed: " + err.Error())
		return proxy.Refuse(http.StatusBadGateway, "%v", err)
	}
	answer, err := json.Marshal(grant)
	if err == nil {
		answerAs(w, http.StatusOK, "application/json", string(answer))
	}
	return err
}

// A declinedGrant is a token endpoint's refusal, without its words: they may quote the token.
type declinedGrant struct {
	status int
	code   string
}

func (d *declinedGrant) Error() string { return d.code }

var grantError = regexp.MustCompile(`"(?:error|code)"\s*:\s*"([a-z_]{1,40})"`)

// exchangeToken spends a refresh token. Of what the task sent it passes on only
// the client's name, so that the task cannot change the login's scope.
func (p *Proxy) exchangeToken(ctx context.Context, asked *request, fields map[string]json.RawMessage, token string) (grant standin.Grant, err error) {
	object, form := map[string]string{"grant_type": "refresh_token", "refresh_token": token}, url.Values{}
	for _, name := range []string{"client_id", "client_secret"} {
		if value := inspect.StringField(fields, name); value != "" {
			object[name] = value
		}
	}
	for name, value := range object {
		form.Set(name, value)
	}
	r := &request{
		Request: inspect.Request{Method: http.MethodPost, URL: &url.URL{Scheme: asked.URL.Scheme, Host: asked.URL.Host, Path: asked.URL.Path}, Body: []byte(form.Encode()),
			Header: http.Header{"Content-Type": {"application/x-www-form-urlencoded"}, "Accept": {"application/json"}, "User-Agent": {asked.Header.Get("User-Agent")}}},
		notes: notes{Checkout: p.checkout, Mirror: true},
	}
	if json.Valid(asked.Body) {
		r.Body, _ = json.Marshal(object)
		r.Header.Set("Content-Type", "application/json")
	}
	out, err := r.outgoing(ctx)
	if err = errors.Join(err, p.journal.add(eventModel, r)); err != nil {
		return grant, err
	}
	reply, err := p.door.network.NewClient(true).Do(out)
	if err != nil {
		return grant, proxy.CannotReach(r.Place(), err)
	}
	defer reply.Body.Close()
	content, _ := io.ReadAll(io.LimitReader(reply.Body, mostGrant))
	if reply.StatusCode >= http.StatusBadRequest && reply.StatusCode <= http.StatusUnauthorized {
		declined := &declinedGrant{status: reply.StatusCode, code: "invalid_grant"}
		if match := grantError.FindSubmatch(content); match != nil {
			declined.code = string(match[1])
		}
		return grant, declined
	}
	// A field of another type than expected must not cost the tokens beside it.
	if _ = json.Unmarshal(content, &grant); reply.StatusCode != http.StatusOK || grant.Access == "" {
		return grant, errors.New(r.Place().Authority() + " answered " + statusLine(reply.StatusCode) + " with no token")
	}
	return grant, nil
}

// noteRejected lets the next refresh through, although the token has time left.
func (p *Proxy) noteRejected(r *request, sent *http.Request) {
	for _, login := range p.session.Agent.Logins {
		if login.Source(login.Tokens.Access).StandsIn(r.Header.Get("Authorization")) {
			login.Rejected(strings.TrimPrefix(sent.Header.Get("Authorization"), "Bearer "))
		}
	}
}
