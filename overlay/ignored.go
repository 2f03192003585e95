package overlay

import (
	"errors"
	"os"
	"path"
	"slices"
	"strings"

	"example.com/git-escrow/internal/git"
	"example.com/git-escrow/internal/text"
)

// markIgnored asks git which untracked files the rules at the task's start
// ignore, so that a task cannot hide a file by editing a .gitignore.
func (g *stager) markIgnored() error {
	entries, start := g.found.files.entries, g.found.start
	asked, ignored, environments := map[*startRepo][]string{}, map[text.Raw]bool{}, map[string]bool{}
	for _, e := range entries {
		repo := start.repoOf(string(e.Path))
		name := relative(string(e.Path), repo.Path)
		switch {
		case !e.Old.isBlob() && !e.New.isBlob(), repo.State[git.KeyIndex+name] != "":
		case g.isInstalled(string(e.Path), environments):
			ignored[e.Path] = true
		default:
			asked[repo] = append(asked[repo], name)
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
	for i := range entries {
		entries[i].Ignored = ignored[entries[i].Path]
	}
	return nil
}

var environmentParts = []string{"pyvenv.cfg", "bin", "lib", "lib64", "include", "share"}

// isInstalled reports whether a file is Python's byte code or part of a virtual
// environment. Projects often have no rule for those until the first is made.
// Once staged or committed, they are judged like any other.
func (g *stager) isInstalled(name string, environments map[string]bool) bool {
	if path.Ext(name) == ".pyc" && path.Base(path.Dir(name)) == "__pycache__" {
		return true
	}
	for ; name != "."; name = path.Dir(name) {
		dir := path.Dir(name)
		if dir == "." || !slices.Contains(environmentParts, path.Base(name)) {
			continue
		}
		if _, asked := environments[dir]; !asked {
			environments[dir] = g.isEnvironment(dir)
		}
		if environments[dir] {
			return true
		}
	}
	return false
}

// isEnvironment reports whether a folder is a virtual environment in which git tracks nothing.
func (g *stager) isEnvironment(dir string) bool {
	start := g.found.start
	for _, part := range []string{"/pyvenv.cfg", "/bin/python"} {
		if made, _ := g.found.files.upper.look(dir + part); !made.isBlob() && start.Tree.find(dir+part) == nil {
			return false
		}
	}
	repo := start.repoOf(dir + "/")
	prefix := git.KeyIndex + strings.TrimPrefix(relative(dir, repo.Path)+"/", "./")
	for key := range repo.State {
		if strings.HasPrefix(key, prefix) {
			return false
		}
	}
	return true
}
