package task

import (
	"crypto/subtle"
	"encoding/json"
	"errors"
	"io"
	"log"
	"net"
	"net/http"
	"sync"

	"example.com/git-escrow/internal/facts"
	"example.com/git-escrow/internal/ledger"
	"example.com/git-escrow/internal/task/terminal"
	"example.com/git-escrow/shadowremote"
)

// What a task can ask of escrow, besides its shadow remotes. None of it changes
// the ledger.
const (
	statusPath = "/escrow/status"
	judgePath  = "/escrow/judge"
	wantsPath  = "/escrow/wants"
	advicePath = "/escrow/advice"
	signPath   = "/escrow/sign"
)

// mostQuestion bounds what a task sends to those.
const mostQuestion = 256 << 20

// A verdictRequest asks for the verdict on facts that were found inside.
type verdictRequest struct {
	Input      facts.Input       `json:"input"`
	RepoPolicy map[string][]byte `json:"repo_policy"`
}

// serve answers on a listener until stop is called or the run ends.
func (r *run) serve(listener net.Listener, handler http.Handler) (stop func()) {
	server := &http.Server{Handler: handler, ErrorLog: log.New(io.Discard, "", 0)} // the terminal is the command's
	go func() { _ = server.Serve(listener) }()
	stop = sync.OnceFunc(func() { _ = server.Close() })
	r.atEnd(stop)
	return stop
}

// handler serves the shadow remotes and the task's questions. Lineage may be nil.
func (r *run) handler(lineage shadowremote.Lineage) *http.ServeMux {
	mux := http.NewServeMux()
	mux.Handle("/git/", serveRemotes(r.remotes, func(real *remote) http.Handler {
		return r.Remotes.Handler(shadowremote.Session{
			Actor: r.actor, Task: r.task.ID, Atomic: r.task.Atomic, Wait: r.Wait,
			Name: real.name, URL: real.url, Checkout: real.checkout, Lineage: lineage, Progress: terminal.Stderr,
		})
	}))
	mux.Handle("GET "+statusPath, answer(r.status))
	mux.Handle("POST "+judgePath, answer(r.judge))
	mux.Handle("POST "+wantsPath, answer(r.wants))
	if r.Box != nil {
		mux.Handle("POST "+signPath, answer(r.sign))
	}
	return mux
}

// answer sends a function's result as JSON, or its error as text.
func answer(result func(*http.Request) (any, error)) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		request.Body = http.MaxBytesReader(w, request.Body, mostQuestion)
		value, err := result(request)
		if err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(value)
	})
}

func (r *run) status(request *http.Request) (any, error) {
	records, err := r.Boundary.Ledger().Records(request.Context(), ledger.Filter{Task: r.task.ID})
	for _, record := range records {
		record.Stage, record.Detail = "", nil // they describe the host
	}
	return records, err
}

// wants tells a check in the task which content to send with its facts.
func (r *run) wants(request *http.Request) (any, error) {
	var q verdictRequest
	if err := json.NewDecoder(request.Body).Decode(&q); err != nil {
		return nil, errors.New("the question is not JSON of the right form; use \"git escrow check\"")
	}
	return r.Boundary.Policy().With(q.RepoPolicy).Wants(), nil
}

func (r *run) judge(request *http.Request) (any, error) {
	var q verdictRequest
	if err := json.NewDecoder(request.Body).Decode(&q); err != nil {
		return nil, errors.New("the question is not JSON of the right form; use \"git escrow check\"")
	}
	q.Input.Task = &facts.Task{ID: r.task.ID, Confined: r.task.Confined, Sandbox: r.task.Sandbox, Scope: r.task.Scope}
	return r.Boundary.Judge(request.Context(), &q.Input, q.RepoPolicy)
}

func (r *run) sign(request *http.Request) (any, error) {
	var object []byte
	if err := json.NewDecoder(request.Body).Decode(&object); err != nil {
		return nil, errors.New("there is no commit to sign")
	}
	return r.Checkout.repositories[0].signerFor(request.URL.Query().Get("key")).sign(request.Context(), object)
}

// requiring lets through only requests with that Authorization header.
func requiring(authorization string, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		if subtle.ConstantTimeCompare([]byte(request.Header.Get("Authorization")), []byte(authorization)) != 1 {
			http.Error(w, "escrow: this shadow remote serves one task, and this request is not from it", http.StatusForbidden)
			return
		}
		next.ServeHTTP(w, request)
	})
}
