package shadowremote

import (
	"io"
	"net/http"
	"strings"

	"example.com/git-escrow/shadowremote/internal/smarthttp"
)

// The services of smart HTTP.
const (
	uploadPack  = "git-upload-pack"
	receivePack = "git-receive-pack"
)

// A handler serves one session.
type handler struct {
	*Door
	session Session
	remote  *remote
}

// Handler returns smart HTTP and Git LFS for one real remote, under any path that
// ends in ".git". The caller has established who the actor is. Nothing is
// started before the first request.
func (d *Door) Handler(s Session) http.Handler {
	if s.Lineage != nil && s.Task != "" {
		d.lineages.Store(s.Task, s.Lineage)
	}
	return &handler{Door: d, session: s, remote: d.remoteOf(s)}
}

func (h *handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Cache-Control", "no-store")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	serve, contentType := h.route(r)
	if serve == nil {
		http.Error(w, "escrow: this address is a git remote; use it with git, over smart HTTP", http.StatusNotFound)
		return
	}
	share := h.session.Share
	if share == nil {
		share = make(chan struct{}, 1)
	}
	if !enter(r, share) {
		return
	} else if !enter(r, h.semaphore) {
		<-share
		return
	}
	x := smarthttp.NewExchange(w, r, h.b.Settings().Serve.StallTimeout.Duration, func() { <-h.semaphore; <-share })
	defer x.Free()
	w.Header().Set("Content-Type", contentType)
	serve(x)
}

// enter waits for room in a semaphore. It reports false if the client leaves first.
func enter(r *http.Request, semaphore chan<- struct{}) bool {
	select {
	case semaphore <- struct{}{}:
		return true
	case <-r.Context().Done():
		return false
	}
}

func (h *handler) route(r *http.Request) (serve func(*smarthttp.Exchange), contentType string) {
	path, service := r.URL.Path, r.URL.Query().Get("service")
	// A web page cannot send these content types to another site unasked.
	posted := func(service string) bool {
		return r.Method == http.MethodPost && strings.HasSuffix(path, "/"+service) &&
			r.Header.Get("Content-Type") == "application/x-"+service+"-request"
	}
	switch {
	case r.Method == http.MethodGet && strings.HasSuffix(path, "/info/refs") && (service == uploadPack || service == receivePack):
		return func(x *smarthttp.Exchange) { h.advertise(x, service) }, "application/x-" + service + "-advertisement"
	case posted(uploadPack):
		return h.upload, "application/x-" + uploadPack + "-result"
	case posted(receivePack):
		return h.receive, "application/x-" + receivePack + "-result"
	case strings.Contains(path, lfsRoot):
		return h.serveLFS, lfsMediaType
	}
	return nil, ""
}

// progress returns who hears of long work: the client if it can, else the session.
func (h *handler) progress(x *smarthttp.Exchange) io.Writer {
	if x.Sideband {
		return x.Messages()
	}
	return h.session.Progress
}
