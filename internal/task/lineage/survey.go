package lineage

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"example.com/git-escrow/internal/config"
	"example.com/git-escrow/internal/facts/match"
	"example.com/git-escrow/internal/git"
	"example.com/git-escrow/internal/text/glob"
	"example.com/git-escrow/policies/data"
)

// Files are the files of a checkout that lineage has to do with.
type Files struct {
	// Hidden lists the paths, relative to the checkout, that the task must not read.
	Hidden []string
	// GitDirs lists the git directories of the repositories nested in the checkout, likewise.
	GitDirs []string

	checkout   string
	candidates []candidate
	leftovers  []leftover
	exempt     func(name string) bool         // the operator has made it harmless or hidden
	sort       func(into *Files, name string) // files a name under Hidden or candidates, or neither
	globs      []string                       // those of the operator that reach into installed packages
	excused    func(name string) bool         // the task's copy has stand-ins, and no secret; may be nil
	inherited  map[string]Mark                // what had the label when the run began
}

// A candidate is a file whose name says that it may hold secrets.
type candidate struct {
	path    string
	certain bool // the name is enough, whatever the scanner finds
	named   bool // by the operator
}

// A Lister returns what a folder of a checkout holds. The top is "".
type Lister func(dir string) ([]fs.DirEntry, error)

// OnDisk lists the folders below root as they are, in no order.
func OnDisk(root string) Lister {
	return func(dir string) ([]fs.DirEntry, error) {
		folder, err := os.Open(filepath.Join(root, dir) + "/.")
		if err != nil {
			return nil, err
		}
		defer folder.Close()
		return folder.ReadDir(-1)
	}
}

// Survey goes once through the names that a task has from a checkout.
func Survey(ctx context.Context, checkout string, list Lister, settings config.Lineage) (*Files, error) {
	files := &Files{checkout: checkout}
	secret, secretErr := foldedGlobs(settings.SecretFiles)
	harmless, harmlessErr := foldedGlobs(settings.HarmlessFiles)
	hidden, hiddenErr := foldedGlobs(settings.HiddenFiles)
	if err := errors.Join(secretErr, harmlessErr, hiddenErr); err != nil {
		return nil, err
	}
	files.exempt = func(name string) bool {
		return harmless.Match(strings.ToLower(name)) || hidden.Match(strings.ToLower(name))
	}
	files.globs = slices.Concat(settings.SecretFiles, settings.HiddenFiles)
	files.sort = func(files *Files, name string) {
		switch lower := strings.ToLower(name); {
		case hidden.Match(lower):
			files.Hidden = append(files.Hidden, name)
		case harmless.Match(lower):
		case secret.Match(lower):
			files.candidates = append(files.candidates, candidate{path: name, certain: true, named: true})
		case isKey(path.Base(lower)) || mayHoldSecrets(path.Base(lower)):
			files.candidates = append(files.candidates, candidate{path: name, certain: isKey(path.Base(lower))})
		}
	}
	err := walk(ctx, list, "", files.globs, func(name string, entry fs.DirEntry) {
		if entry.IsDir() {
			files.GitDirs = append(files.GitDirs, name)
		} else {
			files.sort(files, name)
		}
	})
	if err != nil {
		return nil, fmt.Errorf("cannot look for files that hold secrets: %w", err)
	}
	slices.Sort(files.Hidden)
	files.dropFixtures(ctx)
	return files, nil
}

// Dotenvs lists the .env files whose secrets should stay outside.
func (f *Files) Dotenvs() (names []string) {
	for _, s := range f.candidates {
		if isDotenv(s.path) {
			names = append(names, s.path)
		}
	}
	return names
}

// Excuse stops the files that pass a test from giving the label, now and when they
// arrive later, unless the operator has named them. Call it before Watch.
func (f *Files) Excuse(harmless func(name string) bool) {
	f.excused = harmless
	f.candidates = slices.DeleteFunc(f.candidates, f.isExcused)
}

func (f *Files) isExcused(s candidate) bool {
	return f.excused != nil && !s.certain && f.excused(s.path)
}

// dropFixtures clears the samples that a project keeps in git for its tests, or
// one search of the tree would label every task. In doubt a file stays a candidate.
func (f *Files) dropFixtures(ctx context.Context) {
	var samples []string
	for _, s := range f.candidates {
		if !s.named && slices.ContainsFunc(strings.Split(strings.ToLower(path.Dir(s.path)), "/"), isFixtureFolder) {
			samples = append(samples, s.path)
		}
	}
	if len(samples) == 0 {
		return
	}
	if checkout, err := git.Find(ctx, f.checkout); err == nil {
		committed, _ := checkout.Unchanged(ctx, samples)
		f.candidates = slices.DeleteFunc(f.candidates, func(s candidate) bool { return committed[s.path] })
	}
}

func isFixtureFolder(name string) bool {
	switch strings.TrimSuffix(strings.Trim(name, "_"), "s") {
	case "test", "testing", "testdata", "test-data", "test_data", "spec", "e2e", "fixture", "mock", "example", "sample":
		return true
	}
	return false
}

// foldedGlobs reads globs that match a path in lower case.
func foldedGlobs(globs []string) (glob.List, error) {
	folded := make([]string, len(globs))
	for i, written := range globs {
		folded[i] = strings.ToLower(written)
	}
	return glob.Paths(folded)
}

// walk visits every file and symlink under dir, outside git's folders and
// installed packages, whose sample keys are nobody's secret. The one folder that
// it visits is a nested repository's git directory.
func walk(ctx context.Context, list Lister, dir string, globs []string, visit func(string, fs.DirEntry)) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	entries, err := list(dir)
	if dir != "" && (os.IsPermission(err) || os.IsNotExist(err)) {
		return nil
	} else if err != nil {
		return err
	}
	for _, entry := range entries {
		name := path.Join(dir, entry.Name())
		if !entry.IsDir() || entry.Name() == ".git" && dir != "" {
			visit(name, entry)
		} else if !skipped(entry.Name(), globs) {
			if err := walk(ctx, list, name, globs, visit); err != nil {
				return err
			}
		}
	}
	return nil
}

func skipped(folder string, globs []string) bool {
	switch folder {
	case ".git":
		return true
	case "node_modules", "site-packages":
		return !slices.ContainsFunc(globs, func(g string) bool { return strings.Contains(g, folder) })
	}
	return false
}

var (
	keyNames, suspectNames    = data.Of("key_files", "key"), data.Of("key_files", "suspect")
	sampleNames, suspectStems = data.Of("key_files", "sample"), data.Of("key_files", "suspect-stem")
)

var dotenvNames = data.Of("key_files", "dotenv")

func isDotenv(name string) bool { return match.AnyGlob(dotenvNames, strings.ToLower(path.Base(name))) }

func isKey(name string) bool { return match.AnyGlob(keyNames, name) }

func mayHoldSecrets(name string) bool {
	ext := path.Ext(name)
	if ext == "" || match.Is(ext, ".json .yml .yaml .toml .ini .txt") {
		if match.AnyGlob(suspectStems, strings.TrimSuffix(name, ext)) || ext == "" && strings.HasPrefix(name, "id_") {
			return true
		}
	}
	return (match.AnyGlob(suspectNames, name) || isDotenv(name)) && !match.AnyGlob(sampleNames, name)
}
