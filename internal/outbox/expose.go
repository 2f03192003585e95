package outbox

import (
	"bytes"
	"errors"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"example.com/git-escrow/internal/facts/secrets"
)

// maskedHost stands in for a host whose name holds a secret.
const maskedHost = "secret.invalid"

// withhold looks for the values that the task has read. If it finds one, it
// replaces the request with a masked copy, so that the value reaches neither the
// stage nor the record. Spelled is the host in the client's own letter case.
func (p *Proxy) withhold(r *request, spelled string) error {
	known, limit := p.session.Lineage.Known(), p.door.boundary.Settings().Limits.RequestSize
	if known.Len() == 0 {
		return nil
	}
	content, err := r.content(limit)
	if err != nil && !errors.Is(err, errUnreadable) {
		return err
	}
	host := r.place().Authority()
	exposes := func(content []byte) bool { return p.session.Lineage.Exposes(host, content) }
	inText := func(s string) bool { return exposes([]byte(s)) || exposes([]byte(unescape(s))) }
	var header bytes.Buffer
	_ = r.header.Write(&header)
	inHost, inBody := inText(spelled), slices.ContainsFunc(readings(content, limit), exposes)
	if !inHost && !inBody && !exposes(r.body) && !inText(r.method+" "+r.url.RequestURI()) && !inText(header.String()) {
		if known.Contains([]byte(r.url.Path)) {
			r.notes.Path = "/" + strings.TrimPrefix(known.Redact(r.url.Path), "/")
		}
		return nil
	}

	mask := func(s string) string {
		if s = known.Redact(s); inText(s) {
			return secrets.Mask
		}
		return s
	}
	masked := &url.URL{Scheme: r.url.Scheme, Host: r.url.Host}
	masked.Path = "/" + strings.TrimPrefix(mask(r.url.Path), "/")
	masked.RawQuery = strings.TrimPrefix(escapeTarget("/?"+mask(r.url.RawQuery)), "/?")
	if masked.RawPath = masked.Path; inHost {
		masked.Host = maskedHost
	}
	if inText(r.method) {
		r.method = "SECRET"
	}
	r.url, r.header, r.notes.Exposed = masked, maskHeader(r.header, mask), true
	if r.body = []byte(mask(string(content))); slices.ContainsFunc(readings(r.body, limit), exposes) {
		r.body = []byte(secrets.Mask)
	}
	r.header.Del("Content-Encoding")
	return nil
}

func maskHeader(header http.Header, mask func(string) string) http.Header {
	masked := http.Header{}
	for name, values := range header {
		for _, value := range values {
			masked[mask(name)] = append(masked[mask(name)], mask(value))
		}
	}
	return masked
}
