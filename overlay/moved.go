package overlay

import (
	"context"
	"fmt"
	"os"
	"path/filepath"

	"example.com/git-escrow/internal/checkouts"
	"example.com/git-escrow/internal/git"
	"example.com/git-escrow/internal/text"
	"example.com/git-escrow/overlay/internal/gitstate"
	"example.com/git-escrow/overlay/internal/journal"
	"example.com/git-escrow/overlay/internal/nofollow"
)

// followCheckout rewrites the paths of a stage or a receipt, in memory, if their
// checkout has been moved. The first of roots is the checkout's own.
func (d *Door) followCheckout(ctx context.Context, id string, roots []*text.Raw, repos []*gitstate.Place) error {
	root := string(*roots[0])
	old := &git.Checkout{Root: root, GitDir: filepath.Join(root, ".git")}
	if len(repos) > 0 && string(repos[0].Root) == root {
		old = repos[0].Checkout()
	} else if c, err := git.Find(ctx, root); err == nil && c.Root == root {
		old = c
	}
	now := checkouts.Find(ctx, d.home(), id, old)
	if _, err := os.Stat(now.Root); err != nil {
		return fmt.Errorf("the checkout %q is gone; if it was moved, run this command in it", root)
	} else if now.Root == root {
		return nil
	}
	for _, repo := range repos {
		roots = append(roots, &repo.Root, &repo.GitDir, &repo.CommonDir)
	}
	for _, place := range roots {
		for _, pair := range [][2]string{{old.GitDir, now.GitDir}, {old.CommonDir, now.CommonDir}, {root, now.Root}} {
			if name := string(*place); pair[0] != "" && nofollow.Under(name, pair[0]) {
				*place = text.Raw(filepath.Join(pair[1], nofollow.Relative(name, pair[0])))
				break
			} else if name == filepath.Dir(root) {
				*place = text.Raw(filepath.Dir(now.Root))
				break
			}
		}
	}
	return nil
}

func (d *Door) followStage(ctx context.Context, s *stage) error {
	var roots []*text.Raw
	var repos []*gitstate.Place
	for i := range s.Areas {
		roots = append(roots, &s.Areas[i].Root)
	}
	for _, repo := range s.Repos {
		repos = append(repos, &repo.Place)
	}
	return d.followCheckout(ctx, s.Checkout, roots, repos)
}

func (d *Door) followReceipt(ctx context.Context, j *journal.Journal) error {
	var roots []*text.Raw
	var repos []*gitstate.Place
	for i := range j.Roots {
		roots = append(roots, &j.Roots[i])
	}
	for i := range j.Repos {
		repos = append(repos, &j.Repos[i].Place)
	}
	return d.followCheckout(ctx, j.Checkout, roots, repos)
}
