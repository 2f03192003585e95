package lineage

import (
	"context"
	"io/fs"
	"slices"

	"example.com/git-escrow/internal/facts"
)

// WritesIn names a folder that holds only what the task changed, such as an
// overlay's upper layer. Without one, Sync looks through the whole checkout.
func (t *Tracker) WritesIn(dir string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.changes = dir
}

// findWrites records the files that this run changed. They are for the person
// who reads the chain, and decide nothing, so an unreadable folder is passed over.
func (t *Tracker) findWrites(ctx context.Context) {
	if t.changes == "" || !t.labelled(facts.LabelSecret) {
		return
	}
	var written []string
	_ = walk(ctx, t.changes, "", nil, func(name string, entry fs.DirEntry) {
		if info, err := entry.Info(); err == nil && info.Mode().IsRegular() && info.ModTime().After(t.started) {
			written = append(written, name)
		}
	})
	slices.Sort(written)
	for _, name := range written {
		if t.known.Redact(name) == name {
			t.record(facts.EventWrite, name, "")
		}
	}
}
