package facts

import (
	"slices"

	"example.com/git-escrow/internal/text"
)

// Abridged returns the input without the changes that a diff shows just as well.
func (in Input) Abridged(findings []Finding) Input {
	named, inNet := map[text.Raw]bool{}, map[text.Raw]bool{}
	for _, f := range findings {
		named[f.Path] = true
	}
	for _, c := range in.Changes {
		inNet[c.Path] = inNet[c.Path] || c.Net
	}
	in.Changes = slices.DeleteFunc(slices.Clone(in.Changes), func(c Change) bool {
		return inNet[c.Path] && !named[c.Path] && c.CI == nil && c.Manifest == nil && len(c.Secrets) == 0
	})
	return in
}

// ShownBy reports whether a person who has seen a push has seen all of these file changes.
func (in *Input) ShownBy(push *Input) bool {
	type content struct {
		path       text.Raw
		mode, blob string
	}
	shown, files := map[content]bool{}, map[text.Raw]bool{}
	for _, c := range push.Changes {
		shown[content{c.Path, c.NewMode, c.NewBlob}] = true
	}
	for _, c := range in.Changes {
		if !shown[content{c.Path, c.NewMode, c.NewBlob}] {
			return false
		} else if c.Local != nil && c.Local.Place == "files" {
			files[c.Path] = true
		}
	}
	f := in.Files
	return f != nil && push.Update != nil && f.Count <= len(files) &&
		len(f.Losses)+len(f.Destroyed)+len(f.Beside)+len(f.Settings)+len(f.Repositories) == 0 &&
		!slices.ContainsFunc(f.Refs, func(ref LocalRef) bool { return ref.New != push.Update.New })
}
