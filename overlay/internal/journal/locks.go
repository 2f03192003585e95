package journal

import (
	"os"
	"time"
)

// A git that is killed leaves its lock files, and every later git then stops.
// Nothing in such a file says whose it is. So a journal's mtime shows until when
// its process lived, and a lock that was last written in that time is taken for its own.

const heartbeat = 100 * time.Millisecond

// beat keeps the journal's mtime fresh, until stop is called.
func (j *Journal) beat() (stop func()) {
	done, stopped := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(stopped)
		for {
			_ = os.Chtimes(j.file(), time.Time{}, time.Now())
			select {
			case <-done:
				return
			case <-time.After(heartbeat):
			}
		}
	}()
	return func() { close(done); <-stopped }
}

// removeLocks removes the lock files that the gits of an interrupted journal have
// left. Those gits have ended, since each held the lock on the journal.
func (j *Journal) removeLocks() {
	own, err := os.Stat(j.file())
	if err != nil || j.Phase != phaseRefs {
		return
	}
	from, until := j.Time.Add(-heartbeat), own.ModTime().Add(5*heartbeat)
	for _, repo := range j.Repos {
		for _, name := range repo.Checkout().LockFiles(repo.Moves) {
			lock, err := os.Lstat(name)
			if err != nil || lock.ModTime().Before(from) || lock.ModTime().After(until) {
				continue
			}
			// If it is the user's after all, their git is about to let go of it.
			time.Sleep(min(time.Until(lock.ModTime().Add(time.Second)), time.Second))
			if still, err := os.Lstat(name); err == nil && still.ModTime().Equal(lock.ModTime()) {
				_ = os.Remove(name)
			}
		}
	}
}
