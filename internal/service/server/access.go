package server

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"slices"
	"strings"

	"example.com/git-escrow/internal/config"
	"example.com/git-escrow/internal/ledger"
	"example.com/git-escrow/internal/outbox/proxy"
	"example.com/git-escrow/internal/text"
)

var (
	errNotItsToken  = proxy.Refuse(http.StatusUnauthorized, "that is not this agent's token; the operator makes one with \"git escrow token add\"")
	errExpired      = proxy.Refuse(http.StatusUnauthorized, "the token has expired; the operator makes a new one with \"git escrow token add\"")
	errRunIsOver    = proxy.Refuse(http.StatusUnauthorized, "the run's token has expired, or its identity has changed; run \"git escrow join\" again")
	errRevokedRun   = proxy.Refuse(http.StatusForbidden, "this run's token is revoked; ask the operator, or start another run")
	errRevokedAgent = proxy.Refuse(http.StatusForbidden, "this agent is revoked; ask the operator")
)

// loginIn reads the value of an Authorization or Proxy-Authorization header. A bearer has no user.
func loginIn(header string) (user, secret string, basic bool) {
	if bearer, ok := strings.CutPrefix(header, "Bearer "); ok {
		return "", bearer, false
	}
	return (&http.Request{Header: http.Header{"Authorization": {header}}}).BasicAuth()
}

// authenticate returns the token in a header, if that is good now.
func (s *Server) authenticate(ctx context.Context, header string) (*Token, error) {
	user, secret, basic := loginIn(header)
	if !strings.HasPrefix(secret, tokenPrefix) {
		return nil, errNotItsToken
	}
	hash := hashOf(secret)
	if _, seen := s.proven.Load(hash); !seen {
		leave, err := s.unproven.enter(ctx)
		if err != nil {
			return nil, err
		}
		defer leave()
	}
	token, err := s.current(ctx, hash)
	if err != nil {
		s.proven.Delete(hash)
		return nil, err
	} else if basic && user != token.Agent {
		return nil, errNotItsToken
	}
	s.proven.Store(hash, true)
	return token, nil
}

// current returns the token with a hash, if that is good now. A run's has the access that its identity has today.
func (s *Server) current(ctx context.Context, hash string) (*Token, error) {
	token, err := findToken(ctx, s.b.Store(), hash)
	switch {
	case err != nil:
		return nil, err
	case token == nil:
		return nil, errNotItsToken
	case token.Identity != "":
		identities := s.b.Settings().Serve.Identities
		i := slices.IndexFunc(identities, func(i config.Identity) bool { return digestOf(i) == token.Identity })
		if i < 0 || token.Expired(s.b.Ledger().Now()) {
			return nil, errRunIsOver
		}
		token.Access = accessOf(identities[i])
	case token.Expired(s.b.Ledger().Now()):
		return nil, errExpired
	}
	return token, s.checkAgent(ctx, token.Agent)
}

func (s *Server) checkAgent(ctx context.Context, agent string) error {
	revoked, err := s.b.Ledger().IsRevoked(ctx, ledger.AnAgent, agent)
	if revoked {
		return errRevokedAgent
	}
	return err
}

func accessOf(i config.Identity) Access {
	return Access{Agent: i.Agent, Repos: repoKeys(i.Repos), Outbox: i.Outbox, Profile: i.Profile}
}

// digestOf names who an identity is, whatever it may do.
func digestOf(i config.Identity) string {
	encoded, _ := json.Marshal([]any{i.Agent, i.IssuerURL(), i.Audience, i.Claims}) // the settings hold plain values
	return hashOf(string(encoded))
}

// refusalOf returns what a client is told of an error. Only the log has the cause of one that is no refusal.
func (s *Server) refusalOf(ctx context.Context, err error) *proxy.Refusal {
	if refusal := new(proxy.Refusal); errors.As(err, &refusal) {
		return refusal
	} else if ctx.Err() == nil {
		s.log.Error("cannot serve an agent", "error", err)
	}
	return &proxy.Refusal{Status: http.StatusServiceUnavailable, Message: "the service cannot serve this agent now; its log says why"}
}

func (s *Server) refuse(w http.ResponseWriter, r *http.Request, err error) {
	const challenge = `Basic realm="git-escrow"`
	refusal := s.refusalOf(r.Context(), err)
	status := refusal.Status
	switch {
	case status == http.StatusUnauthorized && isForProxy(r):
		status = http.StatusProxyAuthRequired
		w.Header().Set("Proxy-Authenticate", challenge)
	case status == http.StatusUnauthorized:
		w.Header().Set("WWW-Authenticate", challenge)
		w.Header().Set("LFS-Authenticate", challenge)
	case status == http.StatusTooManyRequests:
		w.Header().Set("Retry-After", "1")
	}
	if r.ContentLength != 0 && status != http.StatusUnauthorized { // so that the answer does not wait for the body
		w.Header().Set("Connection", "close")
	}
	if seen, ok := w.(*recorder); ok {
		seen.refusal = refusal.Message
	}
	http.Error(w, "escrow: "+text.Line(refusal.Message), status)
}
