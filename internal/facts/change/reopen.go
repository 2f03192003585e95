package change

import (
	"math"
	"slices"

	"example.com/git-escrow/internal/git"
)

// reopen adds to the new commits those that the real remote has with open
// findings, unless the ref or the default branch has them already. Otherwise an
// edit and its revert would pass a merge unseen.
func (p *push) reopen() error {
	tip, old := p.after.commit(), p.before.commit()
	if p.IsOpen == nil || tip == "" || slices.Equal(git.Edge(p.nodes), []string{old}) {
		return nil
	}
	main, err := p.otherDefault()
	if err != nil {
		return err
	}
	gained, err := p.repo.Lacking(p.ctx, tip, append([]string{old, main}, p.Inherited...), math.MaxInt32)
	if err != nil {
		return err
	}
	isNew := map[string]bool{}
	for _, node := range p.nodes {
		isNew[node.ID] = true
	}
	p.nodes = nil
	for _, node := range gained {
		judged := isNew[node.ID]
		if !judged {
			if judged, err = p.IsOpen(node.ID); err != nil {
				return err
			}
		}
		if judged {
			p.nodes = append(p.nodes, node)
		}
	}
	if len(p.nodes) > p.Limits.PushCommits {
		return git.ErrTooManyCommits
	}
	return nil
}
