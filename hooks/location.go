package hooks

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"example.com/git-escrow/internal/git"
)

// A location is one place where hooks go: a repository, or a folder of hooks that
// a forge runs for all its repositories or copies into new ones.
type location struct {
	path   string // what people call it
	forge  string
	dir    string // the folder of hooks
	dropIn bool   // ours go in dir/NAME.d, beside the others
	shared bool   // it serves many repositories
	idle   bool   // ours do nothing unless Forgejo runs them
	hooks  []string

	hooksPath string // see Target
}

var receiveHooks = []string{postReceive, preReceive}

// repoLocation returns the location of a repository.
func repoLocation(ctx context.Context, gitDir, forgeName string) (location, error) {
	f, err := forgeNamed(forgeName)
	if err != nil {
		return location{}, err
	}
	s := location{path: gitDir, forge: f.name, dir: filepath.Join(gitDir, f.dropIn), dropIn: f.dropIn != "", hooks: receiveHooks}
	if !s.dropIn {
		s.dir, err = git.HooksDir(ctx, gitDir, gitDir)
	}
	return s, err
}

// file returns where our script for a hook goes. Gitea runs its hooks in the
// order of their names, so "escrow" attests before "gitea" starts a workflow.
func (s location) file(hook string) string {
	if s.dropIn {
		return filepath.Join(s.dir, hook+".d", "escrow")
	}
	return filepath.Join(s.dir, hook)
}

func (s location) script(setup Setup, hook string) []byte {
	setup.Forge = s.forge
	if s.idle {
		return onlyUnderForgejo(setup.script(hook, "hooks"))
	} else if s.shared {
		return setup.script(hook, "hooks") // it runs from each repository's own folder
	}
	return setup.script(hook, filepath.Base(s.dir))
}

// install writes the hooks that are missing or out of date.
func (s location) install(setup Setup) error {
	for _, hook := range s.hooks {
		path, script := s.file(hook), s.script(setup, hook)
		_, there, err := readScript(path)
		switch {
		case errors.Is(err, errForeign) && s.dropIn:
			return fmt.Errorf("%s is another program's hook; give it another name and try again", path)
		case errors.Is(err, errForeign):
			err = s.setAside(hook)
		case errors.Is(err, fs.ErrNotExist):
			err = nil
		case err == nil && bytes.Equal(there, script) && runnable(path):
			continue
		}
		if err == nil {
			err = replaceFile(path, script, 0o755)
		}
		if err != nil {
			return fmt.Errorf("cannot install the %s hook of %s: %w", hook, s.path, err)
		}
	}
	if standby, ok := s.standby(); ok {
		if err := standby.install(setup); err != nil {
			return err
		}
	}
	if s.idle {
		return nil
	}
	return s.linkNeighbours()
}

// setAside gives a hook a second name, under which ours runs it. It keeps its
// base name and its depth, since hooks often find their work by their own path.
func (s location) setAside(hook string) error {
	path, aside := s.file(hook), filepath.Join(s.dir+asideSuffix, hook)
	if err := os.MkdirAll(filepath.Dir(aside), 0o755); err != nil {
		return err
	}
	if exists(aside) { // whatever replaced our hook has replaced this one too
		if err := os.Rename(aside, fmt.Sprintf("%s.replaced-%d", aside, time.Now().UnixNano())); err != nil {
			return err
		}
	}
	if target, err := os.Readlink(path); err == nil {
		return os.Symlink(target, aside)
	}
	content, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	info, err := os.Stat(path)
	if err != nil {
		return err
	}
	return replaceFile(aside, content, info.Mode().Perm())
}

// linkNeighbours lets the hooks that were set aside find the files that lay next to them.
func (s location) linkNeighbours() error {
	aside := s.dir + asideSuffix
	if !exists(aside) {
		return nil
	}
	entries, err := os.ReadDir(s.dir)
	for _, entry := range entries {
		name := entry.Name()
		if name != preReceive && name != postReceive && name != prePush && filepath.Ext(name) != ".sample" && !exists(filepath.Join(aside, name)) {
			err = errors.Join(err, os.Symlink(s.neighbour(name), filepath.Join(aside, name)))
		}
	}
	return err
}

func (s location) neighbour(name string) string {
	return filepath.Join("..", filepath.Base(s.dir), name)
}

// uninstall removes our hooks and puts back those that were there before.
func (s location) uninstall() (changed bool, err error) {
	if standby, ok := s.standby(); ok {
		if _, err := standby.uninstall(); err != nil {
			return false, err
		}
	}
	aside := s.dir + asideSuffix
	for _, hook := range s.hooks {
		path := s.file(hook)
		_, _, err := readScript(path)
		switch {
		case errors.Is(err, fs.ErrNotExist), errors.Is(err, errForeign):
			continue
		case err != nil:
		case s.dropIn:
			if err = os.Remove(path); s.idle {
				_ = os.Remove(filepath.Dir(path)) // stays if it holds another hook
			}
		case exists(filepath.Join(aside, hook)):
			err = os.Rename(filepath.Join(aside, hook), path)
		default:
			err = os.Remove(path)
		}
		if err != nil {
			return changed, fmt.Errorf("cannot remove the %s hook of %s: %w", hook, s.path, err)
		}
		changed = true
	}
	if s.dropIn {
		return changed, nil
	}
	entries, _ := os.ReadDir(aside)
	for _, entry := range entries {
		if target, _ := os.Readlink(filepath.Join(aside, entry.Name())); target == s.neighbour(entry.Name()) {
			_ = os.Remove(filepath.Join(aside, entry.Name()))
		}
	}
	_ = os.Remove(aside) // stays if it still holds a hook
	return changed, nil
}

func runnable(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode().IsRegular() && info.Mode()&0o100 != 0
}

// isGitDir reports whether a folder is a repository, as git itself tells.
func isGitDir(dir string) bool {
	return exists(filepath.Join(dir, "HEAD")) && exists(filepath.Join(dir, "objects")) && exists(filepath.Join(dir, "refs"))
}

// findRepos returns the git directories at or below a folder. It follows links,
// since a repository that a forge reaches through one takes pushes too.
func findRepos(dir string) ([]string, error) {
	var found []string
	seen := map[string]bool{}
	var walk func(dir string) error
	walk = func(dir string) error {
		if seen[dir] {
			return nil
		}
		seen[dir] = true
		for _, gitDir := range []string{dir, filepath.Join(dir, ".git")} {
			if isGitDir(gitDir) {
				found = append(found, gitDir)
				return nil
			}
		}
		entries, err := os.ReadDir(dir)
		if errors.Is(err, fs.ErrNotExist) {
			return nil // deleted meanwhile
		}
		for _, entry := range entries {
			if below, ok := subfolder(dir, entry); ok {
				err = errors.Join(err, walk(below))
			}
		}
		return err
	}
	err := walk(dir)
	return found, err
}

func subfolder(dir string, entry fs.DirEntry) (string, bool) {
	path := filepath.Join(dir, entry.Name())
	if entry.Type()&fs.ModeSymlink == 0 {
		return path, entry.IsDir() && entry.Name() != "lost+found"
	}
	path, err := filepath.EvalSymlinks(path)
	if err != nil || within(dir, path) { // a link upwards leads out of the forge
		return "", false
	}
	info, err := os.Stat(path)
	return path, err == nil && info.IsDir()
}

// within reports whether path is dir or lies below it.
func within(path, dir string) bool {
	relative, err := filepath.Rel(dir, path)
	return err == nil && filepath.IsLocal(relative)
}
