package server

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"example.com/git-escrow/internal/ledger"
)

// A Token lets one agent use some repositories. Only its hash is kept: it has 256
// random bits, so the hash gives no way to guess it.
type Token struct {
	Version   int       `json:"version"`
	ID        string    `json:"id"` // the start of the hash
	Hash      string    `json:"hash"`
	Agent     string    `json:"agent"`
	Repos     []string  `json:"repos"`
	AddedAt   time.Time `json:"added_at"`
	ExpiresAt time.Time `json:"expires_at,omitzero"`
}

// Expired reports whether the token is past its time.
func (t *Token) Expired(now time.Time) bool { return !t.ExpiresAt.IsZero() && !now.Before(t.ExpiresAt) }

func hashOf(secret string) string {
	sum := sha256.Sum256([]byte(secret))
	return hex.EncodeToString(sum[:])
}

// AddToken makes a token, and returns its secret, which cannot be read again. A
// ttl of 0 means that it does not expire.
func AddToken(ctx context.Context, l *ledger.Store, agent string, repos []string, ttl time.Duration, by string) (string, *Token, error) {
	if ok, _ := regexp.MatchString(`^[A-Za-z0-9][A-Za-z0-9._-]{0,63}$`, agent); !ok {
		return "", nil, fmt.Errorf("%q cannot name an agent; use letters, digits, dots and dashes", agent)
	}
	random := make([]byte, 32)
	_, _ = rand.Read(random) // it never fails
	secret := "escrow_" + hex.EncodeToString(random)
	token := &Token{Version: version, ID: hashOf(secret)[:8], Hash: hashOf(secret), Agent: agent, AddedAt: l.Now()}
	if ttl > 0 {
		token.ExpiresAt = token.AddedAt.Add(ttl)
	}
	for _, name := range repos {
		repo, err := needRepo(ctx, l, name)
		if err != nil {
			return "", nil, err
		}
		if !slices.Contains(token.Repos, repo.Name) {
			token.Repos = append(token.Repos, repo.Name)
		}
	}
	return secret, token, l.Edit(ctx, func(tx *ledger.Edit) error {
		if err := tx.Put(ctx, tokenBucket, token.Hash, token); err != nil {
			return err
		}
		return note(ctx, tx, token.entry("token-added", by))
	})
}

func (t *Token) entry(event, by string) ledger.Entry {
	return ledger.Entry{Event: event, Actor: t.Agent, By: by, Reason: fmt.Sprintf("token %s for %s", t.ID, strings.Join(t.Repos, ", "))}
}

// Tokens lists the tokens, oldest first.
func Tokens(ctx context.Context, l *ledger.Store) ([]*Token, error) {
	tokens, err := ledger.List[Token](ctx, &l.View, tokenBucket)
	slices.SortStableFunc(tokens, func(a, b *Token) int { return a.AddedAt.Compare(b.AddedAt) })
	return tokens, err
}

// RevokeTokens ends the token with that id or secret, or every token of the agent
// with that name, and returns them. The next request with one is refused.
func RevokeTokens(ctx context.Context, l *ledger.Store, which, by string) ([]*Token, error) {
	tokens, err := Tokens(ctx, l)
	if err != nil {
		return nil, err
	}
	tokens = slices.DeleteFunc(tokens, func(t *Token) bool {
		return t.ID != strings.ToLower(which) && t.Agent != which && t.Hash != hashOf(which)
	})
	if len(tokens) == 0 {
		if strings.HasPrefix(which, "escrow_") {
			which = "escrow_..."
		}
		return nil, fmt.Errorf("no token has the id or the agent %q; \"git escrow token list\" shows them", which)
	}
	return tokens, l.Edit(ctx, func(tx *ledger.Edit) error {
		for _, token := range tokens {
			if err := tx.Delete(ctx, tokenBucket, token.Hash); err != nil {
				return err
			}
			if err := note(ctx, tx, token.entry("token-revoked", by)); err != nil {
				return err
			}
		}
		return nil
	})
}

// findToken returns nil for a secret that is no token.
func findToken(ctx context.Context, l *ledger.Store, secret string) (*Token, error) {
	var token Token
	found, err := l.Get(ctx, tokenBucket, hashOf(secret), &token)
	if err != nil || !found {
		return nil, err
	}
	return &token, checkVersion("token", token.Version)
}
