package standin

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"
	"time"

	"example.com/git-escrow/internal/config"
	"example.com/git-escrow/internal/fsutil/durable"
	"example.com/git-escrow/internal/fsutil/filelock"
)

const (
	// A token that lasts longer than this is not refreshed. Clients ask earlier
	// than it ends, by at most five minutes.
	refreshAhead = 10 * time.Minute
	lockWait     = 90 * time.Second
	lockStale    = time.Minute // the owner's lock is abandoned if untouched for so long
)

// Tokens names the fields in which a file keeps an OAuth login.
type Tokens struct {
	Access    string `toml:"access" doc:"The access token."`
	Refresh   string `toml:"refresh" doc:"The refresh token."`
	ID        string `toml:"id" doc:"The ID token."`
	Expires   string `toml:"expires" doc:"The time of expiry, in milliseconds since 1970. Without it, the access token must be a JWT."`
	Seconds   bool   `toml:"seconds" doc:"Whether expires counts seconds instead."`
	Refreshed string `toml:"refreshed" doc:"The time of the last refresh, at the top of the file."`
}

// A Login is an OAuth login in a JSON file of the user's. That file stays the
// only copy, so the program that owns it goes on using it outside.
type Login struct {
	File     string
	At       []string // the table that holds the tokens
	Tokens   Tokens
	Endpoint config.Place // where it is refreshed
	Lock     string       // a folder that the owner makes while it refreshes, if it does

	rejected atomic.Value // the last access token that a server refused
}

// Source returns where one of the tokens is kept.
func (l *Login) Source(field string) Source {
	return Source{File: l.File, Field: append(slices.Clone(l.At), field)}
}

// Rejected notes that a server refused an access token before its time.
func (l *Login) Rejected(token string) { l.rejected.Store(token) }

// A Grant is a token endpoint's answer.
type Grant struct {
	Access    string      `json:"access_token"`
	Refresh   string      `json:"refresh_token,omitempty"`
	ID        string      `json:"id_token,omitempty"`
	ExpiresIn json.Number `json:"expires_in,omitempty"`
	Type      string      `json:"token_type"`
}

// Refresh returns the login in stand-ins. If the file's access token is near
// its end, it first has exchange spend the refresh token, and saves the result.
// A refresh token may work only once, so all of this happens under a lock, which
// is a file in the folder locks. Once exchange has begun, ctx must not end it.
func (l *Login) Refresh(ctx context.Context, locks string, exchange func(refreshToken string) (Grant, error)) (Grant, error) {
	unlock, err := l.lock(ctx, locks)
	if err != nil {
		return Grant{}, fmt.Errorf("cannot lock %q: %w", l.File, err)
	}
	defer unlock()
	file, err := ReadFields(l.File)
	if err != nil {
		return Grant{}, err
	}
	tokens := file.Table(l.At...)
	if tokens.Text(l.Tokens.Refresh) == "" {
		return Grant{}, fmt.Errorf("%q holds no login any more; sign in outside the task", l.File)
	}
	if time.Until(l.Expiry(tokens)) < refreshAhead || l.rejected.Load() == tokens.Text(l.Tokens.Access) {
		if tokens, err = l.renew(file, exchange); err != nil {
			return Grant{}, err
		}
	}
	standIn := func(field string) string {
		if tokens.Text(field) == "" {
			return ""
		}
		return l.Source(field).StandIn(tokens.Text(field))
	}
	grant := Grant{Access: standIn(l.Tokens.Access), Refresh: standIn(l.Tokens.Refresh), ID: standIn(l.Tokens.ID), Type: "Bearer"}
	if left := time.Until(l.Expiry(tokens)); left > 0 {
		grant.ExpiresIn = json.Number(fmt.Sprint(int64(left.Seconds())))
	}
	return grant, nil
}

// renew spends the refresh token, and returns the tokens as they are saved.
func (l *Login) renew(file Fields, exchange func(string) (Grant, error)) (Fields, error) {
	path, err := filepath.EvalSymlinks(l.File)
	if err != nil {
		return nil, err
	}
	// A new token that cannot be saved would sign the user out.
	probe := filepath.Join(filepath.Dir(path), ".draft-login")
	if err := errors.Join(os.WriteFile(probe, make([]byte, 64<<10), 0o600), os.Remove(probe)); err != nil {
		return nil, fmt.Errorf("the login was not refreshed, since %q could not be saved afterwards: %w", l.File, err)
	}
	spent := file.Table(l.At...).Text(l.Tokens.Refresh)
	grant, err := exchange(spent)
	// Most owners take no lock, and may have saved this login or another meanwhile.
	if now, err := ReadFields(path); err == nil && now.Table(l.At...) != nil {
		file = now
	}
	tokens := file.Table(l.At...)
	if saved := tokens.Text(l.Tokens.Refresh); saved != spent && saved != "" {
		return tokens, nil
	} else if err != nil {
		return nil, err
	}
	for field, token := range map[string]string{l.Tokens.Access: grant.Access, l.Tokens.Refresh: grant.Refresh, l.Tokens.ID: grant.ID} {
		if field != "" && token != "" {
			tokens[field] = token
		}
	}
	if seconds, err := grant.ExpiresIn.Float64(); err == nil && l.Tokens.Expires != "" {
		tokens[l.Tokens.Expires] = json.Number(fmt.Sprint((time.Now().UnixMilli() + int64(seconds*1000)) / l.Tokens.unit()))
	}
	if l.Tokens.Refreshed != "" {
		file[l.Tokens.Refreshed] = time.Now().UTC().Format(time.RFC3339)
	}
	return tokens, durable.Replace(path, file.JSON())
}

// unit is how many milliseconds Expires counts as one.
func (t Tokens) unit() int64 {
	if t.Seconds {
		return 1000
	}
	return 1
}

// Expiry is when the access token ends. If nothing says so, it is the start of 1970.
func (l *Login) Expiry(tokens Fields) time.Time {
	if written, ok := tokens[l.Tokens.Expires].(json.Number); ok {
		count, _ := written.Float64()
		return time.UnixMilli(int64(count) * l.Tokens.unit())
	}
	var says struct{ Exp float64 }
	payload, _ := claims(tokens.Text(l.Tokens.Access))
	_ = json.Unmarshal(payload, &says)
	return time.Unix(int64(says.Exp), 0)
}

// lock keeps out other tasks, and then the file's owner.
func (l *Login) lock(ctx context.Context, locks string) (unlock func(), err error) {
	ctx, cancel := context.WithTimeoutCause(ctx, lockWait, errors.New("another program is refreshing it"))
	defer cancel()
	ours, err := filelock.Take(ctx, filepath.Join(locks, "login-"+Source{File: l.File}.id()), filelock.Exclusive)
	if err != nil {
		return nil, err
	} else if l.Lock == "" {
		return func() { ours.Close() }, nil
	}
	release, err := lockFolder(ctx, l.Lock)
	if err != nil {
		ours.Close()
		return nil, err
	}
	return func() { release(); ours.Close() }, nil
}

// lockFolder takes a lock as npm's proper-lockfile does: by making a folder,
// and touching it for as long as it is held.
func lockFolder(ctx context.Context, path string) (release func(), err error) {
	for err = os.Mkdir(path, 0o700); errors.Is(err, fs.ErrExist); err = os.Mkdir(path, 0o700) {
		if info, err := os.Stat(path); err == nil && time.Since(info.ModTime()) > lockStale {
			_ = os.Remove(path) // if it stays, the wait runs out
		}
		select {
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		case <-time.After(50 * time.Millisecond):
		}
	}
	if err != nil {
		return nil, err
	}
	released := make(chan struct{})
	go func() {
		for {
			select {
			case <-released:
				return
			case now := <-time.After(2 * time.Second):
				_ = os.Chtimes(path, now, now)
			}
		}
	}()
	return func() { close(released); _ = os.Remove(path) }, nil
}
