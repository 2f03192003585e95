package overlay

import (
	"bytes"
	"io"
	"path"
	"slices"
	"strings"

	"example.com/git-escrow/internal/facts"
	"example.com/git-escrow/internal/facts/guarded"
	roles "example.com/git-escrow/internal/facts/manifest"
	"example.com/git-escrow/internal/facts/secrets"
	"example.com/git-escrow/internal/git"
	"example.com/git-escrow/overlay/internal/nofollow"
)

// A pythonFolder says whether a folder is a virtual environment.
type pythonFolder int

const (
	noEnvironment      pythonFolder = iota
	openEnvironment                 // "git add -A" would take its files
	ignoredEnvironment              // its own .gitignore keeps all of it out of git
)

var environmentParts = []string{"pyvenv.cfg", ".gitignore", ".lock", "CACHEDIR.TAG", "bin", "lib", "lib64", "include", "share", "etc"}

// isInstalled reports whether an untracked file can count as ignored with no
// rule, being Python's byte code or part of a virtual environment. A task can
// imitate those, so a file that git would add counts only if it holds no secret.
func (g *stager) isInstalled(e *entry, folders map[string]pythonFolder) bool {
	name := string(e.Path)
	for part := name; path.Dir(part) != "."; part = path.Dir(part) {
		dir := path.Dir(part)
		if !slices.Contains(environmentParts, path.Base(part)) {
			continue
		}
		if _, asked := folders[dir]; !asked {
			folders[dir] = g.kindOfFolder(dir, name)
		}
		if folders[dir] != noEnvironment {
			return folders[dir] == ignoredEnvironment || g.holdsNoSecret(e)
		}
	}
	return path.Ext(name) == ".pyc" && path.Base(path.Dir(name)) == "__pycache__" && g.holdsNoSecret(e)
}

// holdsNoSecret is false for a file that cannot be read, too. It passes over
// the formats that are guesses, which pip's own code matches.
func (g *stager) holdsNoSecret(e *entry) bool {
	if !e.New.Is(nofollow.File) {
		return true
	}
	content, out := io.Pipe()
	copied := make(chan struct{})
	go func() {
		defer close(copied)
		_, err := g.found.files.tree.CopyTo(out, string(e.Path), e.New.Size)
		out.CloseWithError(err)
	}()
	found, err := secrets.ScanReader(content, g.known)
	_ = content.Close()
	<-copied
	return err == nil && !slices.ContainsFunc(found, func(s facts.Secret) bool { return !s.Weak })
}

// kindOfFolder says what the folder is that holds a changed path.
func (g *stager) kindOfFolder(dir, name string) pythonFolder {
	tree := g.found.files.tree
	for _, part := range []string{"/pyvenv.cfg", "/bin/python"} {
		if made, _ := tree.Look(dir + part); !made.IsBlob() && g.copy.Tree.Find(dir+part) == nil {
			return noEnvironment
		}
	}
	repo := g.startOf(name)
	prefix := git.KeyIndex + strings.TrimPrefix(nofollow.Relative(dir, repo.Path)+"/", "./")
	for key := range repo.state {
		if strings.HasPrefix(key, prefix) {
			return noEnvironment
		}
	}
	// No environment is made where a forge or a tool looks for its settings.
	for above := guarded.Fold(dir); above != "."; above = path.Dir(above) {
		if roles.Role(above) != "" {
			return noEnvironment
		}
	}
	if made, _ := tree.Look(dir + "/.gitignore"); made.Is(nofollow.File) && made.Size < 1<<10 {
		if rules, err := tree.Read(dir+"/.gitignore", made.Size); err == nil && ignoresAll(rules) {
			return ignoredEnvironment
		}
	}
	return openEnvironment
}

func ignoresAll(rules []byte) bool {
	lines := slices.DeleteFunc(bytes.Split(rules, []byte("\n")), func(line []byte) bool { return len(line) == 0 || line[0] == '#' })
	return len(lines) == 1 && string(lines[0]) == "*"
}
