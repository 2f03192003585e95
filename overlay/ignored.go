package overlay

import (
	"errors"
	"os"
	"path"
	"strings"

	"example.com/git-escrow/internal/git"
	"example.com/git-escrow/internal/text"
	"example.com/git-escrow/overlay/internal/gitstate"
	"example.com/git-escrow/overlay/internal/nofollow"
)

// markIgnored asks git which untracked files the rules at the task's start
// ignore, so that a task cannot hide a file by editing a .gitignore.
func (g *stager) markIgnored() error {
	entries := g.found.files.entries
	asked, ignored := map[*startRepo][]string{}, map[text.Raw]bool{}
	var untracked []*entry
	for i, e := range entries {
		repo := g.startOf(string(e.Path))
		name := nofollow.Relative(string(e.Path), repo.Path)
		if (e.Old.IsBlob() || e.New.IsBlob()) && repo.state[git.KeyIndex+name] == "" {
			asked[repo], untracked = append(asked[repo], name), append(untracked, &entries[i])
		}
	}
	for repo, names := range asked {
		found, err := g.ignoredIn(repo, names)
		if err != nil {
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
	return g.markIgnoredBeside()
}

// markIgnoredBeside applies the checkout's rules in the work trees that the task has added beside it.
func (g *stager) markIgnoredBeside() error {
	trees := map[string]bool{}
	for _, repo := range g.found.repos {
		trees[repo.path] = repo.State[gitstate.KeyCommon] != ""
	}
	top, entries := g.found.repos[0].start, g.found.beside.entries
	var names []string
	for _, e := range entries {
		if dir, name, _ := strings.Cut(string(e.Path), "/"); trees["../"+dir] && e.New.IsBlob() && top.state[git.KeyIndex+name] == "" {
			names = append(names, name)
		}
	}
	ignored, err := g.ignoredIn(top, names)
	for i, e := range entries {
		dir, name, _ := strings.Cut(string(e.Path), "/")
		entries[i].Ignored = trees["../"+dir] && ignored[name]
	}
	return err
}

func (g *stager) ignoredIn(repo *startRepo, names []string) (map[string]bool, error) {
	if len(names) == 0 {
		return nil, nil
	}
	rules, seen := git.IgnoreRules{Inside: map[string][]byte{}}, map[string]bool{}
	rules.Outer, _ = os.ReadFile(excludesFile(g.Settings, g.checkout.Root))
	for _, name := range names {
		for dir := path.Dir(name); !seen[dir]; dir = path.Dir(dir) {
			file := path.Join(repo.Path, dir, ".gitignore")
			seen[dir] = true
			if content, found := g.rulesAtStart(file); found && g.copy.RepoOf(file) == repo.Repo {
				rules.Inside[dir] = content
			}
		}
	}
	scratch, err := os.MkdirTemp(g.dir, "rules-")
	if err != nil {
		return nil, err
	}
	found, err := repo.base.Repo().Ignored(g.ctx, rules, scratch, names)
	return found, errors.Join(err, os.RemoveAll(scratch))
}
