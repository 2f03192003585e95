package workspace

import (
	"crypto/sha256"
	"errors"
	"io"
	"os"
	"path"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"example.com/git-escrow/overlay/internal/nofollow"
)

// MaxMerged is the size of the largest file that two edits are merged in. The
// copy of a larger one is not read, so it is known by its stamp alone.
const MaxMerged = 8 << 20

var copyBuffers = sync.Pool{New: func() any { return new([256 << 10]byte) }}

// copyFile copies a file, and tries again if it changes meanwhile. One that
// cannot be read becomes one that the task cannot read, so that it does not seem deleted.
func (m *mirror) copyFile(from, to int, _ string, e *Entry) error {
	// Without O_NONBLOCK, a FIFO that took the file's place would never open.
	in, err := unix.Openat(from, e.Name, unix.O_RDONLY|unix.O_NOFOLLOW|unix.O_NONBLOCK|unix.O_NOCTTY|unix.O_CLOEXEC, 0)
	unreadable := errors.Is(err, unix.EACCES) || errors.Is(err, unix.EPERM)
	if errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ELOOP) {
		return errGone
	} else if err != nil && !unreadable {
		return err
	}
	defer unix.Close(in)
	out, cloned, err := create(in, to, e.Name)
	if err != nil {
		return err
	}
	defer unix.Close(out)
	for tries := 3; !unreadable; tries-- {
		var st unix.Stat_t
		if err := errors.Join(m.fill(in, out, cloned, e), unix.Fstat(in, &st)); err != nil {
			return err
		}
		if st.Ctim.Nano() == e.original.ctime || tries == 0 {
			return unix.Fchmod(out, e.perm)
		}
		cloned = false
		if m.note(e, &st); unix.Ftruncate(out, 0) != nil {
			return errGone
		}
	}
	return nil
}

// fill gives out the content of in, by sharing its blocks where the file system can.
func (m *mirror) fill(in, out int, cloned bool, e *Entry) error {
	size := e.original.size
	cloned = cloned || size > 0 && !m.noClone.Load() && clone(in, out) == nil
	if !cloned && size > 0 {
		m.noClone.Store(true)
	}
	summed := size <= MaxMerged || e.original.inode == 0
	if e.sum = [sha256.Size]byte{}; !summed {
		if cloned {
			return nil
		}
		return copyData(in, out, size)
	}
	buffer, hash := copyBuffers.Get().(*[256 << 10]byte), sha256.New()
	defer copyBuffers.Put(buffer)
	holes := false
	for at := int64(0); at < size; {
		n, err := unix.Pread(in, buffer[:min(int64(len(buffer)), size-at)], at)
		if n <= 0 {
			return err // if it has shrunk, its ctime says so
		}
		hash.Write(buffer[:n])
		if holes = n == len(buffer) && nofollow.IsZero(buffer[:n]); !cloned && !holes {
			if err := writeAt(out, buffer[:n], at); err != nil {
				return err
			}
		}
		at += int64(n)
	}
	if hash.Sum(e.sum[:0]); holes {
		return unix.Ftruncate(out, size)
	}
	return nil
}

func writeAt(out int, content []byte, at int64) error {
	for len(content) > 0 {
		n, err := unix.Pwrite(out, content, at)
		if err != nil {
			return err
		}
		content, at = content[n:], at+int64(n)
	}
	return nil
}

// copyData copies the parts of a file that are not holes.
func copyData(in, out int, size int64) error {
	source, err := asFile(in)
	if err != nil {
		return err
	}
	defer source.Close()
	target, err := asFile(out)
	if err != nil {
		return err
	}
	defer target.Close()
	for at := int64(0); at < size; {
		start, err := unix.Seek(in, at, unix.SEEK_DATA)
		if errors.Is(err, unix.ENXIO) {
			break
		}
		end, endErr := unix.Seek(in, start, unix.SEEK_HOLE)
		_, fromErr := source.Seek(start, io.SeekStart)
		_, toErr := target.Seek(start, io.SeekStart)
		if err := errors.Join(err, endErr, fromErr, toErr); err != nil {
			return err
		}
		if _, err := io.Copy(target, io.LimitReader(source, end-start)); err != nil {
			return err
		}
		at = max(end, start+1)
	}
	return target.Truncate(size)
}

func asFile(fd int) (*os.File, error) {
	own, err := unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, 0)
	return os.NewFile(uintptr(own), "the copy"), err
}

// linkFile gives the copy the very file of the original, or else copies it.
// The task must never be able to write what it makes.
func (m *mirror) linkFile(from, to int, name string, e *Entry) error {
	if unix.Linkat(from, e.Name, to, e.Name, 0) == nil {
		return nil
	}
	return m.copyFile(from, to, name, e)
}

// symlinkTo returns a way to place files as symlinks to the same paths below dir.
func symlinkTo(dir string) func(_, to int, name string, e *Entry) error {
	return func(_, to int, name string, e *Entry) error { return unix.Symlinkat(path.Join(dir, name), to, e.Name) }
}

// removeAttributes takes the extended attributes, such as a default ACL, off a folder.
func removeAttributes(dir int) {
	names := make([]byte, 64<<10)
	n, _ := unix.Flistxattr(dir, names)
	for name := range strings.FieldsFuncSeq(string(names[:max(n, 0)]), func(r rune) bool { return r == 0 }) {
		_ = unix.Fremovexattr(dir, name) // a security label stays, and is not the task's
	}
}
