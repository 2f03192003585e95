package overlay

import (
	"context"
	"maps"
	"slices"
	"strings"

	"example.com/git-escrow/internal/facts"
	"example.com/git-escrow/internal/git"
	"example.com/git-escrow/internal/text"
	"example.com/git-escrow/overlay/internal/gitstate"
)

// noteLosses adds the branches, tags and stashes whose work would be left in no
// ref of the checkout and no branch of a real remote.
func (b *stagedRepo) noteLosses(ctx context.Context, f *facts.Files) error {
	after := maps.Clone(b.now)
	for _, m := range b.moves {
		after[string(m.Key)] = string(m.New)
	}
	kept := slices.Concat(after.Tips(), b.realTips, b.realTags)
	slices.Sort(kept)
	for _, m := range b.moves {
		key := string(m.Key)
		for _, id := range tipsBefore(key, string(m.Old)) {
			if _, found := slices.BinarySearch(kept, id); found {
				continue
			}
			if covered, err := b.repo.Covered(ctx, id, kept); err != nil {
				return err
			} else if !covered {
				inUse := m.New != "" && (key == b.now[git.KeyHead] || key == after[git.KeyHead])
				f.Losses = append(f.Losses, facts.Loss{Path: text.Raw(gitstate.PlaceOf(string(b.Path), key)), CheckedOut: inUse})
				break
			}
		}
	}
	return nil
}

// tipsBefore returns the objects that a ref or the list of stashes names.
func tipsBefore(key, value string) (ids []string) {
	if key == git.KeyStashes {
		for _, stash := range git.StashList(value) {
			id, _, _ := strings.Cut(stash, " ")
			ids = append(ids, id)
		}
	} else if gitstate.IsBranchOrTag(key) && value != "" {
		ids = append(ids, value)
	}
	return ids
}
