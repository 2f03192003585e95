package outbox

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"errors"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"example.com/git-escrow/internal/outbox/proxy"
)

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

// shortestScrubbed keeps the made-up key of a local model, such as "ollama", in its replies.
const shortestScrubbed = 12

// also returns a credential that takes these secrets out of a reply too. Either may be empty.
func (c *credential) also(secrets []string) *credential {
	var all [][]byte
	if c != nil {
		all = slices.Clone(c.spellings)
	}
	for _, secret := range secrets {
		if len(secret) >= shortestScrubbed {
			all = append(all, spellings(secret)...)
		}
	}
	if len(all) == 0 {
		return nil
	}
	return &credential{spellings: all}
}

// with returns a credential that takes another out of a reply too. Either may be nil.
func (c *credential) with(other *credential) *credential {
	if c == nil || other == nil {
		return cmp.Or(c, other)
	}
	return &credential{spellings: slices.Concat(c.spellings, other.spellings)}
}

// scrubHeader takes the credential, which may be nil, out of a reply's headers.
func (c *credential) scrubHeader(header http.Header) http.Header {
	if c == nil {
		return header
	}
	header.Del("Set-Cookie") // a session is as good as the credential
	for _, values := range header {
		for i, value := range values {
			values[i] = string(c.scrub([]byte(value)))
		}
	}
	return header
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
		// The next message may not come until the client has all of this one.
		frames, framed := s.source.(*proxy.Frames)
		if s.ready = len(s.buffer); !errors.Is(s.err, io.EOF) && (!framed || !frames.Between()) {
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
