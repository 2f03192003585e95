package workspace

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"example.com/git-escrow/internal/task/sandbox"
	"example.com/git-escrow/overlay/internal/nofollow"
)

const (
	// settlePatience bounds the wait for the user's git to be done with the checkout.
	settlePatience = 30 * time.Second
	// maxSaved bounds the uncommitted content that is kept for merging.
	maxSaved = 64 << 20
)

func always(string) bool { return true }

// Refresh makes the workspace a copy of the checkout at one moment, with nothing
// left of an earlier task. Mounts completes it.
func (w *Workspace) Refresh(ctx context.Context) error {
	suspect := always
	if w.trusted {
		suspect = func(dir string) bool { return w.touched[dir] }
	}
	return w.refresh(ctx, suspect, nil)
}

// Follow is Refresh for a task that goes on: the paths that it has changed stay.
// Its git directories stay too, unless withGit.
func (w *Workspace) Follow(ctx context.Context, changed Kept, withGit bool) error {
	if withGit {
		return w.refresh(ctx, func(dir string) bool { return w.touched[dir] }, changed)
	}
	for _, dir := range w.git.Dirs {
		if !filepath.IsAbs(dir) {
			changed.Add(dir)
		}
	}
	// A repository that the user has made meanwhile would come without its git directory.
	skip := func(dir, base string, _ []string) bool {
		return w.skipInTree(dir, base, nil) || base == ".git" && w.Tree.Find(path.Join(dir, base)) == nil
	}
	m, err := w.copyTree(ctx, &mirror{suspect: func(dir string) bool { return w.touched[dir] }, keep: changed, skip: skip})
	for _, dir := range m.changed {
		w.Tree.Find(dir).original.inode = 0
	}
	return err
}

func (w *Workspace) refresh(ctx context.Context, suspect func(string) bool, keep Kept) error {
	w.used, w.borrowed, w.renewGit = map[string]bool{}, map[string][]string{}, true
	if cmp.Or(w.git.Objects, objectsInside) != w.objectsSeen() {
		maps.DeleteFunc(w.git.Copies, func(name string, _ *Entry) bool {
			return strings.HasSuffix(name, "/lfs/objects") && sandbox.RemoveAll(w.in(name)) == nil
		})
		w.git.Objects = w.objectsSeen()
	}
	for _, base := range w.git.Rewound {
		delete(w.git.Copies, base)
	}
	if w.git.Rewound = nil; len(w.git.Repos) == 0 {
		w.findRepos(ctx, nil)
	}
	stale := map[string]bool{} // the repositories whose files or index are new
	var since, lastChange time.Time
	for pause := time.Millisecond; ; pause = min(2*pause, 50*time.Millisecond) {
		before := w.gitStamps()
		m, err := w.copyTree(ctx, &mirror{suspect: suspect, keep: keep, skip: w.skipInTree})
		if err != nil {
			return err
		}
		more := w.findRepos(ctx, m.repos)
		for _, dir := range m.changed {
			stale[w.RepoOf(dir+"/").Path] = true
		}
		if err := w.copyBases(ctx, stale); err != nil {
			return err
		}
		if suspect, w.trusted = nil, true; m.newest > lastChange.UnixNano() || lastChange.IsZero() {
			lastChange = time.Unix(0, m.newest)
		}
		busy := w.busy(before, lastChange)
		switch {
		case busy == "" && !more:
			return w.prepareRepos(ctx, stale)
		case since.IsZero():
			since = time.Now()
		case time.Since(since) > settlePatience:
			return fmt.Errorf("git keeps changing the checkout (%q), so no whole copy can be made; try again when it is done", busy)
		}
		time.Sleep(pause)
	}
}

func (w *Workspace) skipInTree(dir, base string, _ []string) bool {
	return dir == "." && strings.HasPrefix(base, ScratchPrefix)
}

func (w *Workspace) copyTree(ctx context.Context, m *mirror) (*mirror, error) {
	m.from, m.to, m.placed = w.checkout.Root, w.in(treeName), &w.Placed
	err := m.run(ctx, w.Tree)
	w.unsaved = w.unsaved || len(m.changed) > 0
	return m, err
}

// sync brings one of the copies of git's folders up to date.
func (w *Workspace) sync(ctx context.Context, name string, m *mirror) error {
	if w.git.Copies[name] == nil {
		w.git.Copies[name] = &Entry{}
	}
	if m.to, m.placed, w.used[name] = w.in(name), &w.Placed, true; !w.trusted {
		m.suspect = always
	}
	return m.run(ctx, w.git.Copies[name])
}

// copyBases copies the git directories, and adds to stale the repositories that get a new index.
func (w *Workspace) copyBases(ctx context.Context, stale map[string]bool) error {
	index := func(r *Repo) *Entry {
		base, name := w.indexOf(r)
		return w.git.Copies[base].Find(name)
	}
	had := map[*Repo]*Entry{}
	for _, r := range w.git.Repos {
		if had[r] = index(r); had[r] != nil && stale[r.Path] {
			had[r].original.inode = 0 // it has been given the stamps of copies that are gone
		}
	}
	for _, dir := range w.git.Dirs {
		if err := w.copyBase(ctx, dir); err != nil {
			return err
		}
	}
	for _, r := range w.git.Repos {
		stale[r.Path] = stale[r.Path] || index(r) != had[r]
	}
	return nil
}

// gitStamps returns the stamps of the files that git replaces when it changes
// the work tree, or packs refs or objects.
func (w *Workspace) gitStamps() map[string]stamp {
	stamps := map[string]stamp{}
	for _, r := range w.git.Repos {
		own, common := w.abs(r.GitDir)+"/", w.abs(r.CommonDir)+"/"
		for _, name := range []string{own + "HEAD", own + "logs/HEAD", own + "index", own + "reftable", common + "reftable", common + "packed-refs", common + "objects/pack"} {
			stamps[name] = stampAt(name)
		}
	}
	return stamps
}

func stampAt(name string) stamp {
	var st unix.Stat_t
	_ = unix.Lstat(name, &st) // nothing has the zero stamp
	return stampOf(&st)
}

// busy names a file by which the user's git may have been halfway through a
// command while the copy was made, or returns "".
func (w *Workspace) busy(before map[string]stamp, lastChange time.Time) string {
	within := func(ctime int64, period time.Duration) bool {
		return time.Since(time.Unix(0, ctime)).Abs() < period
	}
	// The locks come first: a git that ends in between then shows in the stamps.
	for _, r := range w.git.Repos {
		// A lock that stays while no file changes is stale, or is waiting for an editor.
		name := w.abs(r.GitDir) + "/index.lock"
		if lock := stampAt(name); lock.inode != 0 && within(max(lock.ctime, lastChange.UnixNano()), 2*time.Second) {
			return name
		}
	}
	now := w.gitStamps()
	for name, was := range before {
		if is, stays := now[name]; stays && is != was {
			return name
		}
	}
	for _, r := range w.git.Repos {
		// Git lets go of the index a moment before it moves HEAD.
		own := w.abs(r.GitDir) + "/"
		if index := now[own+"index"].ctime; index >= max(now[own+"HEAD"].ctime, now[own+"logs/HEAD"].ctime) && within(index, 100*time.Millisecond) {
			return own + "index"
		}
	}
	return ""
}

// prepareRepos fits the new indexes to the copies, and keeps the uncommitted content.
func (w *Workspace) prepareRepos(ctx context.Context, stale map[string]bool) error {
	saved := false
	for _, r := range w.git.Repos {
		if !stale[r.Path] {
			continue
		}
		err := w.restampIndex(r)
		if err == nil {
			r.Unclean, err = w.fresh(r).Unclean(ctx, w.excludes)
		}
		if saved = true; err != nil && r.Path == "." {
			return fmt.Errorf("cannot read the checkout: %w", err)
		}
	}
	if !saved {
		return nil
	}
	return w.saveUnclean()
}

// saveUnclean keeps the content that git does not have, since the task may overwrite its copy.
func (w *Workspace) saveUnclean() error {
	tree, err := nofollow.Open(w.in(treeName))
	if err != nil {
		return err
	}
	defer tree.Close()
	if err := os.MkdirAll(w.in("saved"), 0o700); err != nil {
		return err
	}
	wanted, total := map[string]bool{}, int64(0)
	for _, r := range w.git.Repos {
		for _, name := range r.Unclean {
			name = path.Join(r.Path, name)
			n := w.Tree.Find(name).Node()
			if !n.Is(nofollow.File) || n.Sum == "" || n.Size > MaxMerged || total+n.Size > maxSaved {
				continue
			}
			wanted[n.Sum], total = true, total+n.Size
			if stampAt(w.in("saved", n.Sum)).size != n.Size {
				if content, readErr := tree.Read(name, n.Size); readErr == nil && nofollow.SumOf(content) == n.Sum {
					err = errors.Join(err, os.WriteFile(w.in("saved", n.Sum), content, 0o600))
				}
			}
		}
	}
	old, _ := os.ReadDir(w.in("saved"))
	for _, file := range slices.DeleteFunc(old, func(file os.DirEntry) bool { return wanted[file.Name()] }) {
		err = errors.Join(err, os.Remove(w.in("saved", file.Name())))
	}
	return err
}

// Saved returns the uncommitted content with that sum, if it was kept.
func (w *Workspace) Saved(sum string) []byte {
	file, err := os.Open(w.in("saved", filepath.Base(sum)))
	if err != nil {
		return nil
	}
	defer file.Close()
	content, _ := io.ReadAll(file)
	return content
}
