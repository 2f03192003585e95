package outbox

import (
	"context"
	"io"
	"maps"
	"mime"
	"net/http"
	"slices"
	"strings"
	"sync"

	"example.com/git-escrow/internal/outbox/proxy"
	"example.com/git-escrow/internal/outbox/registry"
	"example.com/git-escrow/internal/text"
)

var pieces = sync.Pool{New: func() any { return new([proxy.BufferSize]byte) }}

// deliver gives the task a reply. Lineage sees each piece of text before the task does.
func (p *Proxy) deliver(ctx context.Context, w http.ResponseWriter, r *request, status int, header http.Header, body io.Reader) {
	tracker, place, settings := p.session.Lineage, r.Place(), p.door.boundary.Settings()
	if body = p.learnFrom(r, header, body); r.notes.MCP != nil {
		body = p.tools.Watch(header, body)
	}
	if r.notes.Mirror || registry.IsPublic(place.Authority()) {
		// Packages are full of sample keys and links that nobody reads.
		tracker.Fetch(place.Authority(), place.Origin().String())
		stream(w, status, header, body, nil)
		return
	}
	fetch := tracker.Fetch(place.Authority(), r.source())
	kind, _, _ := mime.ParseMediaType(header.Get("Content-Type"))
	// The keys in a page that anyone can load are nobody's secret.
	public := isWebPage(kind) && p.door.credentialFor(place) == nil && !settings.Network.AllowPrivate.CoverAddress(place) &&
		r.Header.Get("Authorization") == "" && r.Header.Get("Cookie") == ""
	// Scanning is slower than a download. What a credential unlocks is worth the wait.
	budget := int(settings.Network.ReplyScan)
	if p.door.credentialFor(place) != nil || r.notes.MCP != nil {
		budget = max(budget, int(settings.Limits.ScanSize))
	}
	fetch.See([]byte(header.Get("Location")+"\n"), true)
	stream(w, status, header, body, func(piece []byte) error {
		if !isText(kind) && text.IsBinary(piece[:min(len(piece), 1024)]) {
			budget = 0
		}
		if budget <= 0 {
			return nil
		}
		budget -= len(piece)
		fetch.See(piece, public)
		return tracker.Label(ctx)
	})
}

func isText(kind string) bool {
	return strings.HasPrefix(kind, "text/") ||
		slices.ContainsFunc([]string{"json", "xml", "yaml", "toml", "javascript", "urlencoded", "pem-file"},
			func(suffix string) bool { return strings.HasSuffix(kind, suffix) })
}

func isWebPage(kind string) bool {
	return kind == "text/html" || kind == "text/css" || strings.HasSuffix(kind, "javascript")
}

// stream passes a reply on in flat memory. If it breaks off, so does the
// connection, so that the client cannot take a part for the whole.
func stream(w http.ResponseWriter, status int, header http.Header, body io.Reader, see func([]byte) error) {
	w.Header()["Content-Type"] = nil // or net/http would guess one
	maps.Copy(w.Header(), header)
	w.WriteHeader(status)
	control, buffer := http.NewResponseController(w), pieces.Get().(*[proxy.BufferSize]byte)
	defer pieces.Put(buffer)
	// A reply of gRPC that has its status in its head must end with that head.
	if header.Get("Content-Length") == "" && header.Get("Grpc-Status") == "" {
		_ = control.Flush() // a stream of events may be silent for long
	}
	for {
		n, err := body.Read(buffer[:])
		if n > 0 {
			if see != nil && see(buffer[:n]) != nil {
				panic(http.ErrAbortHandler)
			}
			if _, err := w.Write(buffer[:n]); err != nil || control.Flush() != nil {
				panic(http.ErrAbortHandler)
			}
		}
		if err == io.EOF {
			return
		} else if err != nil {
			panic(http.ErrAbortHandler)
		}
	}
}

// addTrailer ends a reply with the headers that follow its body.
func addTrailer(w http.ResponseWriter, trailer http.Header) {
	for name, values := range trailer {
		w.Header()[http.TrailerPrefix+name] = values
	}
}
