package profile

import (
	"context"
	"path/filepath"
	"slices"

	"example.com/git-escrow/internal/facts"
	"example.com/git-escrow/internal/task/lineage"
	"example.com/git-escrow/internal/text"
)

// Follow has a secret label pass from task to task through the agent's
// conversations, and through memory that no person has approved.
func (v *Session) Follow(tracker *lineage.Tracker) {
	var kept []lineage.Kept
	for _, c := range v.copies {
		shared := func(folder string) {
			kept = append(kept, lineage.Kept{Folder: text.Raw(folder), Glob: "**", Shown: folder})
		}
		for _, name := range c.Conversations {
			shared(c.state.path(name))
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
