package overlay

import (
	"maps"
	"path"
	"strings"
	"sync"
	"time"

	"example.com/git-escrow/overlay/internal/watch"
	"example.com/git-escrow/overlay/internal/workspace"
)

// A side is the checkout or the task's copy, with what has happened there since its last round.
type side struct {
	watcher *watch.Watcher
	isBulk  func(name string) bool
	wake    chan<- struct{}

	mu sync.Mutex
	changes
	bulk           workspace.Touched
	blind          bool // not all of it is watched
	first, last    time.Time
	lastGit, built time.Time
	changed        time.Time // when a file of the work tree last did
}

// changes says where a round has to look.
type changes struct {
	dirs     workspace.Touched
	all, git bool
	bulk     bool // at build output too
}

func (c changes) isEmpty() bool { return len(c.dirs) == 0 && !c.all && !c.git }

func inGit(name string) bool { return strings.Contains("/"+name, "/.git/") }

func isNoChange(name string) bool {
	base := path.Base(name)
	return strings.HasPrefix(name, workspace.ScratchPrefix) || inGit(name) && (strings.HasSuffix(base, ".lock") ||
		(base == "objects" || base == "lfs" || base == "logs" || base == "hooks") && !strings.Contains(name, "/refs/"))
}

func (s *side) note(name string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := time.Now()
	switch {
	case name == "":
		s.all, s.git = true, true
	case s.isBulk(name):
		s.bulk.Add(path.Dir(name))
		s.built, now = now, time.Time{}
	case inGit(name):
		s.git, s.lastGit = true, now
	default:
		s.dirs.Add(path.Dir(name))
		s.changed = now
	}
	if s.last = latest(s.last, now); s.first.IsZero() {
		s.first = now
	}
	select {
	case s.wake <- struct{}{}:
	default:
	}
}

func latest(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}

// due returns how long the side's next round has to wait, if it has need of one.
func (s *side) due() (wait time.Duration, needed bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case !s.first.IsZero():
		return min(time.Until(s.last.Add(quiet)), time.Until(s.first.Add(mostDelay))), true
	case len(s.bulk) > 0:
		return time.Until(s.built.Add(bulkQuiet)), true
	}
	return time.Until(s.last.Add(retryPause)), s.blind
}

// take returns what has happened, and forgets it.
func (s *side) take() changes {
	if s.watcher != nil {
		s.watcher.Drain()
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	c := s.changes
	if c.bulk = time.Since(s.built) >= bulkQuiet; c.bulk {
		maps.Copy(c.dirs, s.bulk)
		clear(s.bulk)
	}
	if s.blind {
		c.all, c.git, s.last = true, true, time.Now()
	}
	s.changes, s.first = changes{dirs: workspace.Touched{}}, time.Time{}
	return c
}

// putBack keeps changes for a later round, which starts by itself if soon is set.
func (s *side) putBack(c changes, soon bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	maps.Copy(s.dirs, c.dirs)
	if s.all, s.git = s.all || c.all, s.git || c.git; soon {
		s.first, s.last = time.Now(), time.Now()
	}
}

func (s *side) lastChange() time.Time {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.changed
}

// gitMovedSince reports whether git has written on this side after a moment.
func (s *side) gitMovedSince(moment time.Time) bool {
	if s.watcher != nil {
		s.watcher.Drain()
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.lastGit.After(moment)
}
