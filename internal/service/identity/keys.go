package identity

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"time"

	"github.com/go-jose/go-jose/v4"

	"example.com/git-escrow/internal/config"
	"example.com/git-escrow/internal/text"
)

const (
	keysLife = time.Hour
	// askPause keeps tokens with made-up keys from turning into a flood at the issuer.
	askPause  = 10 * time.Second
	askWait   = 10 * time.Second
	mostReply = 1 << 20
)

type issuer struct {
	asking sync.Mutex

	mu          sync.Mutex
	keys        jose.JSONWebKeySet
	read, asked time.Time
	failure     error // of the last try
}

// keys returns an issuer's keys with an id.
func (v *Verifier) keys(ctx context.Context, identity config.Identity, id string, now time.Time) ([]jose.JSONWebKey, error) {
	if identity.KeysFile != "" {
		var set jose.JSONWebKeySet
		file, err := text.ReadFile(identity.KeysFile)
		if err == nil && (json.Unmarshal(file, &set) != nil || len(set.Keys) == 0) {
			err = fmt.Errorf("%q is not a JSON Web Key Set", identity.KeysFile)
		}
		return set.Key(id), err
	}
	kept, _ := v.issuers.LoadOrStore(identity.IssuerURL(), new(issuer))
	i := kept.(*issuer)
	if keys := i.known(id, now); len(keys) > 0 {
		return keys, nil
	}
	i.asking.Lock()
	defer i.asking.Unlock()
	if now.Sub(i.asked) >= askPause {
		// Others wait for the answer too, so it does not end with this client.
		keys, err := fetchKeys(context.WithoutCancel(ctx), identity.IssuerURL())
		if i.asked, i.failure = now, err; err == nil {
			i.mu.Lock()
			i.keys, i.read = keys, now
			i.mu.Unlock()
		}
	}
	return i.known(id, now), i.failure
}

func (i *issuer) known(id string, now time.Time) []jose.JSONWebKey {
	i.mu.Lock()
	defer i.mu.Unlock()
	if now.Sub(i.read) > keysLife {
		return nil
	}
	return i.keys.Key(id)
}

func fetchKeys(ctx context.Context, issuer string) (keys jose.JSONWebKeySet, err error) {
	var described struct {
		Issuer string `json:"issuer"`
		Keys   string `json:"jwks_uri"`
	}
	if err := getJSON(ctx, issuer+"/.well-known/openid-configuration", "", &described); err != nil {
		return keys, err
	} else if strings.TrimSuffix(described.Issuer, "/") != issuer {
		return keys, fmt.Errorf("%s calls itself %.200q", issuer, described.Issuer)
	}
	err = getJSON(ctx, described.Keys, "", &keys)
	return keys, err
}

// getJSON follows no redirect. Bearer may be empty.
func getJSON(ctx context.Context, address, bearer string, into any) error {
	u, err := url.Parse(address)
	if err != nil || !config.Protects(u) {
		return fmt.Errorf("%.200q is not an https:// URL", address)
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return err
	}
	if bearer != "" {
		request.Header.Set("Authorization", "Bearer "+bearer)
	}
	client := http.Client{Timeout: askWait, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	reply, err := client.Do(request)
	if err != nil {
		return fmt.Errorf("cannot reach %s: %w", u.Host, errors.Unwrap(err))
	}
	defer reply.Body.Close()
	if reply.StatusCode != http.StatusOK {
		return fmt.Errorf("%s answered %d %s", u.Host, reply.StatusCode, http.StatusText(reply.StatusCode))
	} else if json.NewDecoder(io.LimitReader(reply.Body, mostReply)).Decode(into) != nil {
		return fmt.Errorf("%s did not answer in the JSON of an issuer", u.Host)
	}
	return nil
}
