package workspace

import (
	"context"
	"path"
	"sync"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"example.com/git-escrow/overlay/internal/nofollow"
)

// Touched holds the folders of a copy in which a stamp has changed, and those above them.
type Touched map[string]bool

// Add adds a folder, and those above it.
func (t Touched) Add(dir string) {
	for ; !t[dir]; dir = path.Dir(dir) {
		t[dir] = true
	}
}

// touchedIn looks at the stamp of every path of a copy that nothing writes any more.
func touchedIn(ctx context.Context, dir string, root *Entry) (Touched, error) {
	s := &stampCheck{found: Touched{}}
	s.workers, s.ctx = newWorkers(ctx)
	fd, _ := unix.Open(dir, folderFlags|unix.O_NOFOLLOW, 0)
	s.workers.Go(func() error { return s.folder(fd, ".", root) })
	return s.found, s.workers.Wait()
}

type stampCheck struct {
	ctx     context.Context
	workers *errgroup.Group
	mu      sync.Mutex
	found   Touched
}

// folder takes over fd, which is -1 if the folder cannot be opened.
func (s *stampCheck) folder(fd int, dir string, e *Entry) error {
	defer unix.Close(fd)
	var st unix.Stat_t
	touched := unix.Fstat(fd, &st) != nil || e.copied != stampOf(&st)
	for _, child := range e.Children {
		switch {
		case child.kind == nofollow.Dir:
			below, _ := unix.Openat(fd, child.Name, folderFlags|unix.O_NOFOLLOW, 0)
			if err := share(s.workers, func() error { return s.folder(below, path.Join(dir, child.Name), child) }); err != nil {
				return err
			}
		case !touched && child.kind != nofollow.Repository:
			touched = unix.Fstatat(fd, child.Name, &st, unix.AT_SYMLINK_NOFOLLOW) != nil || child.copied != stampOf(&st)
		}
	}
	if touched {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.found.Add(dir)
	}
	return s.ctx.Err()
}
