package outbox

import (
	"bytes"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"

	"example.com/git-escrow/internal/config"
	"example.com/git-escrow/internal/outbox/proxy"
	"example.com/git-escrow/internal/outbox/registry"
	"example.com/git-escrow/internal/outbox/standin"
	"example.com/git-escrow/internal/process/child"
	"example.com/git-escrow/internal/process/waiting"
	"example.com/git-escrow/internal/text"
)

// A helper's token may expire, so it is asked again after this long.
const credentialLife = 5 * time.Minute

// A credential is a secret that escrow adds to a request on its way out.
type credential struct {
	header, value string
	spellings     [][]byte // the forms in which a server might send it back
	fetched       time.Time
}

func (d *Door) credentialFor(place config.Place) *config.Credential {
	return d.boundary.Settings().Credentials.For(place)
}

// credential fetches the credential for a place. It returns nil if none is mapped.
func (d *Door) credential(ctx context.Context, place config.Place) (*credential, error) {
	mapping := d.credentialFor(place)
	if mapping == nil {
		return nil, nil
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if c := d.credentials[mapping]; c != nil && time.Since(c.fetched) < credentialLife {
		return c, nil
	}
	secret, err := readSecret(ctx, d.boundary.Home(), d.environment, mapping)
	if err != nil {
		return nil, fmt.Errorf("cannot get the credential for %s: %w; the operator can correct [[credentials]] in the settings", mapping.Host, err)
	}
	c := &credential{header: mapping.Header, value: secret, fetched: time.Now(), spellings: spellings(secret)}
	if mapping.User != "" {
		c.header, c.value = "Authorization", "Basic "+base64.StdEncoding.EncodeToString([]byte(mapping.User+":"+secret))
		c.spellings = append([][]byte{[]byte(c.value[len("Basic "):])}, c.spellings...)
	} else if c.header == "" {
		c.header, c.value = "Authorization", "Bearer "+secret
	}
	d.credentials[mapping] = c
	return c, nil
}

// TryCredential returns nil if a mapping's credential can be fetched.
func TryCredential(ctx context.Context, home config.Home, mapping *config.Credential) error {
	_, err := readSecret(ctx, home, os.Environ(), mapping)
	return err
}

// readSecret keeps whatever the source says out of its errors.
func readSecret(ctx context.Context, home config.Home, env proxy.Environment, mapping *config.Credential) (string, error) {
	var written []byte
	var source string
	switch {
	case mapping.Env != "":
		written, source = []byte(env.First(mapping.Env)), "the variable "+mapping.Env
	case mapping.File != "":
		var err error
		if written, err = os.ReadFile(operatorPath(home, env, mapping.File)); err != nil {
			return "", errors.New("its file cannot be read")
		}
		source = "its file"
	default:
		ctx, cancel := context.WithTimeout(ctx, time.Minute)
		defer cancel()
		defer waiting.For(ctx, fmt.Sprintf("%q to print a credential", mapping.Command[0]))()
		command := child.Command(ctx, mapping.Command[0], mapping.Command[1:]...)
		// Not in the checkout, where the task may have left a program or a setting.
		command.Dir, command.Env, command.WaitDelay = home.Config, env, time.Second
		var err error
		if written, err = command.Output(); err != nil {
			return "", fmt.Errorf("%q failed: %w", mapping.Command[0], err)
		}
		source = fmt.Sprintf("the output of %q", mapping.Command[0])
	}
	secret := string(bytes.TrimSpace(text.Normalize(written)))
	if secret == "" || !httpguts.ValidHeaderFieldValue(secret) {
		return "", fmt.Errorf("%s is empty, or is more than one line", source)
	}
	return secret, nil
}

func operatorPath(home config.Home, env proxy.Environment, name string) string {
	if rest, ok := strings.CutPrefix(name, "~/"); ok {
		return filepath.Join(env.First("HOME"), rest)
	} else if filepath.IsAbs(name) {
		return name
	}
	return filepath.Join(home.Config, name)
}

// signIn gives a request that is about to be sent the real values of its
// stand-ins, and the credential for its host. It returns what must not come back.
func (d *Door) signIn(out *http.Request, standIns standin.Set) (*credential, error) {
	swapped, err := registry.Refill(standIns, d.environment).Swap(out, func(name string) string { return d.environment.First(name) })
	if err != nil {
		return nil, err
	}
	c, err := d.credential(out.Context(), placeOf(out))
	c.add(out.Header)
	return c.also(swapped), err
}

// add puts the credential in place of whatever login the task sent.
func (c *credential) add(header http.Header) {
	if c != nil {
		header.Del("Authorization")
		header.Set(c.header, c.value)
	}
}
