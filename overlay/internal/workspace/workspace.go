// Package workspace keeps a private copy of a checkout for a task to work in.
// Nothing outside changes it while the task runs. It is kept for the checkout's
// next task, which then pays only for what has changed.
package workspace

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/gob"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"example.com/git-escrow/internal/git"
	"example.com/git-escrow/internal/task/sandbox"
	"example.com/git-escrow/overlay/internal/nofollow"
	"example.com/git-escrow/overlay/internal/stored"
)

// ScratchPrefix starts the name of a folder in which escrow prepares a change
// to the checkout. It is not copied.
const ScratchPrefix = ".escrow-apply-"

// The names in a workspace's folder, besides those of its git directories.
const (
	treeName     = "tree"    // the copy of the work tree
	baselineName = "entries" // its Entry
	gitName      = "repos"   // a gitCopies
	touchedName  = "touched" // a touchedRecord, while nothing has written to the copy since
)

// A Workspace is a copy of a checkout, and the record of what was copied.
type Workspace struct {
	// Tree is the work tree as the task found it.
	Tree *Entry
	// Placed counts the files that have been copied or linked since Open.
	Placed atomic.Int64

	dir      string
	checkout *git.Checkout
	excludes string
	inPlace  string // the real path of dir, if the task sees the copies there
	git      gitCopies

	trusted   bool    // the copies differ from their entries only where touched says
	touched   Touched // of the work tree
	unsaved   bool    // Tree has changed
	renewGit  bool    // the bases are new, and the views are still to be made
	mounted   bool
	syncedGit time.Time           // when SyncGit last began
	covered   []string            // the paths of the work tree that Mounts has replaced or removed
	used      map[string]bool     // the copies that this refresh has made
	borrowed  map[string][]string // the object stores of each git directory, as the task sees them
}

type gitCopies struct {
	Repos   []*Repo           // the checkout, then the others, outer before inner
	Dirs    []string          // the outermost git directories
	Rewound []string          // the bases that no longer are what their entries say
	Objects string            // where the links to large files lead; empty means objectsInside
	Copies  map[string]*Entry // by their paths in the workspace's folder
}

type touchedRecord struct {
	Boot    string // writes that were not synced may have been lost since another
	Touched Touched
}

// Open reads the workspace in dir, which may be empty. With an error it returns
// an empty workspace, which Refresh makes anew. Excludes is the user's own file of ignore rules.
func Open(dir string, checkout *git.Checkout, excludes string) (*Workspace, error) {
	w := &Workspace{dir: dir, checkout: checkout, excludes: excludes, Tree: &Entry{}}
	var last touchedRecord
	w.trusted = w.load(touchedName, &last) == nil && last.Boot != "" && last.Boot == BootID()
	w.touched = last.Touched
	_ = os.Remove(w.in(touchedName))
	baseline, err := os.ReadFile(w.in(baselineName))
	if err = cmp.Or(err, w.Tree.UnmarshalBinary(baseline), w.load(gitName, &w.git)); err != nil {
		w.Tree, w.git, w.trusted = &Entry{}, gitCopies{Copies: map[string]*Entry{}}, false
		return w, fmt.Errorf("cannot read the record of the workspace %q: %w", dir, err)
	}
	return w, nil
}

func (w *Workspace) in(names ...string) string { return filepath.Join(w.dir, path.Join(names...)) }

func (w *Workspace) load(name string, v any) error {
	content, err := os.ReadFile(w.in(name))
	if err != nil {
		return err
	}
	return gob.NewDecoder(bytes.NewReader(content)).Decode(v)
}

func (w *Workspace) store(name string, v any, durable bool) error {
	var encoded bytes.Buffer
	if err := gob.NewEncoder(&encoded).Encode(v); err != nil {
		return err
	}
	return stored.Replace(w.in(name), encoded.Bytes(), durable)
}

// FilesIn is Files for the workspace in dir.
func FilesIn(dir string) string { return filepath.Join(dir, treeName) }

// Files is the folder that holds the task's work tree.
func (w *Workspace) Files() string { return FilesIn(w.dir) }

// Repos returns the checkout, then the repositories in it, outer before inner.
func (w *Workspace) Repos() []*Repo { return w.git.Repos }

// GitDirs returns the git directories of the host that are copied, but for those in another.
func (w *Workspace) GitDirs() (dirs []string) {
	for _, dir := range w.git.Dirs {
		dirs = append(dirs, w.abs(dir))
	}
	return dirs
}

// RepoOf returns the innermost repository that a path is in.
func (w *Workspace) RepoOf(name string) *Repo {
	for _, r := range slices.Backward(w.git.Repos[1:]) {
		if strings.HasPrefix(name, r.Path+"/") {
			return r
		}
	}
	return w.git.Repos[0]
}

// Mounts returns spec with the workspace at the checkout's path. Those of its
// files and hidden paths that lie in the checkout become part of the copy, and
// do not count as the task's changes. The first call completes a refresh.
func (w *Workspace) Mounts(ctx context.Context, spec sandbox.Spec) (sandbox.Spec, error) {
	var err error
	spec.Files = slices.DeleteFunc(slices.Concat(spec.Files, w.gitLinks()), func(file sandbox.File) bool {
		name, rest, copied := w.copyOf(file.Path)
		if e := w.entries(name).Find(rest); copied && w.mayCover(name, rest, e) {
			// The original is not what was copied, so the next refresh looks again.
			e.kind, e.link, e.sum, e.original.inode = nofollow.File, "", sha256.Sum256(file.Content), 0
			err = errors.Join(err, e.rewrite(w.in(name, rest), file.Content))
		}
		return copied
	})
	for _, hidden := range spec.Hide {
		real, _ := filepath.EvalSymlinks(hidden)
		if name, rest, copied := w.copyOf(real); copied && rest != "." && w.mayCover(name, rest, w.entries(name).Find(rest)) {
			w.entries(name).remove(rest)
			err = errors.Join(err, sandbox.RemoveAll(w.in(name, rest)))
		}
	}
	if err == nil && !w.mounted {
		err = w.complete(ctx)
	}
	if err != nil {
		return spec, fmt.Errorf("cannot make the task's workspace: %w", err)
	}
	spec.Mounts = append(slices.Clone(spec.Mounts), sandbox.Mount{Target: objectsInside, Source: w.in("objects")})
	spec.Mounts = append(spec.Mounts, sandbox.Mount{Kind: sandbox.Bind, Target: w.checkout.Root, Source: w.Files()})
	for _, dir := range w.git.Dirs {
		if view := w.viewOf(dir); !nofollow.Under(view, treeName) {
			spec.Mounts = append(spec.Mounts, sandbox.Mount{Kind: sandbox.Bind, Target: w.abs(dir), Source: w.in(view)})
		}
	}
	return spec, nil
}

// copyOf returns the copy that holds a path of the host, and the path in it.
func (w *Workspace) copyOf(host string) (name, rest string, copied bool) {
	place := w.place(host)
	if outer, rest := w.gitDirOf(place); outer != "" {
		return baseOf(outer), rest, true
	}
	return treeName, place, host != "" && !filepath.IsAbs(place)
}

func (w *Workspace) entries(name string) *Entry {
	if name == treeName {
		return w.Tree
	}
	return w.git.Copies[name]
}

// mayCover reports whether a path of a copy is still the user's, and not the task's work.
func (w *Workspace) mayCover(name, rest string, e *Entry) bool {
	if !w.mounted && name == treeName {
		w.covered = append(w.covered, rest)
	}
	if w.mounted || e == nil || name != treeName {
		return !w.mounted && e != nil && w.renewGit
	}
	tree, err := nofollow.Open(w.Files())
	if err != nil {
		return false
	}
	defer tree.Close()
	now, _ := tree.Look(rest)
	w.unsaved = true
	return e.Untouched(now) || e.kind == nofollow.Dir && now.Is(nofollow.Dir)
}

// rewrite gives a copied file another content.
func (e *Entry) rewrite(file string, content []byte) error {
	if err := errors.Join(os.Remove(file), os.WriteFile(file, content, os.FileMode(e.perm)|0o600)); err != nil {
		return err
	}
	return e.sealAt(file)
}

// Disguise gives an untouched copy another content, while its entry still describes the original.
func (w *Workspace) Disguise(name string, content []byte) error {
	e, file := w.Tree.Find(name), w.in(treeName, name)
	w.unsaved = true
	return errors.Join(os.Chmod(file, 0o600), os.WriteFile(file, content, 0o600), os.Chmod(file, os.FileMode(e.perm)), e.sealAt(file))
}

func (e *Entry) sealAt(file string) error { return e.seal(unix.AT_FDCWD, file, true) }

// complete makes the views of the git directories, and puts what was copied on record.
func (w *Workspace) complete(ctx context.Context) error {
	if w.mounted = true; w.renewGit {
		for _, dir := range w.git.Dirs {
			if err := w.copyView(ctx, dir); err != nil {
				return err
			}
		}
		if err := errors.Join(w.dropUnused(), w.store(gitName, w.git, false)); err != nil {
			return err
		}
	}
	if w.unsaved {
		if err := stored.Replace(w.in(baselineName), w.Tree.appendTo(nil), false); err != nil {
			return err
		}
	}
	return w.awaitTick()
}

// awaitTick returns once the file system's clock has moved on, so that whatever
// the task does to a file gives it a new stamp.
func (w *Workspace) awaitTick() error {
	for first := int64(0); ; {
		if err := unix.UtimesNano(w.dir, nil); err != nil {
			return err
		}
		switch now := stampAt(w.dir).ctime; {
		case first == 0:
			first = now
		case now != first:
			return nil
		default:
			time.Sleep(time.Millisecond)
		}
	}
}

// Touched returns the folders of the work tree that the task has touched, and
// notes them for the next refresh. Call it once nothing writes the copy any more.
func (w *Workspace) Touched(ctx context.Context) (_ Touched, err error) {
	w.touched, err = touchedIn(ctx, w.Files(), w.Tree)
	return w.touched, err
}

// Rest notes that nothing has written to the work tree's copy since Touched, so
// that the next refresh need not look at all of it.
func (w *Workspace) Rest() {
	_ = w.store(touchedName, touchedRecord{BootID(), w.touched}, false) // without it, that refresh looks at all
}

// TouchedGit reports whether the task has written to a path in a git directory
// of the host's, or below it, apart from adding objects.
func (w *Workspace) TouchedGit(ctx context.Context, host string) (bool, error) {
	root, name, before := w.GitView(host)
	if !before.Is(nofollow.Dir) {
		return before == nil || before.copied != stampAt(filepath.Join(root, name)), nil
	}
	touched, err := touchedIn(ctx, filepath.Join(root, name), before)
	return len(touched) > 0, err
}

// GitOriginal returns a path in a git directory of the host's, as the task found it.
func (w *Workspace) GitOriginal(host string) *Entry {
	name, rest, _ := w.copyOf(host)
	return w.entries(name).Find(rest)
}

// Repository describes a .git of the work tree as the task found it.
func (w *Workspace) Repository(name string) *nofollow.Node {
	top, err := nofollow.Open(w.dir)
	if err != nil {
		return &nofollow.Node{Kind: nofollow.Repository}
	}
	defer top.Close()
	return top.Repository(baseOf(name))
}
