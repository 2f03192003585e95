package server

import (
	"cmp"
	"log/slog"
	"net/http"
	"time"

	"example.com/git-escrow/internal/facts/secrets"
	"example.com/git-escrow/internal/ledger"
)

// A recorder notes what became of a request.
type recorder struct {
	http.ResponseWriter
	status  int
	bytes   int64
	agent   string
	refusal string
}

func (r *recorder) WriteHeader(status int) {
	r.status = status
	r.ResponseWriter.WriteHeader(status)
}

func (r *recorder) Write(p []byte) (int, error) {
	n, err := r.ResponseWriter.Write(p)
	r.bytes += int64(n)
	return n, err
}

// Unwrap lets http.ResponseController flush and set deadlines.
func (r *recorder) Unwrap() http.ResponseWriter { return r.ResponseWriter }

func noteAgent(w http.ResponseWriter, agent string) {
	if r, ok := w.(*recorder); ok {
		r.agent = agent
	}
}

// logged writes a line for each request. It leaves out queries and headers, where
// secrets travel. Health checks and git's first try without a token are routine.
func (s *Server) logged(next http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		started, seen, level := time.Now(), &recorder{ResponseWriter: w}, slog.LevelInfo
		next(seen, r)
		status := cmp.Or(seen.status, http.StatusOK)
		switch {
		case status >= http.StatusInternalServerError:
			level = slog.LevelWarn
		case r.URL.Path == "/healthz", status == http.StatusUnauthorized && r.Header.Get("Authorization") == "":
			return
		case isForProxy(r) && (seen.status == 0 || r.Header.Get("Proxy-Authorization") == ""): // the ledger has what the outbox does
			return
		}
		log, path := s.log, secrets.Redact(r.URL.Path)
		if isForProxy(r) {
			path = secrets.Redact(r.Host)
		}
		if seen.refusal != "" { // few clients show why a proxy refused them
			log = log.With("refusal", seen.refusal)
		}
		log.Log(r.Context(), level, "request", "method", r.Method, "path", path, "status", status,
			"agent", seen.agent, "from", r.RemoteAddr, "bytes", seen.bytes, "ms", time.Since(started).Milliseconds())
	}
}

// logAction writes a line when an action enters a state. Git's refusals travel
// with the status 200, so the request's own line does not tell.
func (s *Server) logAction(r ledger.Record) {
	if r.State != ledger.Admitted {
		s.log.Info("action", "id", r.Short(), "state", r.State, "agent", r.Actor.Name, "repo", r.Repo, "target", r.Target, "rules", ledger.RulesOf(r.Findings))
	}
}
