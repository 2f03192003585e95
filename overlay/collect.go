package overlay

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"example.com/git-escrow/internal/config"
	"example.com/git-escrow/internal/git"
	"example.com/git-escrow/internal/text"
)

// exportPatience ends an export that the task's repository makes hang.
const exportPatience = 10 * time.Minute

// A collection is what a task has left in its overlay.
type collection struct {
	start *baseline
	files *scanner // empty for a task that worked in place
	repos []*foundRepo
}

// A foundRepo is a repository whose files or git state the task has changed.
type foundRepo struct {
	path  string
	start *startRepo     // nil if the task made it
	now   git.LocalState // on the host; nil if the task has not written to its git directory
	exported
}

// Collect reads what the task has changed. Call it once every process of the
// task has ended. If the task wrote to a git directory, it calls inside, which
// must run Export in a sandbox with fresh Mounts.
func (w *Workspace) Collect(ctx context.Context, inside func(ctx context.Context, stdin io.Reader, stdout io.Writer) error) error {
	if w.task.InPlace {
		if err := w.reportInPlace(ctx); err != nil {
			return err
		}
	}
	if w.pristine() {
		return nil
	}
	start, err := w.start()
	if err != nil {
		return err
	}
	found := &collection{start: start, files: &scanner{}}
	if !w.task.InPlace {
		if found.files, err = w.newScanner(ctx, w.checkout.Root); err != nil {
			return err
		}
	}
	if w.found = found; !w.task.InPlace {
		err = found.files.scan(".", start.Tree, false)
	}
	if err == nil {
		err = w.findRepos(ctx)
	}
	if err != nil {
		return fmt.Errorf("cannot read the task's files: %w; they are kept for \"git escrow run --resume %.8s -- COMMAND\"", err, w.task.ID)
	}
	return w.exportRepos(ctx, inside)
}

// newScanner returns a scanner of the changes to a folder of the host.
func (w *Workspace) newScanner(ctx context.Context, dir string) (*scanner, error) {
	layer, rel, _ := w.inUpper(dir)
	top, err := openFolder(filepath.Dir(layer))
	if err != nil {
		return nil, err
	}
	defer top.close()
	top.loosen(filepath.Base(layer))
	upper, err := top.below(path.Join(filepath.Base(layer), rel))
	return &scanner{ctx: ctx, upper: upper, limits: w.door.boundary.Settings().Limits}, err
}

func (w *Workspace) findRepos(ctx context.Context) error {
	f := w.found
	changed, removed := map[string]bool{".": true}, map[string]bool{}
	var made []string
	for _, e := range f.files.entries {
		changed[f.start.repoOf(string(e.Path)).Path] = true
		if e.New.is(kindRepository) {
			made = append(made, path.Dir(string(e.Path)))
		} else if e.Old.is(kindRepository) {
			removed[path.Dir(string(e.Path))] = true
		}
	}
	for i := range f.start.Repos {
		start := &f.start.Repos[i]
		repo := &foundRepo{path: start.Path, start: start}
		if !removed[start.Path] && (w.wroteBelow(start.Checkout.GitDir) || i == 0 && w.wroteBelow(start.Checkout.CommonDir) || slices.Contains(f.files.nested, start.Path)) {
			var err error
			if repo.now, err = start.Checkout.LocalState(ctx); err != nil {
				return err
			}
		}
		if repo.now != nil || changed[start.Path] {
			f.repos = append(f.repos, repo)
		}
	}
	for _, dir := range made {
		f.repos = append(f.repos, &foundRepo{path: dir, now: git.LocalState{}})
	}
	slices.SortStableFunc(f.repos[1:], func(a, b *foundRepo) int { return strings.Compare(a.path, b.path) })
	return nil
}

// wroteBelow reports whether the upper layer has more than folders at a path.
func (w *Workspace) wroteBelow(dir string) bool {
	upper, rel, covered := w.inUpper(dir)
	if !covered {
		return false
	}
	wrote := false
	_ = filepath.WalkDir(filepath.Join(upper, rel), func(_ string, found fs.DirEntry, err error) error {
		if wrote = !errors.Is(err, fs.ErrNotExist) && (err != nil || !found.IsDir()); wrote || err != nil {
			return fs.SkipAll
		}
		return nil
	})
	return wrote
}

// hasPipe reports whether the task made a FIFO where git would wait on it.
func (w *Workspace) hasPipe(repo *foundRepo) (found bool) {
	dirs := []string{filepath.Join(w.checkout.Root, repo.path, ".git")}
	if repo.start != nil {
		dirs = append(dirs, repo.start.Checkout.CommonDir)
	}
	for _, dir := range slices.Compact(dirs) {
		if upper, rel, covered := w.inUpper(dir); covered {
			_ = filepath.WalkDir(filepath.Join(upper, rel), func(_ string, e fs.DirEntry, err error) error {
				found = found || err == nil && e.Type() == fs.ModeNamedPipe
				return nil
			})
		}
	}
	return found
}

// wrote reports whether the task has written, deleted or hidden a path.
func (w *Workspace) wrote(name string) bool {
	layer, rel, covered := w.inUpper(name)
	upper, err := openFolder(layer)
	if err != nil {
		return false
	}
	defer upper.close()
	at := "."
	for part := range strings.SplitSeq(rel, "/") {
		at = path.Join(at, part)
		n, err := upper.look(at)
		if err != nil || n == nil || !n.is(kindFolder) || isOpaque(upper, at) {
			return covered && (err != nil || n != nil)
		}
	}
	return covered
}

// writtenKeys returns a test of whether the task can have changed a key of a
// repository's state. What it has not written, it sees as the user has it now.
func (w *Workspace) writtenKeys(c *git.Checkout) func(key string) bool {
	own := func(name string) bool { return w.wrote(filepath.Join(c.GitDir, name)) }
	common := func(name string) bool { return w.wrote(filepath.Join(c.CommonDir, name)) }
	index, settings, packed, table := own("index"), common("config"), common("packed-refs"), common("reftable") || own("reftable")
	return func(key string) bool {
		switch {
		case strings.HasPrefix(key, git.KeyIndex):
			return index
		case strings.HasPrefix(key, git.KeyUpstream):
			return settings
		case strings.HasPrefix(key, git.KeyOperation):
			return own(strings.TrimPrefix(key, git.KeyOperation))
		case key == git.KeyHead:
			return table || own(key)
		case key == git.KeyStashes:
			return table || common("logs/refs/stash")
		}
		return table || packed || common(key)
	}
}

// exportRepos fetches the git state from inside. A repository that cannot be
// exported gets a problem, so that the task is held and not lost.
func (w *Workspace) exportRepos(ctx context.Context, inside func(context.Context, io.Reader, io.Writer) error) error {
	var asked []*foundRepo
	var requests []exportRequest
	for _, repo := range w.found.repos {
		if repo.now != nil && w.hasPipe(repo) {
			repo.problem = "its git directory holds a FIFO"
		} else if repo.now != nil {
			asked = append(asked, repo)
			requests = append(requests, exportRequest{Root: text.Raw(filepath.Join(w.checkout.Root, repo.path)), New: repo.start == nil, Haves: repo.now.Tips()})
		}
	}
	request, err := json.Marshal(requests)
	if err != nil || len(asked) == 0 {
		return err
	}
	limited, stop := context.WithTimeout(ctx, exportPatience)
	defer stop()
	answer, out := io.Pipe()
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		out.CloseWithError(inside(limited, bytes.NewReader(request), out))
	}()
	limit := w.door.boundary.Settings().Limits.PushSize
	bounded := &io.LimitedReader{R: answer, N: int64(limit)}
	frames := bufio.NewReaderSize(bounded, 64<<10)
	for i, repo := range asked {
		if err == nil {
			repo.exported, err = readExport(frames, filepath.Join(w.dir, fmt.Sprintf("pack-%d", i)))
		}
		if err != nil && bounded.N == 0 {
			err = &config.LimitError{What: "its commits are too large", Setting: "push_size", Limit: limit}
		}
		if err != nil {
			repo.exported = exported{problem: err.Error()}
		}
	}
	if _ = answer.Close(); err != nil {
		stop()
	}
	<-ended
	return ctx.Err()
}
