package overlay

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"example.com/git-escrow/internal/git"
)

// An index belongs to a commit. Once a task has written the index, as even
// "git status" does, it no longer sees the user's. If it then saw HEAD move on,
// its next commit would take back what the user committed meanwhile.

// dropUnusedIndex removes the task's copy of an index that it has only
// refreshed, so that a resumed task goes on from wherever the user is by then.
func (w *Workspace) dropUnusedIndex(found *foundRepo) {
	c, start := &found.start.Checkout, found.start.State
	if w.wroteRef(c.GitDir, git.KeyHead) || isBranch(start[git.KeyHead]) && w.wroteRef(c.CommonDir, start[git.KeyHead]) ||
		slices.ContainsFunc(differences(start, found.state), func(m git.Move) bool {
			return strings.HasPrefix(string(m.Key), git.KeyIndex) || strings.HasPrefix(string(m.Key), git.KeyOperation)
		}) {
		return
	}
	// If it stays, keepHead sees to it.
	_ = w.inLayer(filepath.Join(c.GitDir, "index"), func(upper *folder, name string) error {
		return upper.at("remove", name, func(dir int, base string) error { return unix.Unlinkat(dir, base, 0) })
	})
}

// keepHead leaves a task that has its own index on the branch and the commit
// that it had before, wherever the user has moved them since.
func (w *Workspace) keepHead(c *git.Checkout, before, now git.LocalState) error {
	if _, err := os.Stat(filepath.Join(c.CommonDir, "reftable", tableList)); err == nil || !w.wrote(filepath.Join(c.GitDir, "index")) {
		return nil
	}
	keep := func(gitDir, key string) error {
		value := before[key]
		if value == "" || value == now[key] || w.wroteRef(gitDir, key) {
			return nil
		} else if !git.IsID(value) {
			value = "ref: " + value
		}
		return w.inLayer(filepath.Join(gitDir, key), func(upper *folder, name string) error { return putLine(upper, name, value) })
	}
	branch := before[git.KeyHead]
	_ = w.inLayer(filepath.Join(c.GitDir, git.KeyHead), func(upper *folder, name string) error {
		n, err := upper.look(name)
		if n.is(kindFile) && n.Size <= maxPath {
			own, _ := upper.read(name, n.Size)
			branch = strings.TrimSpace(strings.TrimPrefix(string(own), "ref:"))
		}
		return err
	})
	err := keep(c.GitDir, git.KeyHead)
	if err == nil && isBranch(branch) {
		err = keep(c.CommonDir, branch)
	}
	if err != nil {
		return fmt.Errorf("cannot keep the task on its commit: %w", err)
	}
	return nil
}

// wroteRef reports whether the task can have moved HEAD or a branch. Having
// rewritten packed-refs, as deleting any branch may, is not enough for that.
func (w *Workspace) wroteRef(gitDir, ref string) bool {
	wrote := func(name string) bool { return w.wrote(filepath.Join(gitDir, name)) }
	return wrote(ref) || wrote("reftable") || ref != git.KeyHead && wrote("packed-refs") && wrote("logs/"+ref)
}

// inLayer calls do with the upper layer that takes a path of the host, and the path in it.
func (w *Workspace) inLayer(name string, do func(upper *folder, name string) error) error {
	layer, rel, covered := w.inUpper(name)
	if !covered {
		return nil
	}
	upper, err := openFolder(layer)
	if err != nil {
		return err
	}
	defer upper.close()
	return do(upper, rel)
}

// putLine makes a file of one line, and the folders that it is in.
func putLine(tree *folder, name, line string) error {
	dir := "."
	for part := range strings.SplitSeq(path.Dir(name), "/") {
		dir = path.Join(dir, part)
		if err := tree.mkdir(dir); err != nil && !errors.Is(err, fs.ErrExist) {
			return err
		}
	}
	return tree.create(name, &node{Kind: kindFile, Perm: 0o644, Size: int64(len(line) + 1)}, strings.NewReader(line+"\n"))
}
