package overlay

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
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
	"example.com/git-escrow/overlay/internal/gitstate"
	"example.com/git-escrow/overlay/internal/nofollow"
	"example.com/git-escrow/overlay/internal/workspace"
)

// exportPatience ends an export that the task's repository makes hang.
const exportPatience = 10 * time.Minute

// A collection is what a task has left in its workspace.
type collection struct {
	files  *scanner
	beside *scanner // what it has made beside the checkout
	repos  []*foundRepo
}

// A foundRepo is a repository whose files or git state the task has changed.
type foundRepo struct {
	path  string         // starts with "../" if it is beside the checkout
	start *startRepo     // nil if the task made it
	now   git.LocalState // on the host; nil if the task has not written to its git directory
	gitstate.Exported
}

// A startRepo is a repository as the task found it.
type startRepo struct {
	*workspace.Repo
	host, base *git.Checkout
	state      git.LocalState
}

// startOf returns the repository that a path of the checkout was in, or nil if nothing there has changed.
func (w *Workspace) startOf(name string) *startRepo {
	repo := w.copy.RepoOf(name)
	for _, found := range w.found.repos {
		if found.start != nil && found.start.Repo == repo {
			return found.start
		}
	}
	return nil
}

// Collect reads what the task has changed. Call it once every process of the
// task has ended.
func (w *Workspace) Collect(ctx context.Context, inside Inside) (err error) {
	w.keepAllowed(ctx)
	beside := w.outside.Beside()
	w.noteOutside(beside)
	w.found = &collection{beside: &scanner{}}
	if w.found.files, err = w.scanFiles(ctx); err == nil && len(beside) > 0 {
		w.found.beside, err = w.scanBeside(ctx, beside)
	}
	if err == nil {
		err = w.findRepos(ctx, true)
	}
	if err != nil {
		return fmt.Errorf("cannot read the task's files: %w; they are kept for \"git escrow run --resume %.8s -- COMMAND\"", err, w.task.ID)
	}
	return w.exportRepos(ctx, inside, w.allReadOnly)
}

// noteOutside names what the task has left in its scratch folders and may be missed.
func (w *Workspace) noteOutside(beside []string) {
	if kept := w.outside.ChangedGitSettings(); kept != "" {
		w.note("the task changed its own ~/.gitconfig, and yours stays as it is; until gc, the task's is at %s", kept)
	}
	names := w.outside.Work(beside)
	for _, name := range names[:min(len(names), 5)] {
		shown := name
		if nofollow.Under(name, w.Home) {
			shown = "~/" + nofollow.Relative(name, w.Home)
		}
		w.note("the task left %s outside the checkout; until gc, it is at %s", shown, w.outside.Dir+name)
	}
	if len(names) > 5 {
		w.note("it left %d more below %s", len(names)-5, w.outside.Dir)
	}
}

func (w *Workspace) newScanner(ctx context.Context) *scanner {
	return &scanner{ctx: ctx, limits: w.door.boundary.Settings().Limits, repository: w.copy.Repository, isOld: (*workspace.Entry).Untouched}
}

// scanFiles returns the changes of the work tree. The scanner must be closed, also after an error.
func (w *Workspace) scanFiles(ctx context.Context) (s *scanner, err error) {
	s = w.newScanner(ctx)
	if s.touched, err = w.copy.Touched(ctx); err != nil || len(s.touched) == 0 {
		return s, err
	}
	if s.tree, err = openBelow(filepath.Dir(w.copy.Files()), filepath.Base(w.copy.Files())); err != nil {
		return s, err
	}
	return s, s.scan(".", w.copy.Tree)
}

func (w *Workspace) scanBeside(ctx context.Context, names []string) (s *scanner, err error) {
	s = w.newScanner(ctx)
	s.tree, err = w.outside.Open(w.outside.Parent)
	for _, name := range names {
		if err == nil && name != ".git" {
			err = s.visit(name, nil)
		}
	}
	return s, err
}

// openBelow opens a folder of the task's, whatever mode it has given it.
func openBelow(root, name string) (*nofollow.Folder, error) {
	top, err := nofollow.Open(root)
	if err != nil {
		return nil, err
	}
	defer top.Close()
	top.Loosen(name)
	return top.Below(name)
}

// findRepos lists the repositories to look at: none if nothing has changed, and else the checkout first.
// Without withGit, it takes their git directories to be untouched.
func (w *Workspace) findRepos(ctx context.Context, withGit bool) (err error) {
	f := w.found
	changed, removed := map[*workspace.Repo]bool{}, map[string]bool{}
	var made []*foundRepo
	for prefix, entries := range map[string][]entry{"": f.files.entries, "../": f.beside.entries} {
		for _, e := range entries {
			name := prefix + string(e.Path)
			if changed[w.copy.RepoOf(name)] = true; e.New.Is(nofollow.Repository) {
				made = append(made, &foundRepo{path: path.Dir(name), now: git.LocalState{}})
			} else if e.Old.Is(nofollow.Repository) {
				removed[path.Dir(name)] = true
			}
		}
	}
	for i, repo := range slices.Backward(w.copy.Repos()) {
		wrote := false
		if withGit {
			wrote, err = w.wroteTo(ctx, repo)
		}
		if wrote = wrote && !removed[repo.Path]; err != nil {
			return err
		} else if !wrote && !changed[repo] && (i > 0 || len(f.repos)+len(made)+len(f.files.nested)+len(f.files.leftOut) == 0) {
			continue
		}
		found := &foundRepo{path: repo.Path, start: &startRepo{Repo: repo, host: w.copy.Host(repo), base: w.copy.Base(repo)}}
		if found.start.state, err = w.agreedState(ctx, repo); err == nil && wrote {
			found.now, err = found.start.host.LocalState(ctx)
		}
		if f.repos = slices.Insert(f.repos, 0, found); err != nil {
			return err
		}
	}
	if f.repos = append(f.repos, made...); len(f.repos) > 0 {
		slices.SortStableFunc(f.repos[1:], func(a, b *foundRepo) int { return strings.Compare(a.path, b.path) })
	}
	return nil
}

// wroteTo reports whether the task has written to a repository's git state.
func (w *Workspace) wroteTo(ctx context.Context, repo *workspace.Repo) (bool, error) {
	host := w.copy.Host(repo)
	wrote, err := w.copy.TouchedGit(ctx, host.GitDir)
	if !wrote && err == nil && repo.Path == "." && host.GitDir != host.CommonDir {
		wrote, err = w.copy.TouchedGit(ctx, host.CommonDir)
	}
	return wrote || slices.Contains(w.found.files.nested, repo.Path), err
}

// hasPipe reports whether the task made a FIFO where git would wait on it.
func (w *Workspace) hasPipe(repo *foundRepo) (found bool) {
	dirs := []string{filepath.Join(w.copy.Files(), repo.path, ".git")}
	if name, beside := strings.CutPrefix(repo.path, "../"); beside {
		dirs[0] = w.found.beside.tree.Path(name + "/.git")
	} else if repo.start != nil {
		root, name, _ := w.copy.GitView(repo.start.host.CommonDir)
		dirs = append(dirs, filepath.Join(root, name))
	}
	for _, dir := range slices.Compact(dirs) {
		_ = filepath.WalkDir(dir, func(_ string, e fs.DirEntry, err error) error {
			found = found || err == nil && e.Type() == fs.ModeNamedPipe
			return nil
		})
	}
	return found
}

// exportRequest asks for a repository's state, less what the host has.
func (w *Workspace) exportRequest(ctx context.Context, repo *foundRepo) (request gitstate.ExportRequest, err error) {
	request = gitstate.ExportRequest{Root: text.Raw(filepath.Join(w.Root(), repo.path)), New: repo.start == nil, Haves: repo.now.Tips()}
	if request.New {
		request.Haves = w.found.repos[0].now.Tips() // in case it is a work tree of the checkout's
	} else {
		request.Logged, err = repo.start.base.Reflogs(ctx, repo.start.state)
		request.Logged = append(request.Logged, w.agreed.Logged[repo.path]...)
	}
	return request, err
}

// exportRepos fetches the git state from inside. A repository that cannot be
// exported gets a problem, so that the task is held and not lost.
func (w *Workspace) exportRepos(ctx context.Context, inside Inside, mounts Mounter) error {
	var asked []*foundRepo
	var requests []gitstate.ExportRequest
	for _, repo := range w.found.repos {
		if repo.now != nil && w.hasPipe(repo) {
			repo.Problem = "its git directory holds a FIFO"
		} else if repo.now != nil {
			request, err := w.exportRequest(ctx, repo)
			if asked, requests = append(asked, repo), append(requests, request); err != nil {
				return err
			}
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
		out.CloseWithError(inside(limited, "__export", mounts, bytes.NewReader(request), out))
	}()
	limit := w.door.boundary.Settings().Limits.PushSize
	bounded := &io.LimitedReader{R: answer, N: int64(limit)}
	frames := bufio.NewReaderSize(bounded, 64<<10)
	for i, repo := range asked {
		if err == nil {
			repo.Exported, err = gitstate.ReadExport(frames, filepath.Join(w.dir, fmt.Sprintf("pack-%d", i)))
		}
		if err != nil && bounded.N == 0 {
			err = &config.LimitError{What: "its commits are too large", Setting: "push_size", Limit: limit}
		}
		if err != nil {
			repo.Exported = gitstate.Exported{Problem: err.Error()}
		}
	}
	if _ = answer.Close(); err != nil {
		stop()
	}
	<-ended
	return ctx.Err()
}
