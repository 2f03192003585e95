// Package server is escrow kept running: shadow remotes and the outbox behind tokens, for
// agents in containers and on other machines, and whatever else is mounted on it.
package server

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"sync"
	"time"

	"example.com/git-escrow/internal/boundary"
	"example.com/git-escrow/internal/outbox"
	"example.com/git-escrow/internal/service/identity"
	"example.com/git-escrow/shadowremote"
)

// grace is how long work in flight gets once the service is told to stop.
const grace = 25 * time.Second

// A Server answers HTTP and runs background jobs. Mount both before Serve.
type Server struct {
	b     *boundary.Boundary
	door  *shadowremote.Door
	rules *boundary.Reloader
	log   *slog.Logger
	mux   *http.ServeMux
	jobs  []func(context.Context)

	requests   *outbox.Door
	identities identity.Verifier
	// A token that was good last time is checked at once. Others take turns, so that bad ones cannot crowd the ledger.
	proven   sync.Map // by hash
	unproven gate
	joining  gate     // the same for identity tokens
	shares   sync.Map // agent → *share

	mu       sync.Mutex
	tasks    map[string]*task // by the hash of their token
	stopping bool
}

// New returns a server with the shadow remotes, the outbox, /join, /healthz, /readyz and /metrics.
func New(b *boundary.Boundary, door *shadowremote.Door, log *slog.Logger) *Server {
	s := &Server{
		b: b, door: door, rules: boundary.NewReloader(b, log), log: log, mux: http.NewServeMux(),
		requests: outbox.NewDoor(b), unproven: make(gate, 4), joining: make(gate, 16), tasks: map[string]*task{},
	}
	s.mux.HandleFunc("POST "+joinPath, s.serveJoin)
	s.Every("tasks", 5*time.Second, s.tendTasks)
	s.Every("tokens", time.Minute, func(ctx context.Context) error { return endExpired(ctx, b.Store()) })
	b.Watch(s.logAction)
	s.mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "ok\n") })
	s.mountOperations()
	return s
}

// Rules follows the settings and the policy, whose faults the server reports.
func (s *Server) Rules() *boundary.Reloader { return s.rules }

// Handle mounts a route, with a pattern of http.ServeMux. The handler checks who
// is calling by itself. Git's own paths, such as /NAME.git/info/refs, come first.
func (s *Server) Handle(pattern string, handler http.Handler) { s.mux.Handle(pattern, handler) }

// Go runs a job for as long as the server serves. It must return once its context
// ends. An error is logged, and the server goes on.
func (s *Server) Go(name string, job func(context.Context) error) {
	s.jobs = append(s.jobs, func(ctx context.Context) { s.runJob(ctx, name, job) })
}

// Every runs a job when the server starts, and again each time after a pause.
func (s *Server) Every(name string, pause time.Duration, job func(context.Context) error) {
	s.jobs = append(s.jobs, func(ctx context.Context) {
		for ctx.Err() == nil {
			s.runJob(ctx, name, job)
			select {
			case <-ctx.Done():
			case <-time.After(pause):
			}
		}
	})
}

func (s *Server) runJob(ctx context.Context, name string, job func(context.Context) error) {
	if err := job(ctx); err != nil && ctx.Err() == nil {
		s.log.Error("job failed", "job", name, "error", err)
	}
}

func (s *Server) route(w http.ResponseWriter, r *http.Request) {
	if r.ContentLength != 0 { // the shadow remote moves this deadline on as a body comes in
		_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(s.b.Settings().Serve.StallTimeout.Duration))
	}
	switch repo, isGit := outbox.RepositoryOf(r.URL.Path); {
	case isForProxy(r):
		if err := s.serveProxy(w, r); err != nil {
			s.refuse(w, r, err)
		}
	case isGit:
		s.asAgent(w, r, func(token *Token) error { return s.serveGit(w, r, token, RepoKey(strings.TrimPrefix(repo, "/"))) })
	default:
		s.mux.ServeHTTP(w, r)
	}
}

// Serve answers on the listener until ctx ends. It then takes no new request, and
// returns once those in flight have finished or their time is up. A release that
// is cut off then is on record, and the next start recovers it.
func (s *Server) Serve(ctx context.Context, listener net.Listener) error {
	ctx, stop := context.WithCancel(ctx)
	var jobs sync.WaitGroup
	defer jobs.Wait()
	defer stop()
	for _, job := range s.jobs {
		jobs.Go(func() { job(ctx) })
	}
	web := &http.Server{
		Handler:           s.logged(s.route),
		ReadHeaderTimeout: min(30*time.Second, s.b.Settings().Serve.StallTimeout.Duration),
		IdleTimeout:       10 * time.Minute, // git may pack for long between two requests
		MaxHeaderBytes:    64 << 10,
		ErrorLog:          slog.NewLogLogger(s.log.Handler(), slog.LevelWarn),
	}
	failed := make(chan error, 1)
	go func() { failed <- web.Serve(listener) }()
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
	}
	s.log.Info("stopping")
	last, giveUp := context.WithTimeout(context.WithoutCancel(ctx), grace)
	defer giveUp()
	drained := make(chan error, 1)
	go func() { drained <- s.door.Drain(last) }()
	closed := make(chan error, 1)
	go func() { closed <- s.closeTasks(last) }()
	late := time.After(grace + 2*time.Second) // the tasks' last reads are logged after the grace
	err := errors.Join(web.Shutdown(last), <-drained)
	select {
	case failed := <-closed:
		if failed != nil {
			s.log.Error("cannot close a task", "error", failed)
		}
	case <-late:
		err = context.DeadlineExceeded
	}
	if err != nil {
		s.log.Warn("stopped with requests in flight")
		return web.Close()
	}
	return nil
}
