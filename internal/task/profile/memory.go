package profile

import (
	"bytes"
	"context"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"example.com/git-escrow/internal/facts"
	"example.com/git-escrow/internal/ledger"
	"example.com/git-escrow/internal/task/lineage"
	"example.com/git-escrow/internal/text"
)

// What a project's tasks have added to memory waits as one action, which each
// task that adds more replaces. Later tasks see memory as if it were approved.

func (c *folderCopy) memoryTops() []string {
	return slices.DeleteFunc(append([]string{c.Instructions, c.Override}, c.Memory...), func(name string) bool { return name == "" })
}

func (c *folderCopy) isMemory(name string) bool {
	return slices.ContainsFunc(c.memoryTops(), func(top string) bool { return name == top || strings.HasPrefix(name, top+"/") })
}

func (c *folderCopy) memoryNames(folder fs.FS, followLinks bool) []string {
	return c.filesUnder(folder, followLinks, c.memoryTops())
}

// hostMemory reads the memory as the agent has it outside.
func (c *folderCopy) hostMemory() map[string]file {
	files := map[string]file{}
	for _, name := range c.memoryNames(os.DirFS(c.state.Folder), true) {
		if f, err := c.state.setting(name); err == nil && f.Mode != 0 {
			files[name] = f
		}
	}
	return files
}

func (c *folderCopy) memoryReplaceKey() string {
	return fmt.Sprintf("memory %q %q", c.state.Folder, c.task.Main)
}

// heldMemory returns the changes to a folder's memory that wait, and their record. Both may be nil.
func (d *Door) heldMemory(ctx context.Context, c *folderCopy) (*Changes, *ledger.Record, error) {
	if len(c.memoryTops()) == 0 {
		return nil, nil, nil
	}
	records, err := d.boundary.Ledger().Records(ctx, ledger.Filter{Door: DoorName, ReplaceKey: c.memoryReplaceKey(), Newest: true, Limit: 1})
	if err != nil || len(records) == 0 || records[0].State != ledger.Held && records[0].State != ledger.Stale {
		return nil, nil, err
	}
	changes, _, err := d.staged(ctx, records[0])
	if err != nil && records[0].State == ledger.Stale { // gc has taken its stage
		return nil, nil, nil
	}
	return changes, records[0], err
}

// proposeMemory proposes all that waits, with what the task has changed of it.
// It joins no group: no push should wait for a note.
func (d *Door) proposeMemory(ctx context.Context, actor facts.Actor, task string, c *folderCopy, now map[string]file) (*ledger.Record, error) {
	own := &Changes{}
	for name, f := range now {
		if c.isMemory(name) && !f.equal(c.memory[name]) {
			own.Edits = append(own.Edits, edit{Name: name, Old: c.memory[name], New: f})
		}
	}
	held, waiting, err := d.heldMemory(ctx, c)
	if err != nil || len(own.Edits) == 0 && (waiting == nil || waiting.State == ledger.Held) {
		return nil, err
	}
	host := c.hostMemory()
	if changes := c.changes(host, withEdits(withEdits(masks(host), held), own)); len(changes.Edits) > 0 {
		if changes.LabelledBy, err = d.labelledBy(ctx, held, task); err != nil {
			return nil, err
		}
		return d.propose(ctx, actor, task, "", c.memoryReplaceKey(), changes)
	} else if waiting != nil && waiting.State == ledger.Held {
		return nil, d.boundary.Discard(ctx, waiting.ID, actor.Name, "a later task took the changes back")
	}
	return nil, nil
}

// withEdits returns the files with the changes, which may be nil.
func withEdits(files map[string]file, changes *Changes) map[string]file {
	if changes == nil {
		return files
	}
	files = maps.Clone(files)
	for _, e := range changes.Edits {
		files[e.Name] = e.onto(files[e.Name])
	}
	return files
}

// onto makes an edit of a file that may have changed since. Notes stand one a
// line, so it then drops the lines that the edit dropped, and adds the new ones.
func (e edit) onto(now file) file {
	if now.equal(e.Old) || now.equal(e.New) {
		return e.New
	}
	lines := func(f file) [][]byte { return bytes.Split(bytes.TrimSuffix(f.Content, []byte("\n")), []byte("\n")) }
	set := func(f file) map[string]bool {
		has := map[string]bool{}
		for _, line := range lines(f) {
			has[string(line)] = true
		}
		return has
	}
	old, edited, current := set(e.Old), set(e.New), set(now)
	merged := slices.Concat(
		slices.DeleteFunc(lines(now), func(line []byte) bool { return len(line) > 0 && old[string(line)] && !edited[string(line)] }),
		slices.DeleteFunc(lines(e.New), func(line []byte) bool { return old[string(line)] || current[string(line)] }))
	content := bytes.Join(merged, []byte("\n"))
	if len(bytes.TrimSpace(content)) == 0 {
		return file{}
	}
	return file{Content: append(content, '\n'), Mode: max(now.Mode, e.New.Mode)}
}

// Follow has a secret label pass from task to task through the agent's
// conversations, and through memory that no person has approved.
func (v *Session) Follow(tracker *lineage.Tracker) {
	var kept []lineage.Kept
	for _, c := range v.copies {
		shared := func(folder string) {
			kept = append(kept, lineage.Kept{Folder: text.Raw(folder), Glob: "**", Shown: folder})
		}
		for _, name := range c.Conversations {
			if c.task.Workspace == "" { // otherwise they are copied, and among the logs
				shared(c.state.path(name))
			}
		}
		for _, name := range c.Private {
			shared(filepath.Join(c.kept, name))
		}
		for _, log := range c.Logs {
			if log.Whole {
				kept = append(kept, lineage.Kept{Folder: text.Raw(c.state.Folder), Glob: log.Files, Shown: c.root.Name()})
			}
		}
		if c.labelledBy != "" {
			tracker.Remember(c.labelledBy)
		}
	}
	tracker.Keep(kept)
}

// labelledBy returns the first task with the secret label that has a part in
// some memory, once a task has added to what waits, which may be nil.
func (d *Door) labelledBy(ctx context.Context, held *Changes, task string) (string, error) {
	if held != nil && held.LabelledBy != "" {
		return held.LabelledBy, nil
	}
	record, err := d.boundary.Ledger().Task(ctx, task)
	if err != nil || !slices.Contains(record.Labels, facts.LabelSecret) {
		return "", err
	}
	return task, nil
}
