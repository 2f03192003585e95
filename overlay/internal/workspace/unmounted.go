package workspace

import (
	"os"
	"path"
	"path/filepath"
	"strings"

	"example.com/git-escrow/internal/task/sandbox"
	"example.com/git-escrow/overlay/internal/nofollow"
)

// ShowInPlace readies the workspace for a sandbox with no mounts, in which a task finds
// it at its own path. Call it before Refresh or Follow.
func (w *Workspace) ShowInPlace() (err error) {
	w.inPlace, err = filepath.EvalSymlinks(w.dir)
	return err
}

// Seen returns where the task finds its copy of a path in the checkout or in one of its git directories.
func (w *Workspace) Seen(host string) string {
	if w.inPlace == "" {
		return host
	}
	if outer, rest := w.gitDirOf(w.place(host)); outer != "" {
		return filepath.Join(w.inPlace, w.viewOf(outer), rest)
	}
	return filepath.Join(w.inPlace, treeName, nofollow.Relative(host, w.checkout.Root))
}

// objectsSeen returns where the task finds the objects that it borrows.
func (w *Workspace) objectsSeen() string {
	if w.inPlace == "" {
		return objectsInside
	}
	return filepath.Join(w.inPlace, "objects")
}

// gitLinks replaces each .git file that would lead the task to a git directory of the host's.
func (w *Workspace) gitLinks() (files []sandbox.File) {
	for _, r := range w.git.Repos {
		name := path.Join(r.Path, ".git")
		if w.inPlace == "" || !w.Tree.Find(name).Is(nofollow.File) {
			continue
		}
		if link, _ := os.ReadFile(w.abs(name)); filepath.IsAbs(r.GitDir) || strings.HasPrefix(string(link), "gitdir: /") {
			files = append(files, sandbox.File{Path: w.abs(name), Content: []byte("gitdir: " + w.Seen(w.abs(r.GitDir)) + "\n")})
		}
	}
	return files
}
