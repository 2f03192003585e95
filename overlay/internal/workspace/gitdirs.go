package workspace

import (
	"bytes"
	"context"
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"example.com/git-escrow/internal/git"
	"example.com/git-escrow/internal/task/sandbox"
	"example.com/git-escrow/overlay/internal/nofollow"
)

// Each git directory is kept in three parts:
//
//	base/     its refs, index and settings as the task found them, which only escrow reads
//	objects/  hard links to its objects, which outlast a "git gc" and which the task can only read
//	the view  a copy of the base for the task to change, which borrows those objects
//
// The view is in the work tree's copy, or else below git/.

// objectsInside is where a task finds the objects that it borrows.
const objectsInside = sandbox.OwnFolder + "/objects"

// A Repo is the checkout, or a repository in it.
type Repo struct {
	Path string // "." for the checkout
	// GitDir and CommonDir start at the checkout's root if they are below it, so that it can be moved.
	GitDir, CommonDir string
	Format            string
	Found             uint64   // the inode of the .git that led to them
	Unclean           []string // the files that differed from its index, or that it neither tracked nor ignored
}

// place returns a path of the host as it is stored, and abs is the way back.
func (w *Workspace) place(name string) string {
	if nofollow.Under(name, w.checkout.Root) {
		return nofollow.Relative(name, w.checkout.Root)
	}
	return name
}

func (w *Workspace) abs(place string) string {
	if filepath.IsAbs(place) {
		return place
	}
	return filepath.Join(w.checkout.Root, place)
}

func short(place string) string { return nofollow.SumOf([]byte(place))[:12] }

// Host returns a repository as the user has it.
func (w *Workspace) Host(r *Repo) *git.Checkout {
	return &git.Checkout{Root: w.abs(r.Path), GitDir: w.abs(r.GitDir), CommonDir: w.abs(r.CommonDir), Format: r.Format}
}

// Base returns a repository as the task found it, with no work tree to speak of.
func (w *Workspace) Base(r *Repo) *git.Checkout { return w.baseAt(r, w.in("base")) }

// fresh is Base with the copy of the work tree, which git may look at only until a task has run.
func (w *Workspace) fresh(r *Repo) *git.Checkout {
	return w.baseAt(r, w.in(treeName, r.Path))
}

func (w *Workspace) baseAt(r *Repo, root string) *git.Checkout {
	in := func(place string) string {
		outer, rest := w.gitDirOf(place)
		return w.in(baseOf(outer), rest)
	}
	return &git.Checkout{Root: root, GitDir: in(r.GitDir), CommonDir: in(r.CommonDir), Format: r.Format, Copied: true}
}

// gitDirOf returns the copied git directory that holds a place, or "", and the path in it.
func (w *Workspace) gitDirOf(place string) (outer, rest string) {
	for _, dir := range w.git.Dirs {
		if nofollow.Under(place, dir) {
			return dir, nofollow.Relative(place, dir)
		}
	}
	return "", ""
}

func baseOf(gitDir string) string { return "base/" + short(gitDir) }

func (w *Workspace) viewOf(gitDir string) string {
	if path.Base(gitDir) == ".git" && !filepath.IsAbs(gitDir) {
		return path.Join(treeName, gitDir)
	}
	return "git/" + short(gitDir)
}

// findRepos brings the lists of repositories and git directories up to date,
// given the folders that have a .git. It reports whether it met a new one.
func (w *Workspace) findRepos(ctx context.Context, dirs []string) (more bool) {
	repoAt := func(dir string, c *git.Checkout) *Repo {
		return &Repo{Path: dir, GitDir: w.place(c.GitDir), CommonDir: w.place(c.CommonDir), Format: c.Format}
	}
	known, top := w.git.Repos, repoAt(".", w.checkout)
	if len(known) > 0 && known[0].GitDir == top.GitDir {
		top.Unclean = known[0].Unclean
	}
	w.git.Repos, w.git.Dirs = []*Repo{top}, []string{top.CommonDir}
	if !nofollow.Under(top.GitDir, top.CommonDir) {
		w.git.Dirs = append(w.git.Dirs, top.GitDir)
	}
	slices.Sort(dirs)
	for _, dir := range dirs {
		name := path.Join(dir, ".git")
		if outer, _ := w.gitDirOf(name); outer == "" && w.Tree.Find(name).Is(nofollow.Repository) {
			w.git.Dirs = append(w.git.Dirs, name)
		}
	}
	for _, dir := range slices.DeleteFunc(dirs, func(dir string) bool { return dir == "." }) {
		found, repo := w.Tree.Find(dir+"/.git").original.inode, (*Repo)(nil)
		if i := slices.IndexFunc(known, func(r *Repo) bool { return r.Path == dir && r.Found == found }); i >= 0 {
			repo = known[i]
		} else if c, err := git.Find(ctx, w.abs(dir)); err == nil && c.Root == w.abs(dir) {
			repo = repoAt(dir, c)
			repo.Found = found
		} else {
			continue // what git does not take for a repository is a plain folder
		}
		own, _ := w.gitDirOf(repo.GitDir)
		if common, _ := w.gitDirOf(repo.CommonDir); own != "" && common != "" {
			w.git.Repos = append(w.git.Repos, repo)
			more = more || !slices.ContainsFunc(known, func(r *Repo) bool { return r.Path == dir })
		}
	}
	return more
}

// holdsObjects reports whether a folder of a git directory is one itself, as a submodule's is.
func holdsObjects(dir string, names []string) bool {
	return slices.Contains(names, "HEAD") && slices.Contains(names, "config") && !nofollow.Under(dir, "refs") && !nofollow.Under(dir, "logs")
}

func skipInView(dir, base string, siblings []string) bool {
	return base == "objects" && holdsObjects(dir, siblings)
}

func skipInBase(dir, base string, siblings []string) bool {
	return skipInView(dir, base, siblings) || strings.HasSuffix(base, ".lock") || strings.HasPrefix(base, ScratchPrefix) ||
		path.Base(dir) == "lfs" && slices.Contains([]string{"objects", "tmp", "incomplete"}, base) && !strings.Contains(dir, "refs/")
}

func skipInObjects(dir, base string, _ []string) bool {
	return dir == "info" && base == "alternates" || strings.HasPrefix(base, "tmp_") || strings.HasPrefix(base, ".tmp-") || strings.HasSuffix(base, ".lock")
}

// withObjects returns the folders of a copied git directory that have objects.
func withObjects(root *Entry) (dirs []string) {
	if holdsObjects(".", namesOf(root)) {
		dirs = append(dirs, ".")
	}
	for name, e := range root.All() {
		if e.Child("HEAD") != nil && holdsObjects(name, namesOf(e)) {
			dirs = append(dirs, name)
		}
	}
	return dirs
}

// copyBase copies a git directory. Refs come before objects, so that no ref lacks one.
func (w *Workspace) copyBase(ctx context.Context, gitDir string) error {
	base := baseOf(gitDir)
	if err := w.sync(ctx, base, &mirror{from: w.abs(gitDir), skip: skipInBase}); err != nil {
		return err
	}
	for _, dir := range withObjects(w.git.Copies[base]) {
		objects := w.abs(path.Join(gitDir, dir, "objects"))
		var stores, fromBase []string
		for _, source := range append([]string{objects}, git.Alternates(objects)...) {
			store, err := w.linkObjects(ctx, source)
			if err != nil {
				return err
			} else if store != "" {
				relative, _ := filepath.Rel(path.Join(base, dir, "objects"), path.Join("objects", store))
				stores, fromBase = append(stores, path.Join(w.objectsSeen(), store)), append(fromBase, relative)
			}
		}
		w.borrowed[path.Join(gitDir, dir)] = stores
		store, err := w.linkObjects(ctx, w.abs(path.Join(gitDir, dir, "lfs/objects")))
		if store != "" && err == nil {
			large := &mirror{from: w.in("objects", store), immutable: true, place: symlinkTo(path.Join(w.objectsSeen(), store))}
			err = w.sync(ctx, path.Join(base, dir, "lfs/objects"), large)
		}
		if err := errors.Join(err, borrow(w.in(base, dir), fromBase)); err != nil {
			return err
		}
	}
	return nil
}

// linkObjects links a folder of objects, and returns its name below objects/, or "" if there is none.
func (w *Workspace) linkObjects(ctx context.Context, source string) (string, error) {
	if _, err := os.Stat(source); errors.Is(err, fs.ErrNotExist) {
		return "", nil
	}
	store, m := short(w.place(source)), &mirror{from: source, immutable: true, skip: skipInObjects}
	m.place = m.linkFile
	return store, w.sync(ctx, "objects/"+store, m)
}

// borrow gives a git directory a folder for new objects, and those that it reads the others from.
func borrow(gitDir string, stores []string) error {
	file, content := filepath.Join(gitDir, "objects/info/alternates"), []byte(strings.Join(stores, "\n")+"\n")
	if has, _ := os.ReadFile(file); bytes.Equal(has, content) {
		return nil
	}
	return errors.Join(os.MkdirAll(filepath.Dir(file), 0o755), os.MkdirAll(filepath.Join(gitDir, "objects/pack"), 0o755), os.WriteFile(file, content, 0o644))
}

// copyView makes the task's copy of a git directory equal to the base.
func (w *Workspace) copyView(ctx context.Context, gitDir string) error {
	view := w.viewOf(gitDir)
	if err := w.sync(ctx, view, &mirror{from: w.in(baseOf(gitDir)), skip: skipInView, suspect: always}); err != nil {
		return err
	}
	root := w.git.Copies[view]
	for _, dir := range withObjects(root) {
		if err := borrow(w.in(view, dir), w.borrowed[path.Join(gitDir, dir)]); err != nil {
			return err
		}
		if err := root.Find(dir).sealAt(w.in(view, dir)); err != nil {
			return err
		}
	}
	return nil
}

// dropUnused removes the copies that the latest refresh had no use for.
func (w *Workspace) dropUnused() (err error) {
	for name := range w.git.Copies {
		if !w.used[name] {
			if delete(w.git.Copies, name); !nofollow.Under(name, treeName) {
				err = errors.Join(err, sandbox.RemoveAll(w.in(name)))
			}
		}
	}
	return err
}

// indexOf returns the base that holds a repository's index, and its path there.
func (w *Workspace) indexOf(r *Repo) (base, name string) {
	outer, rest := w.gitDirOf(r.GitDir)
	return baseOf(outer), path.Join(rest, "index")
}

// restampIndex has the base's index know the copies by their own stamps. Otherwise
// the task's first "git status" would read every file.
func (w *Workspace) restampIndex(r *Repo) error {
	base, name := w.indexOf(r)
	index, files := w.git.Copies[base].Find(name), w.Tree.Find(r.Path)
	if !index.Is(nofollow.File) {
		return nil
	}
	content, err := os.ReadFile(w.in(base, name))
	if err != nil {
		return err
	}
	git.RestampIndex(content, r.Format, func(name string) (original, copied git.FileStamp) {
		if e := files.Find(name); e != nil && e.original.inode != 0 {
			original = git.FileStamp{Inode: e.original.inode, Ctime: e.original.ctime, Mtime: e.mtime, Size: e.original.size}
			copied = git.FileStamp{Inode: e.copied.inode, Ctime: e.copied.ctime, Mtime: e.mtime, Size: e.copied.size}
		}
		return original, copied
	})
	return index.rewrite(w.in(base, name), content)
}

// GitView returns the task's copy of a path in a git directory of the host, and
// what was copied there. The name starts at root.
func (w *Workspace) GitView(host string) (root, name string, before *Entry) {
	outer, rest := w.gitDirOf(w.place(host))
	view := w.viewOf(outer)
	if nofollow.Under(view, treeName) {
		// The task may have put a symlink on the way to it.
		return w.in(treeName), path.Join(outer, rest), w.git.Copies[view].Find(rest)
	}
	return w.in(view), rest, w.git.Copies[view].Find(rest)
}
