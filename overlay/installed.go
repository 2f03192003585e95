package overlay

import (
	"bytes"
	"io"
	"path"
	"slices"
	"strings"

	"example.com/git-escrow/internal/facts"
	"example.com/git-escrow/internal/facts/change"
	roles "example.com/git-escrow/internal/facts/manifest"
	"example.com/git-escrow/internal/facts/secrets"
	"example.com/git-escrow/internal/git"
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
			folders[dir] = g.kindOfFolder(dir)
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
	if !e.New.is(kindFile) {
		return true
	}
	content, out := io.Pipe()
	copied := make(chan struct{})
	go func() {
		defer close(copied)
		_, err := g.found.files.upper.copyTo(out, string(e.Path), e.New.Size)
		out.CloseWithError(err)
	}()
	found, err := secrets.ScanReader(content, g.known)
	_ = content.Close()
	<-copied
	return err == nil && !slices.ContainsFunc(found, func(s facts.Secret) bool { return !s.Weak })
}

func (g *stager) kindOfFolder(dir string) pythonFolder {
	start, upper := g.found.start, g.found.files.upper
	for _, part := range []string{"/pyvenv.cfg", "/bin/python"} {
		if made, _ := upper.look(dir + part); !made.isBlob() && start.Tree.find(dir+part) == nil {
			return noEnvironment
		}
	}
	repo := start.repoOf(dir + "/")
	prefix := git.KeyIndex + strings.TrimPrefix(relative(dir, repo.Path)+"/", "./")
	for key := range repo.State {
		if strings.HasPrefix(key, prefix) {
			return noEnvironment
		}
	}
	// No environment is made where a forge or a tool looks for its settings.
	for above := change.Fold(dir); above != "."; above = path.Dir(above) {
		if roles.Role(above) != "" || above == ".escrow" {
			return noEnvironment
		}
	}
	if made, _ := upper.look(dir + "/.gitignore"); made.is(kindFile) && made.Size < 1<<10 {
		if rules, err := upper.read(dir+"/.gitignore", made.Size); err == nil && ignoresAll(rules) {
			return ignoredEnvironment
		}
	}
	return openEnvironment
}

func ignoresAll(rules []byte) bool {
	lines := slices.DeleteFunc(bytes.Split(rules, []byte("\n")), func(line []byte) bool { return len(line) == 0 || line[0] == '#' })
	return len(lines) == 1 && string(lines[0]) == "*"
}
