package change

import (
	"io"
	"path"
	"slices"
	"strings"

	"example.com/git-escrow/internal/facts"
	"example.com/git-escrow/internal/facts/secrets"
	"example.com/git-escrow/internal/git"
	"example.com/git-escrow/internal/text"
)

const (
	// sniffed is how much of a file git looks at to call it binary.
	sniffed = 8000
	// maxLink is the longest target that a file system takes.
	maxLink = 4096
	// batch is how many paths have their blobs fetched together.
	batch = 16
)

// A reading is what one blob holds that its earlier versions do not.
type reading struct {
	size              int64
	binary, unscanned bool
	link, lfs         string
	hidden            []facts.Hidden
	matches           []secrets.Match // may still include what was there before
}

// An edit is a path's new blob with the versions that it comes from.
type edit struct {
	path    string
	after   git.Entry
	earlier []string
}

// key covers all that a reading depends on. Some formats go by the file's name.
func (e edit) key() string {
	return e.after.Mode + e.after.ID + strings.Join(e.earlier, "") + "/" + path.Base(e.path)
}

// describeAll returns the facts of each difference, and the secrets that it adds.
func (r *reader) describeAll(differences []git.Difference) ([]facts.Change, [][]secrets.Match, error) {
	readings, err := r.readAll(edits(differences))
	if err != nil {
		return nil, nil, err
	}
	old, err := r.alreadyThere(differences, readings)
	if err != nil {
		return nil, nil, err
	}
	changes, added := make([]facts.Change, len(differences)), make([][]secrets.Match, len(differences))
	for i, d := range differences {
		c, found := basicFacts(d), readings[i]
		c.Size, c.Binary, c.Unscanned, c.Link, c.LFS = found.size, found.binary, found.unscanned, text.Raw(found.link), found.lfs
		c.Hidden = append(c.Hidden, found.hidden...)
		for _, m := range found.matches {
			if !old[m.Value] {
				added[i], c.Secrets = append(added[i], m), append(c.Secrets, m.Fact("content"))
			}
		}
		changes[i] = c
	}
	return changes, added, nil
}

// edits pairs each new blob with its earlier versions. For a file that moves
// to another folder, that is the one that was deleted.
func edits(differences []git.Difference) []edit {
	deleted := map[string]string{}
	for _, d := range differences {
		if d.After.Mode == "" && hasContent(d.Before) {
			deleted[path.Base(d.Path)] = d.Before.ID
		}
	}
	list := make([]edit, len(differences))
	for i, d := range differences {
		list[i] = edit{path: d.Path, after: d.After, earlier: earlierBlobs(d)}
		if moved, ok := deleted[path.Base(d.Path)]; ok && len(list[i].earlier) == 0 {
			list[i].earlier = []string{moved}
		}
	}
	return list
}

func earlierBlobs(d git.Difference) (ids []string) {
	for _, e := range append([]git.Entry{d.Before}, d.Others...) {
		if hasContent(e) && !slices.Contains(ids, e.ID) {
			ids = append(ids, e.ID)
		}
	}
	return ids
}

func (r *reader) readAll(all []edit) ([]*reading, error) {
	readings, nothing := make([]*reading, 0, len(all)), &reading{}
	for some := range slices.Chunk(all, batch) {
		var needed []string
		for _, e := range some {
			if hasContent(e.after) && r.readings[e.key()] == nil {
				needed = append(append(needed, e.after.ID), e.earlier[:min(1, len(e.earlier))]...)
			}
		}
		if err := r.fetch(needed, maxCachedBlobs); err != nil {
			return nil, err
		}
		for _, e := range some {
			if !hasContent(e.after) {
				readings = append(readings, nothing)
				continue
			}
			key := e.key()
			if r.readings[key] == nil {
				found, err := r.readEdit(e)
				if err != nil {
					return nil, err
				}
				r.readings[key] = found
			}
			readings = append(readings, r.readings[key])
		}
	}
	return readings, nil
}

func (r *reader) readEdit(e edit) (*reading, error) {
	b, err := r.blob(e.after.ID)
	if err != nil {
		return nil, err
	}
	found := &reading{size: b.size, unscanned: b.size > int64(r.Limits.ScanSize)}
	head, err := r.head(b)
	if err != nil {
		return nil, err
	}
	found.binary = text.IsBinary(head)
	if e.after.Mode != git.ModeSymlink {
		found.lfs = lfsPointer(b.content)
	} else if b.size <= maxLink {
		found.link = string(head)
	}
	if found.unscanned {
		return found, nil
	}
	found.unscanned = e.after.Mode == git.ModeSymlink && b.size > maxLink
	if slices.Contains(e.earlier, b.id) {
		return found, nil
	}
	var before blob
	if len(e.earlier) > 0 {
		if before, err = r.blob(e.earlier[0]); err != nil {
			return nil, err
		}
	}
	var kept secrets.Collector
	if err := r.scan(before.content, b, secrets.Scanner{Known: r.Known, Path: e.path}, kept.Add); err != nil {
		return nil, err
	}
	found.matches, found.unscanned = kept.Matches, found.unscanned || kept.Full
	found.hidden, err = r.hidden(before.content, b, e.earlier)
	return found, err
}

func (r *reader) head(b blob) (head []byte, err error) {
	if b.content != nil {
		return b.content[:min(len(b.content), sniffed)], nil
	}
	return r.objects.Head(b.id, sniffed)
}

// scan finds the secrets in a blob. It may pass over lines that before has too.
func (r *reader) scan(before []byte, b blob, scanner secrets.Scanner, found func(secrets.Match)) error {
	if b.content != nil {
		scanner.Added(before, b.content, found)
		return nil
	}
	return r.open(b, func(content io.Reader) error { return scanner.Stream(content, found) })
}

// alreadyThere says which of the values found were in the earlier version of
// any changed file. So a secret that stays, or moves, is not added.
func (r *reader) alreadyThere(differences []git.Difference, readings []*reading) (map[string]bool, error) {
	old, rules := map[string]bool{}, map[string]bool{}
	var likely, others []git.Difference
	for i, found := range readings {
		for _, m := range found.matches {
			old[m.Value], rules[m.Rule] = false, true
		}
		if len(found.matches) > 0 {
			likely = append(likely, differences[i])
		} else {
			others = append(others, differences[i])
		}
	}
	open := len(old)
	note := func(m secrets.Match) {
		if seen, wanted := old[m.Value]; wanted && !seen {
			old[m.Value] = true
			open--
		}
	}
	for _, d := range append(likely, others...) {
		if open == 0 {
			break
		}
		for _, id := range earlierBlobs(d) {
			b, err := r.blob(id)
			if err == nil && b.size <= int64(r.Limits.ScanSize) {
				err = r.scan(nil, b, secrets.Scanner{Known: r.Known, Path: d.Path, Only: rules}, note)
			}
			if err != nil {
				return nil, err
			}
		}
	}
	return old, nil
}
