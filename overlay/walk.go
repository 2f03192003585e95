package overlay

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"example.com/git-escrow/internal/git"
)

// A walker takes snapshots of a folder of the user's.
type walker struct {
	ctx   context.Context
	since int64 // a file changed after this is marked; 0 for none
	tree  *folder

	nested  []string // the folders that have a .git
	ignores []string // the .gitignore files
	saved   int64
}

func (k *walker) checkout(c *git.Checkout, refs git.LocalState) (*baseline, error) {
	if err := c.CompleteState(k.ctx, refs); err != nil {
		return nil, err
	}
	root, err := k.open(c.Root)
	if err != nil {
		return nil, err
	}
	defer k.tree.close()
	b := &baseline{Version: baselineVersion, Tree: root, Repos: []startRepo{{Path: ".", Checkout: *c, State: refs}}}
	slices.Sort(k.nested)
	for _, dir := range k.nested {
		// What git does not take for a repository is a plain folder.
		if found, err := git.Find(k.ctx, filepath.Join(c.Root, dir)); err == nil && found.Root == filepath.Join(c.Root, dir) {
			if state, err := found.LocalState(k.ctx); err == nil {
				b.Repos = append(b.Repos, startRepo{Path: dir, Checkout: *found, State: state})
			}
		}
	}
	for i := range b.Repos {
		if err := k.noteContent(b, &b.Repos[i]); err != nil {
			return nil, err
		}
	}
	return b, k.ctx.Err()
}

// open takes the snapshot of a whole work tree. It leaves k.tree open.
func (k *walker) open(root string) (*snapshot, error) {
	var err error
	if k.tree, err = openFolder(root); err != nil {
		return nil, err
	}
	if taken := k.take("."); taken != nil {
		return taken, nil
	}
	k.tree.close()
	return nil, &os.PathError{Op: "read", Path: root, Err: os.ErrPermission}
}

// take returns the snapshot of a path, or nil. What cannot be read is left
// out, so that a change to it is a conflict.
func (k *walker) take(name string) *snapshot {
	n, err := lookInCheckout(k.tree, name)
	if n == nil || err != nil || k.ctx.Err() != nil {
		return nil
	}
	s := &snapshot{Node: *n}
	switch {
	case n.is(kindRepository):
		k.nested = append(k.nested, path.Dir(name))
	case n.is(kindFolder):
		names, _ := k.tree.list(name)
		s.Children = make(map[string]*snapshot, len(names))
		for _, base := range names {
			if name == "." && (base == ".git" || strings.HasPrefix(base, scratchPrefix)) {
				continue
			}
			if child := k.take(path.Join(name, base)); child != nil {
				s.Children[base] = child
			}
		}
	case k.since != 0 && n.Ctime > k.since && n.Ctime < time.Now().Add(time.Second).UnixNano():
		s.Node.Inode = 0
	case n.is(kindFile) && path.Base(name) == ".gitignore":
		k.ignores = append(k.ignores, name)
	}
	return s
}

// lookInCheckout is look, except that a .git is one thing, which changes
// whenever its refs do.
func lookInCheckout(tree *folder, name string) (*node, error) {
	n, err := tree.look(name)
	if n == nil || err != nil || path.Base(name) != ".git" {
		return n, err
	}
	hash := sha256.New()
	for _, part := range []string{"HEAD", "packed-refs", "refs", "reftable"} {
		inner, _ := tree.look(path.Join(name, part))
		_ = tree.describe(hash, path.Join(name, part), inner)
	}
	return &node{Kind: kindRepository, Sum: hex.EncodeToString(hash.Sum(nil))}, nil
}

// noteContent keeps a repository's ignore rules, and a way to each file's
// content as the base of a merge.
func (k *walker) noteContent(b *baseline, repo *startRepo) error {
	settings, err := repo.Checkout.Settings(k.ctx)
	if err != nil {
		return err
	}
	excludes := excludesFile(settings, repo.Checkout.Root)
	repo.Rules.Outer, _ = os.ReadFile(excludes)
	repo.Rules.Inside = map[string][]byte{}
	for _, name := range k.ignores {
		if size := b.Tree.find(name).Node.Size; b.repoOf(name) == repo && size <= maxMerged {
			repo.Rules.Inside[relative(path.Dir(name), repo.Path)], _ = k.tree.read(name, size)
		}
	}
	for key, value := range repo.State {
		if name, ok := strings.CutPrefix(key, git.KeyIndex); ok {
			if s := b.Tree.find(path.Join(repo.Path, name)); s != nil && s.Node.Inode != 0 {
				s.Blob = git.IndexEntries(value)[0].ID
			}
		}
	}
	unclean, err := repo.Checkout.Unclean(k.ctx, excludes)
	for _, name := range unclean {
		k.save(path.Join(repo.Path, name), b.Tree)
	}
	return err
}

func (k *walker) save(name string, root *snapshot) {
	s := root.find(name)
	if s == nil || s.Saved {
		return
	}
	if s.Blob = ""; !s.node().is(kindFile) || s.Node.Size > maxMerged || k.saved+s.Node.Size > maxSaved {
		return
	}
	content, err := k.tree.read(name, s.Node.Size)
	if after, _ := k.tree.look(name); err == nil && s.node().sameStamp(after) {
		s.Saved, s.Content = true, content
		k.saved += s.Node.Size
	}
}

// setting returns the value in force of a key, which is given in lower case.
func setting(settings []git.Setting, key string) string {
	for _, s := range slices.Backward(settings) {
		if s.Key == key {
			return s.Value
		}
	}
	return ""
}

// settingPath resolves a path that a setting holds, relative to dir.
func settingPath(value, dir string) string {
	if rest, ok := strings.CutPrefix(value, "~/"); ok {
		return filepath.Join(os.Getenv("HOME"), rest)
	}
	if filepath.IsAbs(value) {
		return filepath.Clean(value)
	}
	return filepath.Join(dir, value)
}

func excludesFile(settings []git.Setting, root string) string {
	if value := setting(settings, "core.excludesfile"); value != "" {
		return settingPath(value, root)
	}
	if dir := os.Getenv("XDG_CONFIG_HOME"); dir != "" {
		return filepath.Join(dir, "git", "ignore")
	}
	return settingPath("~/.config/git/ignore", root)
}

// gitFiles returns the paths in the work tree that the user's git runs or
// reads settings from: a hooks folder, a hook's symlink target, an include.
func gitFiles(c *git.Checkout, settings []git.Setting) []string {
	var named []string
	for _, s := range settings {
		switch {
		case s.Value == "":
		case s.Key == "core.hookspath", s.Key == "core.fsmonitor" && strings.Contains(s.Value, "/"):
			named = append(named, settingPath(s.Value, c.Root))
		case s.Key == "include.path", strings.HasPrefix(s.Key, "includeif.") && strings.HasSuffix(s.Key, ".path"):
			named = append(named, settingPath(s.Value, c.CommonDir))
		}
	}
	hooks := filepath.Join(c.CommonDir, "hooks")
	named = append(named, hooks)
	found, _ := os.ReadDir(hooks)
	for _, hook := range found {
		named = append(named, filepath.Join(hooks, hook.Name()))
	}
	var inside []string
	for _, name := range named {
		resolved, _ := filepath.EvalSymlinks(name)
		for _, name := range []string{name, resolved} {
			if strings.HasPrefix(name, c.Root+"/") && !under(name, c.CommonDir) {
				inside = append(inside, relative(name, c.Root))
			}
		}
	}
	slices.Sort(inside)
	return slices.Compact(inside)
}
