package change

import (
	"slices"

	"example.com/git-escrow/internal/facts"
	"example.com/git-escrow/internal/facts/guarded"
	"example.com/git-escrow/internal/facts/secrets"
	"example.com/git-escrow/internal/git"
	"example.com/git-escrow/internal/text"
)

// A draft is the facts of a comparison before their secrets are masked. Any
// reader can make one, but masking depends on the commits before it.
type draft struct {
	differences, files []git.Difference
	changes            []facts.Change    // one for each of files
	added              [][]secrets.Match // likewise
}

// draft reads each path at which two trees differ.
func (r *reader) draft(trees git.Comparison) (*draft, error) {
	differences, err := r.comparer.Compare(trees)
	if err != nil {
		return nil, err
	}
	// An empty folder is in no checkout. Only its name can carry anything.
	files := slices.DeleteFunc(slices.Clone(differences), isFolder)
	changes, found, err := r.describeAll(files)
	if err != nil {
		return nil, err
	}
	before, after := r.objects.TreeByID(trees.Before), r.objects.TreeByID(trees.After)
	if err := r.ci.Annotate(before, after, changes); err != nil {
		return nil, err
	} else if err := r.manifests.Annotate(before, after, changes); err != nil {
		return nil, err
	}
	return &draft{differences, files, changes, found}, nil
}

// finish returns a draft's facts, with their secrets masked.
func (r *reader) finish(read *draft) []facts.Change {
	changes := read.changes
	for i, d := range read.files {
		r.mask(&changes[i], d, read.added[i])
	}
	for _, d := range read.differences {
		if isFolder(d) {
			folder := basicFacts(d)
			if r.mask(&folder, d, nil); len(folder.Secrets) > 0 {
				changes = append(changes, folder)
			}
		}
	}
	return changes
}

// loneBlob returns the facts of a blob that a ref names, as one added file.
func (r *reader) loneBlob(id string) ([]facts.Change, error) {
	changes, _, err := r.describeAll([]git.Difference{{Path: "(blob)", After: git.Entry{Mode: git.ModeFile, ID: id}}})
	if err != nil {
		return nil, err
	}
	changes[0].Net = true
	return changes, nil
}

func isFolder(d git.Difference) bool { return d.After.Mode == git.ModeTree }

func hasContent(e git.Entry) bool {
	return e.Mode == git.ModeFile || e.Mode == git.ModeExecutable || e.Mode == git.ModeSymlink
}

func status(d git.Difference) string {
	switch {
	case d.Before.Mode == "":
		return "added"
	case d.After.Mode == "":
		return "deleted"
	}
	return "modified"
}

// basicFacts gives the facts that need no content.
func basicFacts(d git.Difference) facts.Change {
	if d.Twin == "" && d.After.Mode != "" && guarded.HasShortName(d.Path) {
		d.Twin = guarded.Fold(d.Path) // a checkout can have it, though the tree does not
	}
	return facts.Change{
		Path: text.Raw(d.Path), Folded: guarded.Fold(d.Path), Status: status(d), Collides: text.Raw(d.Twin),
		OldMode: d.Before.Mode, NewMode: d.After.Mode, OldBlob: d.Before.ID, NewBlob: d.After.ID,
		Secrets: []facts.Secret{}, Hidden: []facts.Hidden{},
	}
}
