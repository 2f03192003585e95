package lineage

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"example.com/git-escrow/internal/facts"
	"example.com/git-escrow/internal/git"
)

// A leftover is a file in which an earlier task with the label may have left its secret.
type leftover struct {
	path   string // on the host
	source string // what the task's lineage calls it
	shown  string // for a kept file, the folder that the task has
	object bool   // it is git's, which never changes it
}

// Inherit finds what earlier tasks with the secret label have left in the
// repository, for Watch to follow. What this task leaves is marked in its turn.
func (t *Tracker) Inherit(ctx context.Context, files *Files, checkout *git.Checkout) error {
	left, err := LabelledIn(ctx, t.ledger, checkout)
	if err != nil {
		return err
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.repository = &repository{t.ledger, checkout}
	files.inherited = byName(slices.Concat(left.Files, left.Objects, left.Everything))
	for _, m := range left.Everything {
		t.record(facts.EventInherit, describe("the checkout", m), facts.LabelSecret)
	}
	for _, m := range left.Files {
		name, inside := strings.CutPrefix(string(m.Name), checkout.Root+"/")
		inGit := strings.HasPrefix(string(m.Name), checkout.CommonDir+"/") || strings.Contains(name, "/.git/")
		if kept, is := t.keptLeftover(m); is {
			files.leftovers = append(files.leftovers, kept)
		} else if inGit || inside && !files.exempt(name) {
			files.leftovers = append(files.leftovers, leftover{path: string(m.Name), source: describe(name, m), object: inGit})
		}
	}
	var ids []string
	for _, m := range left.Objects {
		ids = append(ids, string(m.Name))
	}
	holders, err := checkout.Repo().ObjectFiles(ids)
	if err != nil {
		return err
	}
	listed := map[string]bool{}
	for _, m := range left.Objects {
		for _, file := range holders[string(m.Name)] {
			if !listed[file.Path] {
				files.leftovers = append(files.leftovers, leftover{path: file.Path, source: describe("git objects", m), object: true})
			}
			listed[file.Path] = true
		}
	}
	return t.save(ctx)
}

func describe(what string, m Mark) string { return fmt.Sprintf("%s, left by task %.8s", what, m.Task) }

// watchLeftovers watches the leftovers where the task finds them. One whose reading cannot be seen counts as read.
func (t *Tracker) watchLeftovers(files *Files, view string) {
	folders := map[string]bool{}
	for _, l := range files.leftovers {
		top, place := l.shown, l.path
		if name, inside := strings.CutPrefix(l.path, files.checkout+"/"); inside && top == "" {
			top, place = view, filepath.Join(view, name)
		}
		if l.object {
			t.watchLeftover(place, l.source, opened)
			t.watchLeftover(l.path, l.source, opened) // the task has links to git's objects
			continue
		}
		t.watchLeftover(place, l.source, opened|linked|moved)
		// Marks go by name, so to move a file's folder must pass the label on too.
		for dir := filepath.Dir(place); len(dir) > len(top) && !folders[dir]; dir = filepath.Dir(dir) {
			folders[dir] = true
			t.watchLeftover(dir, l.source, moved)
		}
	}
}

func (t *Tracker) watchLeftover(place, source string, uses use) {
	info, err := os.Lstat(place)
	if errors.Is(err, fs.ErrNotExist) {
		return
	}
	watch := 0
	if err == nil {
		watch, err = t.files.events.addPath(place, uses)
	}
	if err != nil || uses&opened != 0 && !info.Mode().IsRegular() || t.memory.Watching {
		t.record(facts.EventInherit, source, facts.LabelSecret)
	} else {
		t.files.leftovers[watch] = source
	}
}

// A use is a set of things that can be done to a watched file.
type use int

const (
	opened use = 1 << iota
	linked     // or changed in another of its attributes
	moved
	alone // and no longer for any other
)

// Landed marks what a task with the secret label has left in the checkout, and
// reports whether there is any. Call it once the task has ended. If that is not
// done, or fails, the next task in the repository does it.
func (t *Tracker) Landed(ctx context.Context) (left bool, err error) {
	if !t.followed {
		return false, nil
	}
	now, err := LabelledIn(ctx, t.ledger, t.repository.Checkout)
	if err != nil {
		return false, err
	}
	for _, marks := range [][]Mark{now.Files, now.Objects, now.Everything} {
		for _, m := range marks {
			left = left || m.Task == t.task
		}
	}
	return left, nil
}
