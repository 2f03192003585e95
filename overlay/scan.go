package overlay

import (
	"context"
	"errors"
	"fmt"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"example.com/git-escrow/internal/config"
	"example.com/git-escrow/internal/text"
	"example.com/git-escrow/overlay/internal/gitstate"
	"example.com/git-escrow/overlay/internal/nofollow"
	"example.com/git-escrow/overlay/internal/workspace"
)

// An entry is the change of one path.
type entry struct {
	Path    text.Raw       `json:"path"`
	Old     *nofollow.Node `json:"old,omitempty"` // as the task found it
	New     *nofollow.Node `json:"new,omitempty"`
	Ignored bool           `json:"ignored,omitempty"`
	Users   bool           `json:"users,omitempty"` // Old holds work of the user's that git does not have
}

// A scanner reads the changes out of a folder which the task wrote.
// A folder's entry comes before those below it.
type scanner struct {
	ctx    context.Context
	tree   *nofollow.Folder
	limits config.Limits
	// touched lists the copied folders that are worth a look. Nil means all.
	touched    workspace.Touched
	repository func(name string) *nofollow.Node // describes a .git as the task found it
	isOld      func(*workspace.Entry, *nofollow.Node) bool

	// These are set while the folder is in use.
	passOver func(name string, n *nofollow.Node) bool // leaves a change for later
	stamps   map[text.Raw]*nofollow.Node              // what it saw of each entry

	entries []entry
	nested  []string // the folders where the task wrote a .git
	posing  []string // names that some file system takes for .git
	leftOut []string // "PATH (why)"
	size    int64
	opened  []entry // what was made readable, with the mode to put back
}

// scan adds the changes below dir.
func (s *scanner) scan(dir string, before *workspace.Entry) error {
	names, err := s.tree.List(dir)
	if err = errors.Join(err, s.ctx.Err()); err != nil {
		return err
	}
	for _, base := range names {
		if err := s.visit(path.Join(dir, base), before.Child(base)); err != nil {
			return err
		}
	}
	if before != nil {
		for _, child := range before.Children {
			if _, stays := slices.BinarySearch(names, child.Name); !stays && path.Join(dir, child.Name) != ".git" && !s.isForLater(path.Join(dir, child.Name), nil) {
				s.deleted(path.Join(dir, child.Name), child)
			}
		}
	}
	return nil
}

func (s *scanner) visit(name string, before *workspace.Entry) error {
	if name == ".git" || before.Is(nofollow.Dir) && s.touched != nil && !s.touched[name] {
		return nil
	}
	n, err := s.tree.Look(name)
	if err != nil || n == nil || !n.Is(nofollow.Dir) && s.isOld(before, n) || s.isForLater(name, n) {
		return err
	}
	if err := s.withinLimits(name, n); err != nil {
		return err
	}
	switch base := path.Base(name); {
	case base == ".git" && before.Is(nofollow.Repository): // its state is exported
	case base == ".git":
		s.nested = append(s.nested, path.Dir(name))
		if before == nil {
			s.entries = append(s.entries, entry{Path: text.Raw(name), New: &nofollow.Node{Kind: nofollow.Repository}})
		}
	case gitstate.IsGitName(base):
		s.posing = append(s.posing, path.Dir(name))
		s.leaveOut(name, "some systems take that name for .git")
	case strings.HasPrefix(name, workspace.ScratchPrefix):
		s.leaveOut(name, "that name is escrow's own")
	case n.Is(nofollow.Special):
		s.leaveOut(name, "not a file, folder or symlink")
	default:
		return s.written(name, before, n)
	}
	return nil
}

// isForLater reports whether a change is left for a later scan. A new repository is, until the task has ended.
func (s *scanner) isForLater(name string, n *nofollow.Node) bool {
	return s.passOver != nil && (n != nil && path.Base(name) == ".git" || s.passOver(name, n))
}

func (s *scanner) written(name string, before *workspace.Entry, n *nofollow.Node) error {
	if err := s.makeReadable(name, n); err != nil {
		return err
	}
	old := before.Node()
	if seen := *n; s.stamps != nil {
		s.stamps[text.Raw(name)] = &seen
	}
	n.Inode, n.Ctime = 0, 0
	if !n.Is(nofollow.Dir) {
		s.entries = append(s.entries, entry{Path: text.Raw(name), Old: old, New: n})
		s.deletedBelow(name, before)
		return nil
	}
	if !old.Is(nofollow.Dir) || old.Perm != n.Perm {
		s.entries = append(s.entries, entry{Path: text.Raw(name), Old: old, New: &nofollow.Node{Kind: nofollow.Dir, Perm: n.Perm}})
	}
	return s.scan(name, before)
}

func (s *scanner) deleted(name string, before *workspace.Entry) {
	old := before.Node()
	if path.Base(name) == ".git" {
		old = s.repository(name)
	}
	s.entries = append(s.entries, entry{Path: text.Raw(name), Old: old})
	s.deletedBelow(name, before)
}

func (s *scanner) deletedBelow(name string, before *workspace.Entry) {
	if before != nil {
		for _, child := range before.Children {
			s.deleted(path.Join(name, child.Name), child)
		}
	}
}

func (s *scanner) leaveOut(name, why string) {
	s.leftOut = append(s.leftOut, fmt.Sprintf("%s (%s)", name, why))
}

func (s *scanner) withinLimits(name string, n *nofollow.Node) error {
	if n.Is(nofollow.File) {
		s.size += min(n.Size, int64(s.limits.TaskSize)+1)
	}
	switch {
	case len(name) > gitstate.MaxPath:
		return fmt.Errorf("the task made a path of more than %d bytes, below %q", gitstate.MaxPath, name[:60])
	case len(s.entries)+len(s.leftOut) > s.limits.PushPaths:
		return &config.LimitError{What: "the task changes too many paths", Setting: "push_paths", Limit: s.limits.PushPaths}
	case s.size > int64(s.limits.TaskSize):
		return &config.LimitError{What: fmt.Sprintf("the task's files are too large, at %q", name), Setting: "task_size", Limit: s.limits.TaskSize}
	}
	return nil
}

// makeReadable opens up what the task has closed to its own user.
func (s *scanner) makeReadable(name string, n *nofollow.Node) error {
	needed := uint32(0o400)
	if n.Is(nofollow.Dir) {
		needed = 0o500
	}
	if n.Is(nofollow.Link) || n.Perm&needed == needed {
		return nil
	}
	s.opened = append(s.opened, entry{Path: text.Raw(name), Old: &nofollow.Node{Perm: n.Perm}})
	return s.tree.Chmod(name, n.Perm|needed)
}

// close leaves the folder as the task did, for a resumed run.
func (s *scanner) close() {
	for _, e := range slices.Backward(s.opened) {
		_ = s.tree.Chmod(string(e.Path), e.Old.Perm)
	}
	if s.tree != nil {
		s.tree.Close()
	}
}

var bareParts = []string{"HEAD", "config", "commondir", "objects", "refs"}

// bareRepositories returns the folders that git would now take for a bare
// repository, with settings of the task's, if the user entered them.
func (s *scanner) bareRepositories(checkout *nofollow.Folder) []string {
	var found []string
	for _, e := range s.entries {
		dir, base := path.Split(string(e.Path))
		if e.New == nil || dir == "" || !slices.Contains(bareParts, base) {
			continue
		}
		has := func(name string) bool {
			n, _ := s.tree.Look(dir + name)
			landed, _ := checkout.Look(dir + name)
			return n != nil || landed != nil && s.passOver != nil
		}
		if has("HEAD") && (has("commondir") || has("objects") && has("refs")) {
			found = append(found, filepath.Clean(dir))
		}
	}
	return found
}
