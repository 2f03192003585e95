// Package identity checks the identity tokens of GitHub Actions, GitLab and
// Kubernetes against the operator's settings, and fetches a job's own.
package identity

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"

	"example.com/git-escrow/internal/config"
)

// ErrNoKeys means that a token could not be checked, and may be good.
var ErrNoKeys = errors.New("cannot get the issuer's keys")

var algorithms = []jose.SignatureAlgorithm{jose.RS256, jose.RS384, jose.RS512, jose.PS256, jose.ES256, jose.ES384, jose.ES512}

// A Run is one job or pod that has proved who it is.
type Run struct {
	Identity config.Identity
	IDs      []string // the values of the identity's RunClaims
}

// A Verifier keeps the keys of issuers. Its zero value is ready, and safe for concurrent use.
type Verifier struct {
	issuers sync.Map // URL → *issuer
}

// Verify returns the run behind a token, as the first identity that it fits. Its
// errors may be shown to the sender. No issuer is asked that the settings do not name.
func (v *Verifier) Verify(ctx context.Context, identities []config.Identity, token string, now time.Time) (*Run, error) {
	parsed, err := jwt.ParseSigned(token, algorithms)
	var unproved jwt.Claims
	if err != nil || parsed.UnsafeClaimsWithoutVerification(&unproved) != nil {
		return nil, errors.New("that is neither a token of this service nor a signed identity token")
	}
	refusal := fmt.Errorf("no identity here has the issuer %.200q; the operator adds one under [[serve.identities]]", unproved.Issuer)
	for _, identity := range identities {
		if identity.IssuerURL() != strings.TrimSuffix(unproved.Issuer, "/") {
			continue
		}
		run, err := v.verifyAs(ctx, identity, parsed, now)
		if err == nil || errors.Is(err, ErrNoKeys) { // a later identity must not win by an error
			return run, err
		}
		refusal = err
	}
	return nil, refusal
}

func (v *Verifier) verifyAs(ctx context.Context, identity config.Identity, token *jwt.JSONWebToken, now time.Time) (*Run, error) {
	keys, err := v.keys(ctx, identity, token.Headers[0].KeyID, now)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrNoKeys, err)
	}
	var standard jwt.Claims
	var payload json.RawMessage
	if !slices.ContainsFunc(keys, func(key jose.JSONWebKey) bool { return token.Claims(key, &standard, &payload) == nil }) {
		return nil, errors.New("the identity token is not signed by a key of its issuer")
	}
	switch err := standard.Validate(jwt.Expected{AnyAudience: jwt.Audience{identity.Audience}, Time: now}); {
	case errors.Is(err, jwt.ErrInvalidAudience):
		return nil, fmt.Errorf("the identity token is for %.200q; ask for one with the audience in the service's settings", strings.Join(standard.Audience, ", "))
	case err != nil || standard.Expiry == nil:
		return nil, errors.New("the identity token has expired, or is not valid yet; get a new one, and check the clocks")
	}
	var claims map[string]any
	decoder := json.NewDecoder(bytes.NewReader(payload))
	decoder.UseNumber() // an id may have more digits than a float
	if err := decoder.Decode(&claims); err != nil {
		return nil, errors.New("the identity token's claims cannot be read")
	}
	for _, name := range slices.Sorted(maps.Keys(identity.Claims)) {
		if has := claim(claims, name); has != fmt.Sprint(identity.Claims[name]) {
			return nil, fmt.Errorf("no identity here fits the token, whose %s is %.200q; the operator adds one under [[serve.identities]]", name, has)
		}
	}
	run := &Run{Identity: identity}
	for _, name := range identity.RunClaims() {
		run.IDs = append(run.IDs, claim(claims, name))
	}
	if run.IDs[0] == "" {
		return nil, fmt.Errorf("the identity token has no %s, so it is not that of one job or pod", identity.RunClaims()[0])
	}
	return run, nil
}

// claim returns the plain value at a path with slashes, or "".
func claim(value any, path string) string {
	for name := range strings.SplitSeq(path, "/") {
		table, _ := value.(map[string]any)
		value = table[name]
	}
	switch value.(type) {
	case string, json.Number, bool:
		return fmt.Sprint(value)
	}
	return ""
}
