package overlay

import (
	"errors"
	"os"
	"path"

	"example.com/git-escrow/internal/git"
	"example.com/git-escrow/internal/text"
)

// markIgnored asks git which untracked files the rules at the task's start
// ignore, so that a task cannot hide a file by editing a .gitignore.
func (g *stager) markIgnored() error {
	entries, start := g.found.files.entries, g.found.start
	asked, ignored := map[*startRepo][]string{}, map[text.Raw]bool{}
	var untracked []*entry
	for i, e := range entries {
		repo := start.repoOf(string(e.Path))
		name := relative(string(e.Path), repo.Path)
		if (e.Old.isBlob() || e.New.isBlob()) && repo.State[git.KeyIndex+name] == "" {
			asked[repo], untracked = append(asked[repo], name), append(untracked, &entries[i])
		}
	}
	for repo, names := range asked {
		scratch, err := os.MkdirTemp(g.dir, "rules-")
		if err != nil {
			return err
		}
		found, err := repo.Checkout.Repo().Ignored(g.ctx, repo.Rules, scratch, names)
		if err := errors.Join(err, os.RemoveAll(scratch)); err != nil {
			return err
		}
		for name := range found {
			ignored[text.Raw(path.Join(repo.Path, name))] = true
		}
	}
	environments := map[string]pythonFolder{}
	for _, e := range untracked {
		e.Ignored = ignored[e.Path] || g.isInstalled(e, environments)
	}
	return nil
}
