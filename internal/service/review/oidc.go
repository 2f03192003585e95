package review

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"
	"golang.org/x/oauth2"

	"example.com/git-escrow/internal/approvers"
	"example.com/git-escrow/internal/service/api"
	"example.com/git-escrow/internal/text"
)

const (
	// attemptCookie holds the secret of a sign-in that is at the provider. State,
	// nonce and verifier come from it, so any node can finish and none stores it.
	attemptCookie = "escrow-sign-in"
	attemptTTL    = 15 * time.Minute
	providerTTL   = time.Hour
)

// A providerCache keeps a provider's description. It is read at the first
// sign-in, so that a provider that is down does not stop the service.
type providerCache struct {
	mu     sync.Mutex
	issuer string
	read   time.Time
	found  *oidc.Provider
}

func withClient(ctx context.Context) context.Context {
	return oidc.ClientContext(ctx, &http.Client{Timeout: time.Minute})
}

func (c *providerCache) get(ctx context.Context, issuer string) (*oidc.Provider, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.issuer == issuer && time.Since(c.read) < providerTTL {
		return c.found, nil
	}
	found, err := oidc.NewProvider(withClient(ctx), issuer)
	// Providers differ on whether their name ends in a slash.
	if other := (*oidc.IssuerMismatchError)(nil); errors.As(err, &other) && strings.TrimSuffix(other.Discovered, "/") == strings.TrimSuffix(issuer, "/") {
		found, err = oidc.NewProvider(withClient(ctx), other.Discovered)
	}
	if err != nil {
		return nil, refuse(http.StatusBadGateway, "cannot reach the sign-in provider: %.300v; try again, or have the operator check review.oidc.issuer", err)
	}
	c.issuer, c.read, c.found = issuer, time.Now(), found
	return found, nil
}

func (s *Server) offersOIDC() bool { return !s.Local && s.b.Settings().Review.OIDC.Issuer != "" }

func (s *Server) client(ctx context.Context) (*oidc.Provider, *oauth2.Config, error) {
	if !s.offersOIDC() {
		return nil, nil, refuse(http.StatusNotFound, "no sign-in provider is set up here; the operator names one under [review.oidc]")
	}
	settings := s.b.Settings().Review
	var secret []byte
	if path := settings.OIDC.ClientSecretFile; path != "" {
		var err error
		if secret, err = text.ReadFile(path); err != nil {
			return nil, nil, fmt.Errorf("cannot read review.oidc.client_secret_file: %w; tell the operator", errors.Unwrap(err))
		}
	}
	provider, err := s.provider.get(ctx, strings.TrimSpace(settings.OIDC.Issuer))
	if err != nil {
		return nil, nil, err
	}
	return provider, &oauth2.Config{
		ClientID: settings.OIDC.ClientID, ClientSecret: strings.TrimSpace(string(secret)),
		Endpoint: provider.Endpoint(), RedirectURL: settings.Origin().String() + Prefix + "callback",
		Scopes: s.scopes(provider),
	}, nil
}

// scopes asks for groups only of a provider that offers them, since others refuse the sign-in.
func (s *Server) scopes(provider *oidc.Provider) []string {
	scopes := []string{oidc.ScopeOpenID, "email"}
	if len(s.b.Settings().Approval.Groups) == 0 {
		return scopes
	}
	var offered struct {
		Scopes []string `json:"scopes_supported"`
	}
	if _ = provider.Claims(&offered); slices.Contains(offered.Scopes, "groups") {
		scopes = append(scopes, "groups")
	}
	return append(scopes, "profile")
}

func (s *Server) startOIDC(v *request) error {
	_, client, err := s.client(v.Context())
	if err != nil {
		return err
	}
	next := pageOf(v.FormValue("next"))
	if settings := s.b.Settings().Review; !api.ToPublicURL(settings, v.Request) {
		if v.Form.Has("moved") {
			return refuse(http.StatusBadGateway, "a request for review.url arrives under another name; the proxy must pass on the Host header")
		}
		// The provider answers there, so the cookie must be set there.
		return v.goTo(settings.Origin().String() + Prefix + "sign-in?" + url.Values{"next": {next}, "moved": {"1"}}.Encode())
	}
	secret := rand.Text()
	cookie := s.cookie(v.Request, attemptCookie, secret+"."+next, Prefix+"callback")
	cookie.MaxAge = int(attemptTTL.Seconds())
	http.SetCookie(v.w, cookie)
	return v.goTo(client.AuthCodeURL(derive("state", secret), oidc.Nonce(derive("nonce", secret)), oauth2.S256ChallengeOption(derive("verifier", secret))))
}

func (s *Server) finishOIDC(v *request) error {
	ended := s.cookie(v.Request, attemptCookie, "", Prefix+"callback")
	var secret, next string
	if cookie, err := v.Cookie(ended.Name); err == nil {
		secret, next, _ = strings.Cut(cookie.Value, ".")
	}
	if v.retry = pageOf(next); secret == "" || !equal(v.FormValue("state"), derive("state", secret)) {
		return refuse(http.StatusForbidden, "this sign-in was not started in this browser, or took too long; start again")
	}
	http.SetCookie(v.w, ended)
	if v.FormValue("code") == "" {
		return refuse(http.StatusForbidden, "the provider did not sign you in: %.200s", cmp.Or(v.FormValue("error_description"), v.FormValue("error")))
	}
	identities, unverified, err := s.exchange(withClient(v.Context()), v.FormValue("code"), secret)
	if err != nil {
		return err
	}
	if err = s.signIn(v, session{Identities: identities}, next); errors.Is(err, approvers.ErrNotAnApprover) && unverified != "" {
		err = fmt.Errorf("the provider has not verified your address %q, so only its own name for you counts, and %w", unverified, err)
	}
	return err
}

type emailClaims struct {
	Email    string `json:"email"`
	Verified any    `json:"email_verified"` // some providers send a string
}

// exchange returns what the provider vouches for: a subject, and an address if it has verified one.
func (s *Server) exchange(ctx context.Context, code, secret string) (identities []string, unverified string, err error) {
	provider, client, err := s.client(ctx)
	if err != nil {
		return nil, "", err
	}
	token, err := client.Exchange(ctx, code, oauth2.VerifierOption(derive("verifier", secret)))
	if err != nil {
		return nil, "", explainExchange(err)
	}
	raw, _ := token.Extra("id_token").(string)
	id, err := provider.Verifier(&oidc.Config{ClientID: client.ClientID}).Verify(ctx, raw)
	if expired := (*oidc.TokenExpiredError)(nil); errors.As(err, &expired) {
		return nil, "", refuse(http.StatusForbidden, "the provider's answer had expired when it came; have the operator check the clocks of escrow and the provider")
	} else if err != nil {
		return nil, "", refuse(http.StatusForbidden, "the provider's answer does not verify: %.300v", err)
	} else if !equal(id.Nonce, derive("nonce", secret)) || id.Subject == "" {
		return nil, "", refuse(http.StatusForbidden, "the provider's answer is not for this sign-in; start again")
	}
	// Claims that cannot be read leave the subject alone, which opens less.
	var claims emailClaims
	if _ = id.Claims(&claims); claims.Email == "" {
		if info, err := provider.UserInfo(ctx, oauth2.StaticTokenSource(token)); err == nil && info.Subject == id.Subject {
			claims = emailClaims{info.Email, info.EmailVerified}
		}
	}
	identities, unverified = []string{id.Subject}, claims.Email
	if (claims.Verified == true || claims.Verified == "true") && strings.Contains(claims.Email, "@") {
		identities, unverified = []string{claims.Email, id.Subject}, ""
	}
	return identities, unverified, s.noteGroups(ctx, provider, token, id, identities, unverified)
}

// noteGroups puts on record which groups the provider has a person in.
func (s *Server) noteGroups(ctx context.Context, provider *oidc.Provider, token *oauth2.Token, id *oidc.IDToken, identities []string, unverified string) error {
	if len(s.b.Settings().Approval.Groups) == 0 {
		return nil
	}
	settings := s.b.Settings().Review.OIDC
	claim, claims := cmp.Or(settings.GroupsClaim, "groups"), map[string]any{}
	if _ = id.Claims(&claims); claims[claim] == nil {
		if info, err := provider.UserInfo(ctx, oauth2.StaticTokenSource(token)); err == nil && info.Subject == id.Subject {
			_ = info.Claims(&claims)
		}
	}
	m := approvers.Member{Subject: id.Subject, Name: identities[0], Identities: identities, Unverified: unverified}
	if settings.NameClaim != "" {
		m.Name, _ = claims[settings.NameClaim].(string)
	}
	groups, isList := claims[claim].([]any)
	if !isList {
		groups = []any{claims[claim]}
	}
	for _, group := range groups {
		if name, ok := group.(string); ok {
			m.Groups = append(m.Groups, name)
		}
	}
	return s.b.Approvers().NoteMember(ctx, s.b.Store(), m)
}

// explainExchange says why the provider did not trade its code for a token.
func explainExchange(err error) error {
	var refused *oauth2.RetrieveError
	switch {
	case !errors.As(err, &refused):
		return refuse(http.StatusBadGateway, "escrow cannot reach the sign-in provider: %.300v; try again, or tell the operator", err)
	case refused.ErrorCode == "invalid_grant":
		return refuse(http.StatusForbidden, "this sign-in has been used, or took too long; start again")
	case refused.ErrorCode == "invalid_client", refused.ErrorCode == "unauthorized_client", refused.Response.StatusCode == http.StatusUnauthorized:
		return refuse(http.StatusBadGateway, "the provider does not accept escrow's client id and secret; have the operator check client_id and client_secret_file under [review.oidc]")
	}
	return refuse(http.StatusBadGateway, "the provider refused the sign-in: %.300s; start again, or have the operator check [review.oidc]",
		cmp.Or(refused.ErrorDescription, refused.ErrorCode, refused.Response.Status))
}
