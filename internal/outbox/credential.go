package outbox

import (
	"bytes"
	"context"
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"

	"example.com/git-escrow/internal/config"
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
	secret, err := d.readSecret(ctx, mapping)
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

// readSecret keeps whatever the source says out of its errors.
func (d *Door) readSecret(ctx context.Context, mapping *config.Credential) (string, error) {
	var written []byte
	var source string
	switch {
	case mapping.Env != "":
		written, source = []byte(d.environment.first(mapping.Env)), "the variable "+mapping.Env
	case mapping.File != "":
		var err error
		if written, err = os.ReadFile(d.operatorPath(mapping.File)); err != nil {
			return "", fmt.Errorf("its file cannot be read")
		}
		source = "its file"
	default:
		ctx, cancel := context.WithTimeout(ctx, time.Minute)
		defer cancel()
		command := exec.CommandContext(ctx, mapping.Command[0], mapping.Command[1:]...)
		// Not in the checkout, where the task may have left a program or a setting.
		command.Dir, command.Env, command.WaitDelay = d.boundary.Home().Config, d.environment, time.Second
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

func (d *Door) operatorPath(name string) string {
	if rest, ok := strings.CutPrefix(name, "~/"); ok {
		return filepath.Join(d.environment.first("HOME"), rest)
	} else if filepath.IsAbs(name) {
		return name
	}
	return filepath.Join(d.boundary.Home().Config, name)
}

// spellings returns a secret as it is, escaped, and in base64 at each alignment.
func spellings(secret string) (all [][]byte) {
	if _, token, ok := strings.Cut(secret, " "); ok && len(token) >= 8 {
		secret = token // the rest is a scheme, such as "token"
	}
	forms := []string{secret, url.QueryEscape(secret), strings.ReplaceAll(secret, "/", `\/`)}
	for skip := 0; skip < 3 && len(secret) >= 12; skip++ {
		whole := []byte(secret[skip : skip+(len(secret)-skip)/3*3])
		forms = append(forms, base64.StdEncoding.EncodeToString(whole), base64.URLEncoding.EncodeToString(whole))
	}
	seen := map[string]bool{}
	for _, form := range forms {
		if !seen[form] {
			all, seen[form] = append(all, []byte(form)), true
		}
	}
	return all
}

// add puts the credential in place of whatever login the task sent.
func (c *credential) add(header http.Header) {
	if c != nil {
		header.Del("Authorization")
		header.Set(c.header, c.value)
	}
}

// scrub overwrites the credential in content, and keeps the length.
func (c *credential) scrub(content []byte) []byte {
	for _, spelling := range c.spellings {
		for at := bytes.Index(content, spelling); at >= 0; {
			copy(content[at:], bytes.Repeat([]byte("*"), len(spelling)))
			next := bytes.Index(content[at+len(spelling):], spelling)
			if at += len(spelling) + next; next < 0 {
				break
			}
		}
	}
	return content
}

// unfinished returns how many bytes at the end of content could begin the credential.
func (c *credential) unfinished(content []byte) (longest int) {
	for _, spelling := range c.spellings {
		for n := min(len(spelling)-1, len(content)); n > longest; n-- {
			if bytes.HasSuffix(content, spelling[:n]) {
				longest = n
			}
		}
	}
	return longest
}

// A scrubber takes a credential out of a stream.
type scrubber struct {
	source     io.Reader
	credential *credential
	buffer     []byte
	ready      int // so much of buffer may be passed on
	err        error
}

func (s *scrubber) Read(p []byte) (int, error) {
	for s.ready == 0 && s.err == nil {
		var n int
		n, s.err = s.source.Read(p)
		s.buffer = s.credential.scrub(append(s.buffer, p[:n]...))
		if s.ready = len(s.buffer); s.err != io.EOF {
			s.ready -= s.credential.unfinished(s.buffer)
		}
	}
	if s.ready == 0 {
		return 0, s.err
	}
	n := copy(p, s.buffer[:s.ready])
	s.buffer, s.ready = s.buffer[:copy(s.buffer, s.buffer[n:])], s.ready-n
	return n, nil
}
