package pulls

import (
	"context"
	"io"
	"log/slog"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"example.com/git-escrow/internal/boundary"
	"example.com/git-escrow/internal/config"
	"example.com/git-escrow/internal/ledger"
	"example.com/git-escrow/internal/service/forge"
)

const (
	// sweepEvery is how long a lost event can delay a check.
	sweepEvery = 5 * time.Minute
	retryAfter = 5 * time.Second
	maxEvent   = 25 << 20 // the most that GitHub sends
)

// A Service checks the pull requests of the repositories that have a webhook's
// secret: at each event, and all of them now and then.
type Service struct {
	b     *boundary.Boundary
	rules *boundary.Reloader
	log   *slog.Logger

	mu   sync.Mutex
	due  map[string][]string // by repository, the heads to check; "" among them means all
	wake chan struct{}
}

// NewService starts nothing. Mount it at forge.WebhookRoute, and call Run.
func NewService(b *boundary.Boundary, rules *boundary.Reloader, log *slog.Logger) *Service {
	s := &Service{b: b, rules: rules, log: log, due: map[string][]string{}, wake: make(chan struct{}, 1)}
	b.Watch(func(r ledger.Record) { // as for a decision on the review pages
		decided := len(r.Signed) > 0 || r.State == ledger.Released && len(r.Approvers) > 0 || r.State == ledger.Discarded
		if entry := b.Settings().ProtectedRepo(string(r.Repo)); decided && r.Door == doorName && entry != nil {
			s.ask(entry.URL, r.Content)
		}
	})
	return s
}

func (s *Service) ask(repo, commit string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !slices.Contains(s.due[repo], commit) {
		s.due[repo] = append(s.due[repo], commit)
	}
	select {
	case s.wake <- struct{}{}:
	default:
	}
}

// ServeHTTP takes a signed event as a reason to look, and believes nothing in it.
func (s *Service) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	s.rules.Reload(r.Context()) // "protect" adds a repository and its webhook in one go
	for _, entry := range s.b.Settings().Protected {
		secret, err := forge.ReadSecret(entry.WebhookSecretFile)
		if err != nil || forge.WebhookName(entry.URL, secret) != strings.TrimPrefix(r.URL.Path, forge.WebhookRoute) {
			continue
		}
		if body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxEvent)); err != nil {
			http.Error(w, "the event is too large, or was cut short", http.StatusRequestEntityTooLarge)
		} else if !forge.Signed(r.Header, body, secret) {
			http.Error(w, "the event's signature is wrong", http.StatusUnauthorized)
		} else {
			if commit, matters := forge.EventCommit(body); matters {
				s.ask(entry.URL, commit)
			}
			w.WriteHeader(http.StatusAccepted)
		}
		return
	}
	http.Error(w, "escrow has no such webhook; run \"git escrow protect\" for the repository again", http.StatusNotFound)
}

// Run works until ctx ends.
func (s *Service) Run(ctx context.Context) error {
	sweep := time.NewTicker(sweepEvery)
	defer sweep.Stop()
	failing := map[string]bool{}
	for all := true; ; {
		s.mu.Lock()
		due := s.due
		s.due = map[string][]string{}
		s.mu.Unlock()
		for _, entry := range s.b.Settings().Protected {
			if commits := due[entry.URL]; entry.WebhookSecretFile != "" && (all || commits != nil) {
				if all || slices.Contains(commits, "") {
					commits = nil
				}
				failing[entry.URL] = s.check(ctx, entry, commits, !failing[entry.URL])
			}
		}
		select {
		case <-ctx.Done():
			return nil
		case <-sweep.C:
			all = true
		case <-s.wake:
			all = false
		}
	}
}

// check tries once more after a first failure, since an event may come before the forge's refs have moved.
func (s *Service) check(ctx context.Context, entry config.Protected, commits []string, retry bool) (failed bool) {
	_, err := Check(ctx, s.b, entry, Options{Commits: commits, Report: true, Keeps: true})
	if err == nil || ctx.Err() != nil {
		return false
	}
	s.log.Error("cannot check every pull request", "error", err)
	if retry {
		time.AfterFunc(retryAfter, func() { s.ask(entry.URL, "") })
	}
	return true
}
