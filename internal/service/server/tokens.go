package server

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/bmatcuk/doublestar/v4"

	"example.com/git-escrow/internal/config"
	"example.com/git-escrow/internal/ledger"
)

const tokenPrefix = "escrow_"

// Access is what a token lets its holder do.
type Access struct {
	Agent   string   `json:"agent"`
	Repos   []string `json:"repos"`             // names and globs
	Outbox  bool     `json:"outbox,omitempty"`  // it may use the service as its proxy
	Profile string   `json:"profile,omitempty"` // whose model keys it has stand-ins for
}

// Opens reports whether the access covers the repository with that key.
func (a Access) Opens(repo string) bool {
	return slices.ContainsFunc(a.Repos, func(glob string) bool { return doublestar.MatchUnvalidated(glob, repo) })
}

// A Token lets one agent use some repositories. Only its hash is kept: it has 256
// random bits, so the hash gives no way to guess it.
type Token struct {
	Version int    `json:"version"`
	ID      string `json:"id"` // the start of the hash
	Hash    string `json:"hash"`
	Access
	AddedAt   time.Time `json:"added_at"`
	ExpiresAt time.Time `json:"expires_at,omitzero"`
	Identity  string    `json:"identity,omitempty"` // the digest of the one that a run proved to get it
	Run       string    `json:"run,omitempty"`      // that run's id at its issuer
}

// Expired reports whether the token is past its time.
func (t *Token) Expired(now time.Time) bool { return !t.ExpiresAt.IsZero() && !now.Before(t.ExpiresAt) }

// task returns the id of the task that all its actions belong to. A token for git alone has none, unless it is a run's.
func (t *Token) task() string {
	if !t.Outbox && t.Identity == "" {
		return ""
	}
	return t.Hash[:16]
}

func hashOf(secret string) string {
	sum := sha256.Sum256([]byte(secret))
	return hex.EncodeToString(sum[:])
}

func newToken(random []byte, access Access, now time.Time, ttl time.Duration) (secret string, token *Token) {
	secret = tokenPrefix + hex.EncodeToString(random)
	token = &Token{Version: version, ID: hashOf(secret)[:8], Hash: hashOf(secret), Access: access, AddedAt: now}
	if ttl > 0 {
		token.ExpiresAt = now.Add(ttl)
	}
	return secret, token
}

// AddToken makes a token, and returns its secret, which cannot be read again. A
// ttl of 0 means that it does not expire.
func AddToken(ctx context.Context, l *ledger.Store, access Access, ttl time.Duration, by string) (string, *Token, error) {
	if err := config.CheckAgentName(access.Agent); err != nil {
		return "", nil, err
	}
	access.Repos = repoKeys(access.Repos)
	for _, name := range access.Repos {
		if !doublestar.ValidatePattern(name) {
			return "", nil, fmt.Errorf("%q is not a glob such as \"team/*\"", name)
		} else if strings.ContainsAny(name, "*?[{") {
			continue
		} else if _, err := needRepo(ctx, l, name); err != nil {
			return "", nil, err
		}
	}
	random := make([]byte, 32)
	_, _ = rand.Read(random) // it never fails
	secret, token := newToken(random, access, l.Now(), ttl)
	return secret, token, token.store(ctx, l, by)
}

func repoKeys(names []string) (keys []string) {
	for _, name := range names {
		if !slices.Contains(keys, RepoKey(name)) {
			keys = append(keys, RepoKey(name))
		}
	}
	return keys
}

func (t *Token) store(ctx context.Context, l *ledger.Store, by string) error {
	return l.Edit(ctx, func(tx *ledger.Edit) error {
		if ended, err := tx.Get(ctx, endedBucket, t.Hash, new(time.Time)); err != nil {
			return err
		} else if ended {
			return errRevokedRun
		}
		if err := tx.Put(ctx, tokenBucket, t.Hash, t); err != nil {
			return err
		}
		return note(ctx, tx, t.entry("token-added", by))
	})
}

func (t *Token) entry(event, by string) ledger.Entry {
	reason := fmt.Sprintf("token %s for %s", t.ID, strings.Join(t.Repos, ", "))
	if t.Outbox {
		reason += ", with the outbox"
	}
	return ledger.Entry{Event: event, Actor: t.Agent, By: by, Reason: reason}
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
		if strings.HasPrefix(which, tokenPrefix) {
			which = tokenPrefix + "..."
		}
		return nil, fmt.Errorf("no token has the id or the agent %q; \"git escrow token list\" shows them", which)
	}
	for _, token := range tokens {
		err := l.Edit(ctx, func(tx *ledger.Edit) error {
			if err := token.end(ctx, tx, l.Now()); err != nil {
				return err
			}
			if token.Identity != "" { // or its run would join again, and get the same token
				if err := tx.Put(ctx, endedBucket, token.Hash, l.Now()); err != nil {
					return err
				}
			}
			return note(ctx, tx, token.entry("token-revoked", by))
		})
		if err != nil {
			return nil, err
		}
	}
	return tokens, nil
}

// end removes a token, and ends its task.
func (t *Token) end(ctx context.Context, tx *ledger.Edit, now time.Time) error {
	if err := tx.Delete(ctx, tokenBucket, t.Hash); err != nil {
		return err
	}
	return t.endTask(ctx, tx, now)
}

func (t *Token) endTask(ctx context.Context, tx *ledger.Edit, now time.Time) error {
	task, err := tx.Task(ctx, t.Hash[:16])
	if errors.Is(err, ledger.ErrNotFound) {
		return nil
	} else if err != nil || !task.EndedAt.IsZero() {
		return err
	}
	task.EndedAt = now
	return tx.SaveTask(ctx, task)
}

// endExpired ends the tasks of expired tokens. A run's token goes too, while one that a person made stays in the list.
func endExpired(ctx context.Context, l *ledger.Store) error {
	tokens, err := Tokens(ctx, l)
	for _, listed := range tokens {
		if err != nil || listed.task() == "" || !listed.Expired(l.Now()) {
			continue
		}
		err = l.Edit(ctx, func(tx *ledger.Edit) error {
			var token Token // its run may have joined again since
			if found, err := tx.Get(ctx, tokenBucket, listed.Hash, &token); !found || !token.Expired(l.Now()) {
				return err
			} else if token.Identity == "" {
				return token.endTask(ctx, tx, token.ExpiresAt)
			}
			return token.end(ctx, tx, token.ExpiresAt)
		})
	}
	return err
}

// findToken returns nil for a hash that is no token's.
func findToken(ctx context.Context, l *ledger.Store, hash string) (*Token, error) {
	var token Token
	found, err := l.Get(ctx, tokenBucket, hash, &token)
	if err != nil || !found {
		return nil, err
	}
	return &token, checkVersion("token", token.Version)
}
