// Package watch tells which paths below some folders have changed. What it says
// is only a hint for where to look.
package watch

import (
	"bytes"
	"encoding/binary"
	"errors"
	"os"
	"path"
	"sync"

	"golang.org/x/sys/unix"
)

// A write is reported when its file is closed, since half a file is of no use.
const events = unix.IN_CREATE | unix.IN_DELETE | unix.IN_MOVE | unix.IN_CLOSE_WRITE | unix.IN_ATTRIB |
	unix.IN_ONLYDIR | unix.IN_DONT_FOLLOW | unix.IN_EXCL_UNLINK

// A Watcher follows folders and all below them. It is safe for concurrent use.
type Watcher struct {
	skip    func(name string) bool
	changed func(name string)
	file    *os.File

	mu      sync.Mutex
	fd      int
	folders map[int]folder
	buffer  [64 << 10]byte
}

type folder struct{ path, name string }

// New calls changed with each name that is not skipped, or with "" if any may have changed.
func New(skip func(name string) bool, changed func(name string)) (*Watcher, error) {
	fd, err := unix.InotifyInit1(unix.IN_NONBLOCK | unix.IN_CLOEXEC)
	if err != nil {
		return nil, errors.Join(err, errors.New("raise the sysctl fs.inotify.max_user_instances"))
	}
	w := &Watcher{skip: skip, changed: changed, fd: fd, file: os.NewFile(uintptr(fd), "inotify"), folders: map[int]folder{}}
	conn, err := w.file.SyscallConn()
	if err == nil {
		go func() { _ = conn.Read(func(uintptr) bool { w.Drain(); return false }) }()
	}
	return w, err
}

// Add follows a folder, whose paths are reported below name.
func (w *Watcher) Add(dir, name string) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.add(folder{dir, name}, false)
}

// add watches a folder before it lists it, so that nothing falls between the two.
func (w *Watcher) add(f folder, report bool) error {
	watch, err := unix.InotifyAddWatch(w.fd, f.path, events)
	if errors.Is(err, unix.ENOSPC) {
		return errors.New("there are too many folders to watch; raise the sysctl fs.inotify.max_user_watches")
	} else if err != nil {
		return nil // it is gone, or is no folder any more
	}
	w.folders[watch] = f
	found, _ := os.ReadDir(f.path)
	for _, entry := range found {
		below := folder{f.path + "/" + entry.Name(), path.Join(f.name, entry.Name())}
		if w.skip(below.name) {
			continue
		}
		if report {
			w.changed(below.name)
		}
		if entry.IsDir() {
			if err := w.add(below, report); err != nil {
				return err
			}
		}
	}
	return nil
}

// Drain returns once all that has happened so far has been reported.
func (w *Watcher) Drain() {
	w.mu.Lock()
	defer w.mu.Unlock()
	for w.fd >= 0 {
		n, err := unix.Read(w.fd, w.buffer[:])
		if err != nil && !errors.Is(err, unix.EINTR) {
			return
		}
		for event := w.buffer[:max(n, 0)]; len(event) >= unix.SizeofInotifyEvent; {
			end := unix.SizeofInotifyEvent + binary.NativeEndian.Uint32(event[12:])
			w.take(int(int32(binary.NativeEndian.Uint32(event))), binary.NativeEndian.Uint32(event[4:]), string(bytes.TrimRight(event[unix.SizeofInotifyEvent:end], "\x00")))
			event = event[end:]
		}
	}
}

func (w *Watcher) take(watch int, mask uint32, base string) {
	in, known := w.folders[watch]
	f := folder{in.path + "/" + base, path.Join(in.name, base)}
	switch {
	case mask&unix.IN_Q_OVERFLOW != 0:
		w.changed("")
	case mask&unix.IN_IGNORED != 0:
		delete(w.folders, watch)
	case known && base != "" && !w.skip(f.name):
		w.changed(f.name)
		if mask&unix.IN_ISDIR != 0 && mask&(unix.IN_CREATE|unix.IN_MOVED_TO) != 0 && w.add(f, true) != nil {
			w.changed("")
		}
	}
}

// Close stops the watch. The kernel takes a while to let go, so that happens in the background.
func (w *Watcher) Close() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.fd = -1
	go func() { _ = w.file.Close() }()
}
