// Package scratch keeps what a task writes outside its checkout.
package scratch

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"example.com/git-escrow/internal/config"
	"example.com/git-escrow/internal/task/sandbox"
	"example.com/git-escrow/overlay/internal/nofollow"
	"example.com/git-escrow/policies/data"
)

// Folders keeps what a task writes outside the checkout: in its home, in /tmp
// and beside the checkout. Each path is at the same path below Dir, until gc.
type Folders struct {
	Dir       string
	Parent    string // the checkout's
	home      string
	roots     []string        // the folders that are kept
	own       map[string]bool // what escrow put there as true, and the folders above as false
	gitconfig []byte
}

// Root is where the scratch folders of all tasks are kept.
func Root(home config.Home) string { return filepath.Join(home.State, "left") }

// For names the scratch folders of one task.
func For(state config.Home, task, root, home string) Folders {
	return Folders{Dir: filepath.Join(Root(state), filepath.Base(task)), home: home, Parent: filepath.Dir(root), own: map[string]bool{}}
}

func (o *Folders) isScratch(dir string) bool {
	return dir == o.home || dir == "/tmp" || dir == "/var/tmp"
}

// Keep moves a sandbox's scratch folders to the disk, and makes the checkout's
// parent one of them unless something else is shown there.
func (o *Folders) Keep(spec sandbox.Spec) (sandbox.Spec, error) {
	holder := func(name string) (found sandbox.Mount) {
		for _, m := range spec.Mounts {
			if sandbox.Within(name, m.Target) && len(m.Target) >= len(found.Target) {
				found = m
			}
		}
		return found
	}
	if o.Parent != "/" && holder(o.Parent).Target == "" {
		spec.Mounts = append(spec.Mounts, sandbox.Mount{Kind: sandbox.Memory, Target: o.Parent})
	}
	o.roots = nil
	for i, m := range spec.Mounts {
		if m.Kind == sandbox.Memory && (o.isScratch(m.Target) || m.Target == o.Parent) {
			spec.Mounts[i].Source, o.roots = o.Dir+m.Target, append(o.roots, m.Target)
		}
	}
	var err error
	for _, m := range spec.Mounts {
		err = errors.Join(err, o.claim(m.Target, m.Kind != sandbox.Memory || m.Source == "", false))
	}
	for _, file := range spec.Files {
		if err = errors.Join(err, o.claim(file.Path, true, true)); file.Path == o.home+"/.gitconfig" {
			o.gitconfig = file.Content
		}
	}
	for _, root := range o.roots {
		err = errors.Join(err, os.MkdirAll(o.Dir+root, 0o700))
	}
	if err != nil {
		return spec, fmt.Errorf("cannot make the task's scratch folders: %w", err)
	}
	return spec, nil
}

// claim notes that escrow puts something at a path. It clears the way there,
// since a symlink from an earlier run could lead a mount somewhere else.
func (o *Folders) claim(name string, whole, isFile bool) error {
	if !slices.ContainsFunc(o.roots, func(root string) bool { return sandbox.Within(name, root) }) {
		return nil
	}
	o.own[name] = whole || o.own[name]
	for dir := path.Dir(name); dir != "/" && !o.own[dir]; dir = path.Dir(dir) {
		o.own[dir] = false
	}
	at := o.Dir
	for part := range strings.SplitSeq(name[1:], "/") {
		at += "/" + part
		switch info, err := os.Lstat(at); {
		case err != nil:
			return nil
		case !info.IsDir() || isFile && at == o.Dir+name:
			return sandbox.RemoveAll(at)
		case info.Mode().Perm()&0o700 != 0o700:
			_ = os.Chmod(at, 0o700)
		}
	}
	return nil
}

// Open returns a kept folder, which no symlink of the task's leads out of.
func (o *Folders) Open(dir string) (*nofollow.Folder, error) {
	top, err := nofollow.Open(o.Dir)
	if err != nil {
		return nil, err
	}
	defer top.Close()
	return top.Below(dir[1:])
}

// Beside returns the names that the task has made beside the checkout. Where that
// is its home or /tmp, only the work trees that it has added count.
func (o *Folders) Beside() (names []string) {
	parent, err := o.Open(o.Parent)
	if err != nil {
		return nil
	}
	defer parent.Close()
	names, _ = parent.List(".")
	return slices.DeleteFunc(names, func(base string) bool {
		_, escrows := o.own[path.Join(o.Parent, base)]
		link, _ := parent.Look(base + "/.git")
		return escrows || o.isScratch(o.Parent) && !link.Is(nofollow.File)
	})
}

// ChangedGitSettings moves the task's ~/.gitconfig aside if it has changed it, and returns where to.
func (o *Folders) ChangedGitSettings() string {
	home, err := o.Open(o.home)
	if err != nil {
		return ""
	}
	defer home.Close()
	n, _ := home.Look(".gitconfig")
	if !n.Is(nofollow.File) || o.gitconfig == nil || n.Size > 1<<20 {
		return ""
	}
	if content, err := home.Read(".gitconfig", n.Size); err != nil || bytes.Equal(sandbox.AsGiven(content), sandbox.AsGiven(o.gitconfig)) {
		return ""
	}
	aside := home.Path(".gitconfig-of-the-task")
	if os.Rename(home.Path(".gitconfig"), aside) != nil {
		return ""
	}
	return aside
}

var scratchNames = sync.OnceValue(func() [][]string { return data.Table("scratch_names") })

func isScratchName(kind, base string) bool {
	return slices.ContainsFunc(scratchNames(), func(row []string) bool {
		matched, _ := path.Match(row[1], strings.ToLower(base))
		return matched && row[0] == kind
	})
}

// Work returns what the task has left in its scratch folders that a person may want.
// Proposed are the names beside the checkout, which wait with its files.
func (o *Folders) Work(proposed []string) (names []string) {
	var visit func(dir string)
	visit = func(dir string) {
		found, _ := os.ReadDir(o.Dir + dir)
		for _, entry := range found {
			name := path.Join(dir, entry.Name())
			switch whole, escrows := o.own[name]; {
			case whole, dir == o.Parent && slices.Contains(proposed, entry.Name()), isScratchName("cache", entry.Name()):
			case escrows && entry.IsDir():
				visit(name)
			case holdsWork(o.Dir+name, sandbox.Within(name, o.home)):
				names = append(names, name)
			}
		}
	}
	visit("/")
	return names
}

// holdsWork reports whether a path has a file that is not empty. In a
// temporary folder, it must also be named like a document, or be in a repository.
func holdsWork(name string, anyFile bool) (found bool) {
	left := 1000
	_ = filepath.WalkDir(name, func(_ string, entry fs.DirEntry, err error) error {
		if left--; err != nil || left < 0 {
			return fs.SkipAll
		}
		info, err := entry.Info()
		found = entry.Name() == ".git" || err == nil && info.Mode().IsRegular() && info.Size() > 0 && (anyFile || isScratchName("document", entry.Name()))
		if found {
			return fs.SkipAll
		}
		return nil
	})
	return found
}

// Tidy removes what escrow put there, and the folders that then hold nothing.
func (o *Folders) Tidy() {
	top, err := nofollow.Open(o.Dir)
	if err != nil {
		return
	}
	defer top.Close()
	for _, name := range slices.Backward(slices.Sorted(maps.Keys(o.own))) {
		// Looking first makes sure that no symlink is on the way.
		if n, _ := top.Look(name[1:]); n.Is(nofollow.Dir) || n != nil && o.own[name] {
			_ = os.Remove(o.Dir + name)
		}
	}
	_ = os.Remove(o.Dir)
}
