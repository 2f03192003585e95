package lineage

import (
	"context"
	"io/fs"
	"slices"

	"example.com/git-escrow/internal/facts"
)

// findWrites records the files that this run changed. They are for the person
// who reads the chain, and decide nothing, so an unreadable folder is passed over.
func (t *Tracker) findWrites(ctx context.Context) {
	if t.changes == "" || !t.labelled(facts.LabelSecret) {
		return
	}
	var written []string
	_ = walk(ctx, OnDisk(t.changes), "", nil, func(name string, entry fs.DirEntry) {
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
