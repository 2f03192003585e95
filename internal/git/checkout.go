package git

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// A Checkout is a repository of the user's, whose settings are trusted.
type Checkout struct {
	Root      string // the work tree; empty for a bare repository
	GitDir    string
	CommonDir string // differs from GitDir in a linked worktree
	Format    string // "sha1" or "sha256"
	Copied    bool   // the git directory is a copy, from which core.worktree leads nowhere
}

// ErrNoRepository means that a folder is not inside a repository.
var ErrNoRepository = errors.New("not in a git repository")

// Here returns the repository of the current folder, unless git is too old.
func Here(ctx context.Context) (*Checkout, error) {
	tooOld := make(chan error, 1)
	go func() { _, err := CheckVersion(ctx); tooOld <- err }()
	checkout, err := Find(ctx, ".")
	return checkout, cmp.Or(<-tooOld, err)
}

// Find returns the repository that dir is in.
func Find(ctx context.Context, dir string) (*Checkout, error) {
	args := []string{"rev-parse", "--path-format=absolute", "--git-dir", "--git-common-dir", "--show-object-format", "--show-toplevel"}
	out, err := call{args: args, env: append(os.Environ(), "LC_ALL=C"), dir: dir}.line(ctx)
	// Without a work tree, git prints the first three answers and then fails.
	if lines := append(strings.Split(out, "\n"), ""); len(lines) > 3 {
		return &Checkout{GitDir: lines[0], CommonDir: lines[1], Format: lines[2], Root: lines[3]}, nil
	}
	var failed *Error
	if err == nil || errors.As(err, &failed) && strings.Contains(failed.Stderr, "not a git repository") {
		return nil, fmt.Errorf("%w; change to a checkout and try again", ErrNoRepository)
	}
	return nil, err
}

// Repo returns the checkout's objects and refs.
func (c *Checkout) Repo() *Repo {
	r := At(c.GitDir)
	if c.GitDir != c.CommonDir {
		r.objects = filepath.Join(c.CommonDir, "objects")
	}
	if c.Copied {
		r.workTree = c.Root
	}
	return r
}

// git prepares a call in the checkout, with the user's own settings.
func (c *Checkout) git(args ...string) call {
	if c.Root == "" {
		return call{args: append([]string{"--git-dir=" + c.GitDir}, args...), env: userEnv(), dir: c.GitDir}
	}
	return call{args: append([]string{"--git-dir=" + c.GitDir, "--work-tree=" + c.Root}, args...), env: userEnv(), dir: c.Root}
}

// A Setting is one entry of git's configuration.
type Setting struct {
	Scope  string // system, global, local, worktree or command
	Key    string
	Value  string
	Origin string // the file that holds it, if one does
}

// Settings returns the configuration in force in the checkout, in git's order:
// of two entries with one key, the later wins.
func (c *Checkout) Settings(ctx context.Context) ([]Setting, error) {
	return listSettings(ctx, c.git("config"), c.Dir())
}

// StandIn makes a repository in dir that has only these refs, and reads the
// checkout's objects. It is for reading: new objects would go to the checkout.
func (c *Checkout) StandIn(ctx context.Context, dir string, refs map[string]string) (*Repo, error) {
	repo, err := Init(ctx, dir, c.Format)
	if err != nil {
		return nil, err
	}
	shallow, err := os.ReadFile(filepath.Join(c.CommonDir, "shallow"))
	if err == nil {
		err = os.WriteFile(filepath.Join(dir, "shallow"), shallow, 0o600)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	var updates []RefUpdate
	for ref, id := range refs {
		updates = append(updates, RefUpdate{Ref: ref, New: id})
	}
	repo = repo.WithObjects(c.Repo().ObjectDir())
	return repo, repo.UpdateRefs(ctx, updates...)
}
