package server

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"example.com/git-escrow/internal/config"
	"example.com/git-escrow/internal/facts"
	"example.com/git-escrow/internal/ledger"
	"example.com/git-escrow/internal/outbox"
	"example.com/git-escrow/internal/outbox/forgeapi"
	"example.com/git-escrow/internal/outbox/proxy"
	"example.com/git-escrow/internal/task/lineage"
	"example.com/git-escrow/internal/task/profile"
	"example.com/git-escrow/internal/text"
)

// idleTask is how long a node keeps a task in memory without use.
const idleTask = time.Hour

// A task is this node's part of all that an agent does with one token.
type task struct {
	hash, agent string // its token's

	// These are under Server.mu.
	users int
	used  time.Time

	mu      sync.Mutex
	tracker *lineage.Tracker
	outbox  *taskOutbox // nil until it is needed
}

// A taskOutbox is a task's proxy, with what that was made from.
type taskOutbox struct {
	*outbox.Proxy
	settings *config.Config
	profile  string
	remotes  []forgeapi.Remote
	env      []string // the agent's own variables, with stand-ins
	logged   []string // of its notices
}

// useTask returns a token's task, which stays open until done is called. That may be called again.
func (s *Server) useTask(ctx context.Context, token *Token) (t *task, done func(), err error) {
	s.mu.Lock()
	if s.stopping {
		s.mu.Unlock()
		return nil, nil, proxy.Refuse(http.StatusServiceUnavailable, "the service is stopping; try again")
	}
	used := s.tasks[token.Hash]
	if used == nil {
		used = &task{hash: token.Hash, agent: token.Agent}
		s.tasks[token.Hash] = used
	}
	used.users++
	s.mu.Unlock()
	done = sync.OnceFunc(func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		used.users, used.used = used.users-1, time.Now()
	})
	used.mu.Lock()
	defer used.mu.Unlock()
	if used.tracker == nil {
		if err = s.record(ctx, token); err == nil {
			used.tracker, err = lineage.Open(ctx, s.b.Store(), token.task())
		}
	}
	if err != nil {
		done()
		return nil, nil, err
	}
	return used, done, nil
}

// record puts a token's task into the ledger, unless another node has. If it has ended, it goes on.
func (s *Server) record(ctx context.Context, token *Token) error {
	return s.b.Store().Edit(ctx, func(tx *ledger.Edit) error {
		if found, err := tx.Get(ctx, tokenBucket, token.Hash, new(Token)); err != nil {
			return err
		} else if !found { // revoked just now
			return errNotItsToken
		}
		t, err := tx.Task(ctx, token.task())
		if errors.Is(err, ledger.ErrNotFound) {
			t = &ledger.Task{Task: facts.Task{ID: token.task()}, Checkout: text.Raw(ledger.AgentPlace(token.Agent)), Command: token.Agent, StartedAt: s.b.Ledger().Now()}
			if token.Run != "" {
				t.Command += " (" + token.Run + ")"
			}
		} else if err != nil {
			return err
		}
		t.Served, t.EndedAt = strings.Join(token.Repos, ", "), time.Time{}
		return tx.SaveTask(ctx, t)
	})
}

func remotesOf(token *Token, repos []*Repo) (remotes []forgeapi.Remote) {
	for _, repo := range repos {
		if token.Opens(repo.Name) {
			remotes = append(remotes, forgeapi.Remote{Name: repo.Name, URL: string(repo.URL)})
		}
	}
	return remotes
}

// outboxOf returns the proxy of a task that the caller uses.
func (s *Server) outboxOf(ctx context.Context, t *task, token *Token) (*taskOutbox, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.outbox != nil {
		return t.outbox, nil
	}
	repos, err := Repos(ctx, s.b.Store())
	if err != nil {
		return nil, err
	}
	out := &taskOutbox{settings: s.b.Settings(), profile: token.Profile, remotes: remotesOf(token, repos)}
	session := outbox.Session{
		Actor: facts.Actor{Name: token.Agent, Agent: true}, Task: token.task(), Wait: out.settings.Serve.Wait.Duration,
		Lineage: t.tracker, Remotes: out.remotes, Service: s.service(t),
		// The task is no worse off without it.
		Prompted: func(ctx context.Context, prompt string) { _ = s.b.Store().NotePrompt(ctx, token.task(), prompt) },
	}
	for _, place := range out.settings.Sandbox.ModelHosts {
		session.Models = append(session.Models, place.String())
	}
	if token.Profile != "" {
		agent, err := LoadProfile(s.b.Home(), token.Profile)
		if err == nil {
			session.Agent, out.env, err = agent.Elsewhere(out.settings.Sandbox.ModelHosts)
		}
		if err != nil {
			return nil, err
		}
	}
	if out.Proxy, err = s.requests.Proxy(session); err != nil {
		return nil, err
	}
	t.outbox = out
	return out, nil
}

// LoadProfile returns the profile of that name.
func LoadProfile(home config.Home, name string) (*profile.Profile, error) {
	agent, err := profile.Load(home, name)
	if agent == nil && err == nil {
		err = fmt.Errorf("there is no profile %q, only %s", name, strings.Join(profile.Names(home), ", "))
	}
	return agent, err
}

func (s *Server) openTasks() []*task {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Collect(maps.Values(s.tasks))
}

// tendTasks closes the tasks that are idle or have lost their token, streams and tunnels too.
// A proxy that was made from other settings or repositories goes once no request uses it.
func (s *Server) tendTasks(ctx context.Context) (failed error) {
	tasks := s.openTasks()
	if len(tasks) == 0 {
		return nil
	}
	repos, err := Repos(ctx, s.b.Store())
	if err != nil {
		return err
	}
	for _, t := range tasks {
		token, err := s.current(ctx, t.hash)
		lost := errors.As(err, new(*proxy.Refusal))
		if err != nil && !lost {
			return errors.Join(failed, err)
		}
		t.mu.Lock()
		s.mu.Lock()
		out, unused := t.outbox, t.users == 0
		over := unused && (lost || time.Since(t.used) > idleTask)
		if over {
			delete(s.tasks, t.hash)
			s.proven.Delete(t.hash)
			s.door.Forget(t.hash[:16])
		}
		s.mu.Unlock()
		same := func(a, b forgeapi.Remote) bool { return a.Name == b.Name && a.URL == b.URL }
		closes := out != nil && (over || lost || !token.Outbox || out.profile != token.Profile ||
			unused && (out.settings != s.b.Settings() || !slices.EqualFunc(out.remotes, remotesOf(token, repos), same)))
		if closes {
			t.outbox = nil
		}
		tracker := t.tracker
		t.mu.Unlock()
		if out != nil {
			s.logNotices(t, out)
		}
		if closes {
			failed = errors.Join(failed, out.Close(ctx))
		}
		if over && tracker != nil {
			failed = errors.Join(failed, tracker.Close(context.WithoutCancel(ctx)))
		}
	}
	return failed
}

// logNotices logs what "run" would tell its user at the end.
func (s *Server) logNotices(t *task, out *taskOutbox) {
	notices := out.Notices()
	for _, notice := range notices {
		if !slices.Contains(out.logged, notice) {
			s.log.Warn(notice, "agent", t.agent, "task", t.hash[:8])
		}
	}
	out.logged = notices
}

// closeTasks takes no new request for a task, waits for those in flight until ctx ends, and puts every read on record.
func (s *Server) closeTasks(ctx context.Context) (failed error) {
	for busy := true; busy; {
		s.mu.Lock()
		s.stopping = true
		busy = ctx.Err() == nil && slices.ContainsFunc(slices.Collect(maps.Values(s.tasks)), func(t *task) bool { return t.users > 0 })
		if s.mu.Unlock(); busy {
			time.Sleep(20 * time.Millisecond)
		}
	}
	ctx = context.WithoutCancel(ctx)
	for _, t := range s.openTasks() {
		t.mu.Lock()
		out, tracker := t.outbox, t.tracker
		if t.mu.Unlock(); out != nil {
			failed = errors.Join(failed, out.Close(ctx))
		}
		if tracker != nil {
			failed = errors.Join(failed, tracker.Close(ctx))
		}
	}
	return failed
}
