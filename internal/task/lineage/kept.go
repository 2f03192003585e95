package lineage

import (
	"context"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
	"golang.org/x/sys/unix"

	"example.com/git-escrow/internal/facts"
	"example.com/git-escrow/internal/text"
)

// Kept names files outside the checkout that a task writes unjudged, and that
// later tasks can read: an agent's conversations.
type Kept struct {
	Folder text.Raw `json:"folder"`
	Glob   string   `json:"glob"`
	// Shown is the folder that the task has for it: the same, or one with copies.
	Shown string `json:"-"`
}

// Keep has these files carry the secret label as those of the checkout do. Call it before Inherit.
func (t *Tracker) Keep(kept []Kept) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.kept = kept
}

// Remember gives the task the secret label, for being shown memory to which a task with that label has added.
func (t *Tracker) Remember(task string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.record(facts.EventInherit, describe("its agent's memory", Mark{Task: task}), facts.LabelSecret)
}

// keptLeftover returns a marked file as the task is shown it, if it is one of the kept.
func (t *Tracker) keptLeftover(m Mark) (leftover, bool) {
	for _, k := range t.kept {
		if name, inside := strings.CutPrefix(string(m.Name), string(k.Folder)+"/"); inside && doublestar.MatchUnvalidated(k.Glob, name) {
			return leftover{path: filepath.Join(k.Shown, name), source: describe("a conversation", m), shown: k.Shown}, true
		}
	}
	return leftover{}, false
}

// alsoKeeps adds to the places where a followed task may leave files.
func (f *followed) alsoKeeps(kept []Kept) {
	for _, k := range kept {
		if k.Shown = ""; !slices.Contains(f.Kept, k) {
			f.Kept = append(f.Kept, k)
		}
	}
}

// markKept marks the kept files that changed while a task ran.
func (u *update) markKept(ctx context.Context, task string, kept []Kept, during period) error {
	for _, k := range kept {
		err := doublestar.GlobWalk(os.DirFS(string(k.Folder)), k.Glob, func(name string, _ fs.DirEntry) error {
			if name = filepath.Join(string(k.Folder), name); arrived(name, string(k.Folder), during) {
				u.files[name] = Mark{Name: text.Raw(name), Task: task, At: during.From}
			}
			return ctx.Err()
		}, doublestar.WithFilesOnly(), doublestar.WithNoFollow(), doublestar.WithFailOnIOErrors())
		if os.IsPermission(err) {
			u.markEverything(task, during)
		} else if err != nil {
			return err
		}
	}
	u.files = u.withinLimit(u.files, task, during)
	return nil
}

// arrived reports whether a file changed in a period, or came then with a folder
// below top. A folder that is moved has its inode changed later than its entries.
func arrived(file, top string, during period) bool {
	for name := file; len(name) > len(top); name = filepath.Dir(name) {
		var stat unix.Stat_t
		if unix.Lstat(name, &stat) == nil && during.contains(changed(&stat)) && (name == file || stat.Mtim != stat.Ctim) {
			return true
		}
	}
	return false
}
