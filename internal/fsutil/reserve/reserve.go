// Package reserve sets a little of the state folder's disk aside. The commands
// that free space must write to the ledger first, and borrow it when the disk is full.
package reserve

import (
	"crypto/rand"
	"errors"
	"os"
	"path/filepath"
	"strconv"
	"syscall"
)

// The reserve is several files, since a disk can run out of those too.
const (
	pieces    = 16
	pieceSize = 64 << 10
	needed    = 4 // with room for so many more, the disk is not full
)

// A folder is the reserve, open so that it can be locked. Borrowers share the lock.
type folder struct{ *os.File }

func pathIn(state string) string { return filepath.Join(state, "reserve") }

func lock(state string, how int) (folder, error) {
	dir, err := os.Open(pathIn(state))
	if err == nil {
		if err = syscall.Flock(int(dir.Fd()), how); err != nil {
			_ = dir.Close()
		}
	}
	return folder{dir}, err
}

// write makes the pieces from first to before end that are missing, and reports whether all fit.
func (f folder) write(first, end int) bool {
	content := make([]byte, pieceSize)
	_, _ = rand.Read(content) // a file system that compresses would keep no room for zeros
	for n := first; n < end; n++ {
		name := filepath.Join(f.Name(), strconv.Itoa(n))
		if info, err := os.Stat(name); err == nil && info.Size() == pieceSize {
			continue
		}
		if os.WriteFile(name, content, 0o600) != nil {
			return false
		}
	}
	return true
}

func (f folder) remove(first, end int) {
	for n := end - 1; n >= first; n-- {
		_ = os.Remove(filepath.Join(f.Name(), strconv.Itoa(n)))
	}
}

// Keep makes the reserve whole if the disk has room to spare. No command fails for want of one.
func Keep(state string) {
	if info, err := os.Stat(filepath.Join(pathIn(state), strconv.Itoa(pieces-1))); err == nil && info.Size() == pieceSize {
		return
	}
	var disk syscall.Statfs_t
	if syscall.Statfs(state, &disk) != nil || disk.Bavail*uint64(disk.Bsize) < pieces*pieceSize*3/2 {
		return
	}
	if err := os.Mkdir(pathIn(state), 0o700); err == nil || errors.Is(err, os.ErrExist) {
		fill(state)
	}
}

// fill takes what room there is, unless a borrower needs it.
func fill(state string) {
	if f, err := lock(state, syscall.LOCK_EX|syscall.LOCK_NB); err == nil {
		defer f.Close()
		f.write(0, pieces)
	}
}

// Borrow frees the reserve if the disk is full. GiveBack takes what is left of
// that room again, so that it is there for the next command.
func Borrow(state string) (giveBack func()) {
	f, err := lock(state, syscall.LOCK_SH)
	if err != nil {
		return func() {}
	}
	// Only a write finds out about quotas.
	hasRoom := f.write(pieces, pieces+needed)
	if f.remove(pieces, pieces+needed); !hasRoom {
		f.remove(0, pieces)
	}
	return func() {
		_ = f.Close()
		fill(state)
	}
}
