package server

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"example.com/git-escrow/internal/config"
	"example.com/git-escrow/internal/outbox/proxy"
	"example.com/git-escrow/internal/service/identity"
	"example.com/git-escrow/internal/text"
)

// joinPath answers a POST with a token, or an identity token, with a script for the agent's shell.
const joinPath = "/join"

func (s *Server) serveJoin(w http.ResponseWriter, r *http.Request) {
	_, secret, _ := loginIn(r.Header.Get("Authorization"))
	if secret == "" || strings.HasPrefix(secret, tokenPrefix) {
		s.asAgent(w, r, func(token *Token) error { return s.answerJoin(w, r, token, secret) })
		return
	}
	run, err := s.verify(r.Context(), secret)
	if err == nil {
		err = s.inTurn(w, r, run.Identity.Agent, func() error {
			secret, token, err := s.tokenOf(r.Context(), run)
			if err != nil {
				return err
			}
			return s.answerJoin(w, r, token, secret)
		})
	}
	if err != nil {
		s.refuse(w, r, err)
	}
}

func (s *Server) verify(ctx context.Context, token string) (*identity.Run, error) {
	leave, err := s.joining.enter(ctx)
	if err != nil {
		return nil, err
	}
	defer leave()
	run, err := s.identities.Verify(ctx, s.b.Settings().Serve.Identities, token, s.b.Ledger().Now())
	if err != nil && !errors.Is(err, identity.ErrNoKeys) {
		return nil, proxy.Refuse(http.StatusUnauthorized, "%v", err)
	}
	return run, err
}

// tokenOf gives a run its token, or more time with it. A run always gets the
// same one, so it cannot shed its task's labels by joining again.
func (s *Server) tokenOf(ctx context.Context, run *identity.Run) (string, *Token, error) {
	digest, store := digestOf(run.Identity), s.b.Store()
	secret, token := newToken(s.b.Secret(fmt.Sprintf("the token of %s %q", digest, run.IDs)), accessOf(run.Identity), store.Now(), run.Identity.Life())
	token.Identity, token.Run = digest, text.Line(fmt.Sprintf("%s %.36s", strings.ToLower(run.Identity.Kind), run.IDs[0]))
	if err := s.checkAgent(ctx, token.Agent); err != nil {
		return "", nil, err
	}
	if err := token.store(ctx, store, token.Run); err != nil {
		return "", nil, err
	}
	return secret, token, s.record(ctx, token)
}

func (s *Server) answerJoin(w http.ResponseWriter, r *http.Request, token *Token, secret string) error {
	at := &url.URL{Scheme: "http", Host: r.Host, User: url.UserPassword(token.Agent, secret)}
	if r.TLS != nil || r.Header.Get("X-Forwarded-Proto") == "https" {
		at.Scheme = "https"
	}
	var out *taskOutbox
	if token.Outbox {
		t, done, err := s.useTask(r.Context(), token)
		if err != nil {
			return err
		}
		defer done()
		if out, err = s.outboxOf(r.Context(), t, token); err != nil {
			return err
		}
	}
	w.Header().Set("Content-Type", scriptType)
	w.Header().Set("Cache-Control", "no-store")
	_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(s.b.Settings().Serve.StallTimeout.Duration))
	_, _ = io.WriteString(w, script(at, out))
	return nil
}

// Join asks the service at a URL for the script that sets up an agent's shell.
// The token comes from identity.Own, and crosses a network in the clear only if insecure is set.
func Join(ctx context.Context, service, tokenFile string, insecure bool) (string, error) {
	at, err := url.Parse(service)
	if err != nil || at.Host == "" || at.User != nil || at.Scheme != "http" && at.Scheme != "https" || strings.Trim(at.Path, "/") != "" {
		return "", errors.New("give the service's URL with no login or path, as in https://escrow.example:8418")
	} else if !insecure && !config.Protects(at) {
		return "", fmt.Errorf("%s is not loopback, so the token would cross a network in the clear; use https://, or --insecure-http if that network is private", at.Host)
	}
	origin := at.Scheme + "://" + at.Host
	token, err := identity.Own(ctx, tokenFile, origin)
	if err != nil {
		return "", err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, origin+joinPath, nil)
	if err != nil {
		return "", err
	}
	request.Header.Set("Authorization", "Bearer "+token)
	client := http.Client{Timeout: time.Minute, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	reply, err := client.Do(request)
	if err != nil {
		return "", fmt.Errorf("cannot reach the service: %w", errors.Unwrap(err))
	}
	defer reply.Body.Close()
	body, err := io.ReadAll(io.LimitReader(reply.Body, 16<<20))
	switch why, refused := strings.CutPrefix(string(body), "escrow: "); {
	case err != nil:
		return "", fmt.Errorf("cannot read the service's answer: %w", err)
	case refused:
		return "", fmt.Errorf("the service refused: %s", text.Line(strings.TrimSpace(why)))
	case reply.StatusCode != http.StatusOK || reply.Header.Get("Content-Type") != scriptType:
		return "", fmt.Errorf("%s answered %d, and not as \"git escrow serve\" does; check the URL, or upgrade the service", at.Host, reply.StatusCode)
	}
	return string(body), nil
}
