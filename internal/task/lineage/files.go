package lineage

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"example.com/git-escrow/internal/facts"
)

// watchedFiles are the candidates of one run.
type watchedFiles struct {
	checkout  string
	events    *opens
	byWatch   map[int][]*watchedFile // links give one file several names
	all       []*watchedFile
	leftovers map[int]string // the source of each, by its watch
}

type watchedFile struct {
	candidate
	// held keeps the inode alive, and lets it be read with no event of our own.
	held   *os.File
	opened bool
	scan
	// first is the task's copy as it was when the watch began.
	first  unix.Stat_t
	copied bool // that content has been scanned
}

// Watch starts to follow the task's opens of the surveyed files. View is the
// checkout as the task sees it. Call it once, before the task's command starts.
func (t *Tracker) Watch(ctx context.Context, files *Files, view string) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.survey = files
	t.changes = view
	if len(files.candidates)+len(files.leftovers) == 0 {
		return nil
	}
	return t.startWatching(ctx, files)
}

func (t *Tracker) startWatching(ctx context.Context, files *Files) error {
	watched, err := watchFiles(files, t.changes)
	if err != nil {
		return err
	}
	t.files = watched
	t.watchLeftovers(files, t.changes)
	t.recall()
	t.memory.Watching = true
	if err := t.save(ctx); err != nil {
		return err
	}
	// Recording at once leaves little for a kill to lose. An error comes up
	// again at the next Sync.
	go watched.events.follow(func() { _ = t.Label(ctx) })
	return t.ledger.Put(ctx, bucket, t.task, t.memory)
}

// recall reads again what earlier runs of the task read, since values are not
// stored. After a kill it assumes that they read everything.
func (t *Tracker) recall() {
	for _, f := range t.files.all {
		if slices.ContainsFunc(t.events, func(e facts.Event) bool { return e.Label == facts.LabelSecret && string(e.Source) == f.path }) {
			t.files.examineUsers(f) // the task may have changed its copy
			t.files.examine(f)
			t.learn("", f.values)
		} else if t.memory.Watching {
			t.files.examineUsers(f)
			t.weigh(f, facts.EventLost)
		}
	}
}

func watchFiles(files *Files, view string) (_ *watchedFiles, err error) {
	root, err := os.OpenRoot(view + "/.")
	if err != nil {
		return nil, fmt.Errorf("cannot watch the checkout: %w", err)
	}
	defer root.Close()
	w := &watchedFiles{checkout: files.checkout, byWatch: map[int][]*watchedFile{}, leftovers: map[int]string{}}
	defer func() {
		if err != nil {
			w.close()
		}
	}()
	// All are opened before any is watched: two names may be one file.
	for _, s := range files.candidates {
		if err := w.hold(root, s); err != nil {
			return nil, cannotWatch(s.path, err)
		}
	}
	if w.events, err = watchOpens(); err != nil {
		return nil, fmt.Errorf("cannot watch the files that may hold secrets: %w", err)
	}
	for _, f := range w.all {
		watch, err := w.events.add(f.held, opened|linked|moved)
		if err != nil {
			return nil, cannotWatch(f.path, err)
		}
		w.byWatch[watch] = append(w.byWatch[watch], f)
	}
	return w, nil
}

func cannotWatch(path string, err error) error {
	return fmt.Errorf("cannot watch %q, which may hold secrets: %w; or list it in lineage.hidden_files or lineage.harmless_files", path, err)
}

// hold opens a candidate, unless it is nothing that the task could read.
func (w *watchedFiles) hold(root *os.Root, s candidate) error {
	name := s.path
	if target, err := filepath.EvalSymlinks(filepath.Join(w.checkout, name)); err == nil {
		if inside, err := filepath.Rel(w.checkout, target); err == nil && filepath.IsLocal(inside) {
			name = inside
		}
	}
	info, err := root.Stat(name)
	if err != nil || !info.Mode().IsRegular() {
		return nil
	}
	held, err := root.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if os.IsNotExist(err) || os.IsPermission(err) && !ours(info) {
		return nil
	} else if err != nil {
		return fmt.Errorf("%w; make it readable", err)
	}
	f := &watchedFile{candidate: s, held: held}
	w.all = append(w.all, f)
	if err := unix.Fstat(int(held.Fd()), &f.first); err != nil {
		return err
	}
	return nil
}

func ours(info fs.FileInfo) bool {
	stat, ok := info.Sys().(*syscall.Stat_t)
	return !ok || int(stat.Uid) == os.Getuid()
}

// catchUp takes in the opens so far.
func (t *Tracker) catchUp() error {
	if t.files == nil {
		return nil
	}
	watches, lost, err := t.files.events.drain()
	for _, watch := range watches {
		for _, f := range t.files.byWatch[watch] {
			f.opened = true
		}
		if source, left := t.files.leftovers[watch]; left {
			t.record(facts.EventInherit, source, facts.LabelSecret)
		}
	}
	if lost {
		for _, source := range t.files.leftovers {
			t.record(facts.EventInherit, source, facts.LabelSecret)
		}
	}
	for _, f := range t.files.all {
		if f.opened = f.opened || lost; f.opened {
			t.weigh(f, facts.EventRead)
		}
	}
	return err
}

// weigh labels the task if a file that it read holds secrets.
func (t *Tracker) weigh(f *watchedFile, kind string) {
	t.files.examine(f)
	if f.secret {
		t.learn("", f.values)
		t.record(kind, f.path, facts.LabelSecret)
		f.values = nil
	}
}

// examine scans what the task may have read in a file. Once the task has changed
// its copy, the user's file tells what that held, unless it has been replaced.
func (w *watchedFiles) examine(f *watchedFile) {
	switch {
	case f.copied:
		return
	case f.untouched():
		f.update(f.held, f.certain)
		if f.copied = f.untouched(); f.copied {
			return
		}
		f.size, f.modified = 0, time.Time{}
	}
	f.copied = true
	w.examineUsers(f)
	// A log that has only grown still holds all that was copied.
	grown := f.size > f.first.Size && strings.Contains(path.Base(f.path), ".log")
	f.secret = f.secret || f.first.Size > 0 && !grown && !f.modified.Equal(time.Unix(f.first.Mtim.Unix()))
}

func (w *watchedFiles) examineUsers(f *watchedFile) {
	if own, err := os.OpenFile(filepath.Join(w.checkout, f.path), os.O_RDONLY|syscall.O_NONBLOCK, 0); err == nil {
		defer own.Close()
		f.update(own, f.certain)
	}
}

func (f *watchedFile) untouched() bool {
	var now unix.Stat_t
	return unix.Fstat(int(f.held.Fd()), &now) == nil && now.Ctim == f.first.Ctim
}

func (w *watchedFiles) close() {
	if w == nil {
		return
	}
	if w.events != nil {
		w.events.close()
	}
	for _, f := range w.all {
		f.held.Close()
	}
}
