// Package review serves the pages on which a person looks at held actions, and
// approves or discards them. It decides nothing: each approval goes through the
// boundary, as one from the command line does.
package review

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"example.com/git-escrow/attest"
	"example.com/git-escrow/internal/approvers"
	"example.com/git-escrow/internal/boundary"
	"example.com/git-escrow/internal/ledger"
	"example.com/git-escrow/internal/service/api"
)

// Prefix starts the path of every page. The page of an action or a task is Prefix and its id.
const Prefix = "/review/"

const (
	contentPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
		"form-action 'self'; base-uri 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
	mostFormBytes = 64 << 10
)

// Options say whom the pages are for. The zero Options are a team's service.
type Options struct {
	// Local is for the person who started this process. Their sign-in ends with it.
	Local bool
	// Signer approves for that person. With none they can look and discard.
	Signer attest.AnySigner
	// SignedIn, if set, hears of each sign-in.
	SignedIn func(name string)
}

// A Server serves the review pages. Mount it at Prefix.
type Server struct {
	Options
	b     *boundary.Boundary
	realm string // a session opens only the realm that made it
	mux   *http.ServeMux

	outlines outlineCache
	outlooks outlookCache
	reasons  reasonCache
	provider providerCache
}

// New returns the pages for a boundary.
func New(b *boundary.Boundary, o Options) *Server {
	s := &Server{Options: o, b: b, realm: "service", mux: http.NewServeMux()}
	if o.Local {
		s.realm = rand.Text()
	}
	s.mux.HandleFunc("GET /review/assets/{name}", serveAsset)
	for pattern, open := range map[string]handler{
		"GET /review/link":     s.linkPage,
		"POST /review/link":    s.useLink,
		"GET /review/sign-in":  s.startOIDC,
		"GET /review/callback": s.finishOIDC,
	} {
		s.mux.Handle(pattern, s.handle(open))
	}
	for pattern, private := range s.privateRoutes() {
		s.mux.Handle(pattern, s.handle(s.signedIn(private)))
	}
	return s
}

func (s *Server) privateRoutes() map[string]handler {
	return map[string]handler{
		"GET /review/{$}":         s.queuePage,
		"GET /review/{id}":        s.actionPage,
		"GET /review/select":      s.selectionPage,
		"GET /review/files":       s.filesPage,
		"GET /review/version":     s.version,
		"GET /review/history":     s.historyPage,
		"GET /review/attestation": s.attestationPage,
		"POST /review/approve":    s.approve,
		"POST /review/discard":    s.discard,
		"POST /review/leave-out":  s.leaveOut,
		"POST /review/note":       s.note,
		"POST /review/sign-out":   s.signOut,
	}
}

func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	for name, value := range map[string]string{
		"Content-Security-Policy":      contentPolicy,
		"X-Frame-Options":              "DENY",
		"X-Content-Type-Options":       "nosniff",
		"Referrer-Policy":              "same-origin",
		"Cross-Origin-Opener-Policy":   "same-origin",
		"Cross-Origin-Resource-Policy": "same-origin",
		"Cache-Control":                "no-store",
	} {
		w.Header().Set(name, value)
	}
	s.mux.ServeHTTP(w, takePathKey(r))
}

// A request is one request for a page.
type request struct {
	*http.Request
	w      http.ResponseWriter
	viewer *viewer // nil until the session has been checked
	retry  string  // the page that a failed sign-in was for
}

type handler func(*request) error

// A refusal is an error with the status that it is answered with.
type refusal struct {
	status int
	error
}

func refuse(status int, format string, args ...any) error {
	return refusal{status, fmt.Errorf(format, args...)}
}

func statusOf(err error) int {
	var r refusal
	switch {
	case errors.As(err, &r):
		return r.status
	case errors.Is(err, ledger.ErrNotFound):
		return http.StatusNotFound
	case errors.Is(err, approvers.ErrOutOfScope), errors.Is(err, approvers.ErrNotAnApprover):
		return http.StatusForbidden
	}
	return http.StatusInternalServerError
}

// handle checks where a request is meant for and comes from, and turns an error into a page.
func (s *Server) handle(next handler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		r.Body = http.MaxBytesReader(w, r.Body, mostFormBytes)
		v := &request{Request: r, w: w}
		err := api.CheckHost(s.b.Settings().Review, r)
		switch {
		case err != nil:
			err = refusal{http.StatusMisdirectedRequest, err}
		case http.NewCrossOriginProtection().Check(r) != nil:
			err = refuse(http.StatusForbidden, "another site sent this form, so nothing was done")
		case r.ParseForm() != nil:
			err = refuse(http.StatusBadRequest, "the form is too large or cannot be read, so nothing was done")
		default:
			err = next(v)
		}
		if err != nil {
			status := statusOf(err)
			title := cmp.Or(map[int]string{http.StatusNotFound: "Not found", http.StatusInternalServerError: "That did not work"}[status], "Refused")
			_ = v.render(status, "error", title, sentence(err.Error()))
		}
	}
}

// goTo answers a form by sending the browser to a page.
func (v *request) goTo(path string) error {
	http.Redirect(v.w, v.Request, path, http.StatusSeeOther)
	return nil
}

func isID(s string) bool {
	return s != "" && len(s) <= 64 && strings.Trim(s, "0123456789abcdefABCDEF") == ""
}
