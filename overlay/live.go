package overlay

import (
	"context"
	"errors"
	"io"
	"maps"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"example.com/git-escrow/internal/facts"
	"example.com/git-escrow/internal/facts/secrets"
	"example.com/git-escrow/internal/git"
	"example.com/git-escrow/internal/task/sandbox"
	"example.com/git-escrow/internal/text"
	"example.com/git-escrow/overlay/internal/stored"
	"example.com/git-escrow/overlay/internal/watch"
	"example.com/git-escrow/overlay/internal/workspace"
)

// A live task syncs in rounds. Each first sends the task's changes through the
// boundary, as the end of any task does, and then brings in the user's.
const (
	quiet      = 25 * time.Millisecond  // a round starts when both sides have been still for so long
	mostDelay  = 500 * time.Millisecond // or when a change has waited for so long
	bulkQuiet  = 2 * time.Second        // build output waits until the build has been still for so long
	retryPause = 2 * time.Second        // after an error, and between looks where nothing can be watched
	heldPause  = 250 * time.Millisecond // between looks at what waits for a person
)

// SignalsInside is a folder of a live task. While it has the file "busy", the
// task's git should wait. Its file "notice" is for the agent to read.
const SignalsInside = sandbox.OwnFolder + "/live"

// Lineage is what a live task has read.
type Lineage interface {
	// Label makes sure that the task's labels are in the ledger.
	Label(ctx context.Context) error
	Known() *secrets.Known
	// Hides reports whether a path must not reach the task.
	Hides(name string) bool
	// TakesStandIns reports whether a path is a .env file whose secrets stay outside.
	TakesStandIns(name string) bool
	// Arriving is called before the user's changes reach the task.
	Arriving(ctx context.Context) error
	// Replace calls swap, which puts the file at incoming in the place of a path of
	// the task's. An empty incoming means that the path is removed.
	Replace(ctx context.Context, name, incoming string, swap func() error) error
}

// Inside runs a hidden command of escrow's in a new sandbox with no way out, to which mounts adds the workspace.
type Inside func(ctx context.Context, command string, mounts Mounter, stdin io.Reader, stdout io.Writer) error

// A Mounter adds a workspace to a sandbox.
type Mounter func(context.Context, sandbox.Spec) (sandbox.Spec, error)

// Live keeps a running task and its checkout in step.
type Live struct {
	*Workspace
	actor   facts.Actor
	inside  Inside
	lineage Lineage

	tasks, users *side
	wake         chan struct{}
	stop         func()
	stopped      chan struct{}

	held    heldPart
	paused  string // why the user's changes do not come in
	lastErr string
	landed  bool
}

// GoLive starts to sync, after Mounts. Call Stop, and once the task has ended, Flush.
func (w *Workspace) GoLive(ctx context.Context, actor facts.Actor, inside Inside, lineage Lineage) *Live {
	ctx, stop := context.WithCancel(ctx)
	l := &Live{Workspace: w, actor: actor, inside: inside, lineage: lineage, wake: make(chan struct{}, 1), stop: stop, stopped: make(chan struct{})}
	go func() {
		defer close(l.stopped)
		if err := l.watch(ctx); err != nil && ctx.Err() == nil {
			w.Say("changes are looked for only every %v: %v", retryPause, text.Line(err.Error()))
		}
		for l.await(ctx) {
			l.round(ctx)
		}
	}()
	return l
}

// watch follows both sides. Their first round looks at everything, for what came before the watch.
func (l *Live) watch(ctx context.Context) (failed error) {
	isBulk := l.bulkTest(ctx)
	start := func(root string, gitDir func(host string) string) *side {
		s := &side{isBulk: isBulk, wake: l.wake, changes: changes{dirs: workspace.Touched{}}, bulk: workspace.Touched{}}
		var err error
		if s.watcher, err = watch.New(func(name string) bool { return isNoChange(name) || ctx.Err() != nil }, s.note); err == nil {
			err = s.watcher.Add(root, ".")
			for _, dir := range l.copy.GitDirs() {
				if !sandbox.Within(dir, l.checkout.Root) {
					err = errors.Join(err, s.watcher.Add(gitDir(dir), ".git"))
				}
			}
		}
		s.note("")
		if s.blind = err != nil; s.blind {
			failed = err
		}
		return s
	}
	l.tasks = start(l.copy.Files(), func(host string) string { root, name, _ := l.copy.GitView(host); return filepath.Join(root, name) })
	l.users = start(l.checkout.Root, func(host string) string { return host })
	return failed
}

// bulkTest returns a test for build output: what is named like it, and had nothing tracked in it at the start.
func (l *Live) bulkTest(ctx context.Context) func(name string) bool {
	tracked := workspace.Touched{}
	for _, repo := range l.copy.Repos() {
		state, _ := l.agreedState(ctx, repo) // a round names the error
		for key := range state {
			if name, ok := strings.CutPrefix(key, git.KeyIndex); ok {
				tracked.Add(path.Join(repo.Path, name))
			}
		}
	}
	var known sync.Map // by folder
	return func(name string) bool {
		dir := path.Dir(name)
		below, ok := known.Load(dir)
		if !ok {
			below = !tracked[dir] && isBuildOutput(dir, true)
			known.Store(dir, below)
		}
		return below.(bool) || !tracked[name] && !inGit(name) && isBuildOutput(path.Base(name), true)
	}
}

// await returns when a round is due, or false when the task has ended.
func (l *Live) await(ctx context.Context) bool {
	for ctx.Err() == nil {
		wait := time.Hour
		for _, s := range []*side{l.tasks, l.users} {
			if own, needed := s.due(); needed {
				wait = min(wait, own)
			}
		}
		if l.held.record != nil {
			if wait = min(wait, heldPause); l.takeDecision(ctx) {
				return true
			}
		}
		if wait <= 0 {
			return true
		}
		select {
		case <-ctx.Done():
		case <-time.After(wait):
		case <-l.wake:
			time.Sleep(quiet / 5) // a build's events come in thousands
		}
	}
	return false
}

// errAgain means that a side was in the middle of something.
var errAgain = errors.New("it is being changed")

func (l *Live) round(ended context.Context) {
	ctx, began := context.WithoutCancel(ended), time.Now()
	tasks, users := l.tasks.take(), l.users.take()
	if operation := l.usersOperation(ctx); operation != "" {
		l.pause("you are in the middle of a git " + operation + ", so nothing flows until you finish or abort it")
		l.tasks.putBack(tasks, false)
		l.users.putBack(users, false)
		return
	}
	sendErr := l.send(ctx, tasks)
	if sendErr != nil {
		l.tasks.putBack(tasks, true)
	}
	// The user's changes go only into a task whose own are accounted for.
	var receiveErr error
	if sendErr != nil || ended.Err() != nil {
		l.users.putBack(users, !users.isEmpty())
	} else if receiveErr = l.receive(ctx, users); receiveErr != nil {
		l.users.putBack(users, !errors.Is(receiveErr, errPaused))
	}
	rest := time.Since(began) / 4
	if err := errors.Join(sendErr, receiveErr, l.checkpoint(false)); err != nil && !errors.Is(err, errAgain) && !errors.Is(err, errPaused) {
		if rest = retryPause; l.lastErr != err.Error() {
			l.Say("changes are not flowing, and nothing is lost: %s", text.Line(err.Error()))
		}
		l.lastErr = err.Error()
	}
	select {
	case <-ended.Done():
	case <-time.After(rest):
	}
}

// usersOperation names a merge, a rebase or the like that the user has begun since the task did.
func (l *Live) usersOperation(ctx context.Context) string {
	for _, repo := range l.copy.Repos() {
		unfinished, _ := l.copy.Host(repo).Operations(ctx) // the round names the error
		for _, key := range slices.Sorted(maps.Keys(unfinished)) {
			if state, _ := l.agreedState(ctx, repo); state[key] == "" {
				return unfinished[key]
			}
		}
	}
	return ""
}

// pause tells both sides why the user's changes stay out, or with "" that they flow again.
func (l *Live) pause(why string) {
	if why == l.paused {
		return
	}
	if l.paused = why; why == "" {
		why = "changes flow again"
	}
	l.Say("%s", why)
	l.tellAgent()
}

// tellAgent writes what the task's git prints with its status.
func (l *Live) tellAgent() {
	lines := slices.Clone(l.held.notice)
	if l.paused != "" {
		lines = append(lines, "escrow: your copy of the checkout is behind the user's, who has been told: "+l.paused)
	}
	_ = stored.Replace(filepath.Join(l.signals(), "notice"), []byte(strings.Join(append(lines, ""), "\n")), false) // the user has been told
}

func (w *Workspace) signals() string { return filepath.Join(w.dir, "signals") }

// Stop ends the rounds, after the one that is under way.
func (l *Live) Stop() {
	l.stop()
	<-l.stopped
	for _, s := range []*side{l.tasks, l.users} {
		if s.watcher != nil {
			s.watcher.Close()
		}
	}
}

// Flush sends what is harmless of the task's last changes. Whatever it leaves is for Collect.
func (l *Live) Flush(ctx context.Context) error {
	l.takeDecision(ctx)
	l.keepAllowed(ctx)
	touched, err := l.copy.Touched(ctx)
	if err == nil {
		_ = l.sendBatch(ctx, changes{dirs: touched, git: true, bulk: true}, true) // Collect meets the same fault, and names it
	}
	if l.landed {
		l.noteApplied()
	}
	return errors.Join(err, l.checkpoint(true))
}
