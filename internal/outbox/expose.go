package outbox

import (
	"bytes"
	"errors"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"example.com/git-escrow/internal/facts/secrets"
	"example.com/git-escrow/internal/outbox/inspect"
	"example.com/git-escrow/internal/outbox/proxy"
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
	content, err := r.Content(limit)
	if err != nil && !errors.Is(err, inspect.ErrUnreadable) {
		return err
	}
	host := r.Place().Authority()
	exposes := func(content []byte) bool { return p.session.Lineage.Exposes(host, content) }
	inText := func(s string) bool { return exposes([]byte(s)) || exposes([]byte(inspect.Unescape(s))) }
	var header bytes.Buffer
	_ = r.Header.Write(&header)
	inHost, inBody := inText(spelled), slices.ContainsFunc(inspect.Readings(content, limit), exposes)
	if !inHost && !inBody && !exposes(r.Body) && !inText(r.Method+" "+r.URL.RequestURI()) && !inText(header.String()) {
		if known.Contains([]byte(r.URL.Path)) {
			r.notes.Path = "/" + strings.TrimPrefix(known.Redact(r.URL.Path), "/")
		}
		return nil
	}

	mask := func(s string) string {
		if s = known.Redact(s); inText(s) {
			return secrets.Mask
		}
		return s
	}
	masked := &url.URL{Scheme: r.URL.Scheme, Host: r.URL.Host}
	masked.Path = "/" + strings.TrimPrefix(mask(r.URL.Path), "/")
	masked.RawQuery = strings.TrimPrefix(proxy.EscapeTarget("/?"+mask(r.URL.RawQuery)), "/?")
	if masked.RawPath = masked.Path; inHost {
		masked.Host = maskedHost
	}
	if inText(r.Method) {
		r.Method = "SECRET"
	}
	r.URL, r.Header, r.notes.Exposed = masked, maskHeader(r.Header, mask), true
	if r.Body = []byte(mask(string(content))); slices.ContainsFunc(inspect.Readings(r.Body, limit), exposes) {
		r.Body = []byte(secrets.Mask)
	}
	r.Header.Del("Content-Encoding")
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
