package overlay

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"example.com/git-escrow/internal/config"
	"example.com/git-escrow/internal/facts/change"
	"example.com/git-escrow/internal/text"
)

// maxPath leaves room for the checkout's own path within the system's limit.
const maxPath = 3000

// An entry is the change of one path.
type entry struct {
	Path    text.Raw `json:"path"`
	Old     *node    `json:"old,omitempty"` // as the task found it
	New     *node    `json:"new,omitempty"`
	Ignored bool     `json:"ignored,omitempty"`
}

// A scanner reads the changes out of an upper layer, which the task wrote and
// nothing writes any more. A folder's entry comes before those below it.
type scanner struct {
	ctx    context.Context
	upper  *folder
	limits config.Limits

	entries []entry
	nested  []string // the folders where the task wrote a .git
	posing  []string // names that some file system takes for .git
	leftOut []string // "PATH (why)"
	size    int64
	opened  []entry // what was made readable, with the mode to put back
}

func isOpaque(upper *folder, dir string) bool {
	fd, err := upper.enter(dir)
	if err != nil {
		return false
	}
	value := make([]byte, 1)
	n, err := unix.Fgetxattr(fd, "user.overlay.opaque", value)
	return err == nil && n == 1 && value[0] == 'y'
}

// isGitName reports whether some file system would take a name for .git.
func isGitName(name string) bool {
	if !strings.ContainsAny(name, "gG") {
		return false
	}
	folded, _, _ := strings.Cut(change.Fold(name), ":")
	return folded == ".git" || folded == "git~1"
}

// scan adds the changes below dir. If the folder is opaque, what it had before
// and does not show is deleted.
func (s *scanner) scan(dir string, before *snapshot, opaque bool) error {
	names, err := s.upper.list(dir)
	if err = errors.Join(err, s.ctx.Err()); err != nil {
		return err
	}
	for _, base := range names {
		if err := s.visit(path.Join(dir, base), before.child(base), opaque); err != nil {
			return err
		}
	}
	if opaque && before != nil {
		for _, base := range slices.Sorted(maps.Keys(before.Children)) {
			if _, shown := slices.BinarySearch(names, base); !shown {
				s.deleted(path.Join(dir, base), before.Children[base])
			}
		}
	}
	return nil
}

func (s *scanner) visit(name string, before *snapshot, opaque bool) error {
	if name == ".git" {
		return nil
	}
	n, err := s.upper.look(name)
	if err = errors.Join(err, s.withinLimits(name, n)); err != nil || n == nil {
		return err
	}
	switch base := path.Base(name); {
	case n.is(kindWhiteout):
		s.deleted(name, before)
	case base == ".git":
		s.nested = append(s.nested, path.Dir(name))
		if before == nil {
			s.entries = append(s.entries, entry{Path: text.Raw(name), New: &node{Kind: kindRepository}})
		}
	case isGitName(base):
		s.posing = append(s.posing, path.Dir(name))
		s.leaveOut(name, "some systems take that name for .git")
	case strings.HasPrefix(name, scratchPrefix):
		s.leaveOut(name, "that name is escrow's own")
	case n.is(kindSpecial):
		s.leaveOut(name, "not a file, folder or symlink")
	default:
		return s.written(name, before, n, opaque)
	}
	return nil
}

func (s *scanner) written(name string, before *snapshot, n *node, opaque bool) error {
	if err := s.makeReadable(name, n); err != nil {
		return err
	}
	old := before.node()
	n.Inode, n.Ctime = 0, 0
	if !n.is(kindFolder) {
		s.entries = append(s.entries, entry{Path: text.Raw(name), Old: old, New: n})
		s.deletedBelow(name, before)
		return nil
	}
	if !old.is(kindFolder) || old.Perm != n.Perm {
		s.entries = append(s.entries, entry{Path: text.Raw(name), Old: old, New: &node{Kind: kindFolder, Perm: n.Perm}})
	}
	return s.scan(name, before, opaque || isOpaque(s.upper, name))
}

func (s *scanner) deleted(name string, before *snapshot) {
	if before != nil {
		s.entries = append(s.entries, entry{Path: text.Raw(name), Old: before.node()})
		s.deletedBelow(name, before)
	}
}

func (s *scanner) deletedBelow(name string, before *snapshot) {
	if before == nil {
		return
	}
	for _, base := range slices.Sorted(maps.Keys(before.Children)) {
		s.deleted(path.Join(name, base), before.Children[base])
	}
}

func (s *scanner) leaveOut(name, why string) {
	s.leftOut = append(s.leftOut, fmt.Sprintf("%s (%s)", name, why))
}

func (s *scanner) withinLimits(name string, n *node) error {
	if n.is(kindFile) {
		s.size += min(n.Size, int64(s.limits.TaskSize)+1)
	}
	switch {
	case len(name) > maxPath:
		return fmt.Errorf("the task made a path of more than %d bytes, below %q", maxPath, name[:60])
	case len(s.entries)+len(s.leftOut) > s.limits.PushPaths:
		return &config.LimitError{What: "the task changes too many paths", Setting: "push_paths", Limit: s.limits.PushPaths}
	case s.size > int64(s.limits.TaskSize):
		return &config.LimitError{What: fmt.Sprintf("the task's files are too large, at %q", name), Setting: "task_size", Limit: s.limits.TaskSize}
	}
	return nil
}

// makeReadable opens up what the task has closed to its own user.
func (s *scanner) makeReadable(name string, n *node) error {
	needed := uint32(0o400)
	if n.is(kindFolder) {
		needed = 0o500
	}
	if n.is(kindLink) || n.Perm&needed == needed {
		return nil
	}
	s.opened = append(s.opened, entry{Path: text.Raw(name), Old: &node{Perm: n.Perm}})
	return s.upper.chmod(name, n.Perm|needed)
}

// close leaves the layer as the task did, for a resumed run.
func (s *scanner) close() {
	for _, e := range slices.Backward(s.opened) {
		_ = s.upper.chmod(string(e.Path), e.Old.Perm)
	}
	s.upper.close()
}

var bareParts = []string{"HEAD", "config", "commondir", "objects", "refs"}

// bareRepositories returns the folders that git would now take for a bare
// repository, with settings of the task's, if the user entered them.
func (s *scanner) bareRepositories(before *snapshot) []string {
	var found []string
	for _, e := range s.entries {
		dir, base := path.Split(string(e.Path))
		if e.New == nil || dir == "" || !slices.Contains(bareParts, base) {
			continue
		}
		has := func(name string) bool {
			n, _ := s.upper.look(dir + name)
			return !n.is(kindWhiteout) && (n != nil || before.find(dir+name) != nil)
		}
		if has("HEAD") && (has("commondir") || has("objects") && has("refs")) {
			found = append(found, filepath.Clean(dir))
		}
	}
	return found
}
