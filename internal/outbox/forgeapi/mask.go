package forgeapi

import (
	"errors"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"

	"example.com/git-escrow/internal/outbox/inspect"
	"example.com/git-escrow/policies/data"
)

var maskedFields = sync.OnceValue(func() []string { return data.List("forge_masked_fields") })

// MaskFields takes a forge's own tokens out of a reply that escrow's credential
// has unlocked. A file that is downloaded stays as it is.
func MaskFields(reply *http.Response, body io.Reader) (io.Reader, error) {
	parts, _ := inspect.Segments(reply.Request.URL.EscapedPath(), true)
	kind := strings.ToLower(reply.Header.Get("Content-Type"))
	// On request, GitHub wraps the same JSON in a script, and GitLab labels it as text.
	isJSON := strings.Contains(kind, "json") && !strings.Contains(kind, ".raw") ||
		strings.Contains(kind, "javascript") && inspect.Parameters(reply.Request.URL.RawQuery).Has("callback") ||
		strings.HasPrefix(kind, "text/plain") && slices.Contains(parts, "v4") && parts[len(parts)-1] != "trace"
	switch {
	case reply.Header.Get("Content-Disposition") != "":
	case reply.StatusCode == http.StatusPartialContent && (isJSON || strings.HasPrefix(kind, "multipart/")) && mayBeForgeAPI(parts):
		return nil, errors.New("a part of this reply cannot be searched for the forge's tokens; ask for it without a Range header")
	case isJSON:
		return &fieldMasker{source: body}, nil
	}
	return body, nil
}

// A fieldMasker overwrites the strings of some fields in a stream of JSON, at
// any depth. It keeps the length, and holds nothing back.
type fieldMasker struct {
	source            io.Reader
	inString, escaped bool
	name              []byte // the start of the last string
	masking           bool   // the string that is being read, or that comes next
}

func (m *fieldMasker) Read(p []byte) (int, error) {
	const longestName = 64
	n, err := m.source.Read(p)
	for i, c := range p[:n] {
		switch {
		case m.inString && c == '"' && !m.escaped:
			m.inString, m.masking = false, false
		case m.inString:
			if m.escaped = c == '\\' && !m.escaped; m.masking {
				p[i] = '*'
			} else if len(m.name) < longestName {
				m.name = append(m.name, c)
			}
		case c == '"':
			m.inString, m.name = true, m.name[:0]
		case c == ':':
			m.masking = slices.Contains(maskedFields(), string(m.name))
		case c > ' ':
			m.masking = false
		}
	}
	return n, err
}
