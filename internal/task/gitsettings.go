package task

import (
	"cmp"
	"context"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"example.com/git-escrow/internal/config"
	"example.com/git-escrow/internal/facts/secrets"
	"example.com/git-escrow/internal/git"
	"example.com/git-escrow/internal/task/sandbox"
	"example.com/git-escrow/internal/task/toolenv"
)

// gitSettings is a list of git's settings, of which the later wins.
type gitSettings []git.Setting

func (all gitSettings) get(key string) string {
	for _, s := range slices.Backward(all) {
		if s.Key == key {
			return s.Value
		}
	}
	return ""
}

func (all gitSettings) on(key string) bool {
	return slices.Contains([]string{"true", "yes", "on", "1"}, strings.ToLower(all.get(key)))
}

func (all gitSettings) in(scopes ...string) gitSettings {
	return slices.DeleteFunc(slices.Clone(all), func(s git.Setting) bool { return !slices.Contains(scopes, s.Scope) })
}

// personal returns the settings that are the user's and not the repository's.
func (all gitSettings) personal() gitSettings { return all.in("system", "global", "command") }

// carriedSections are the parts of git's configuration that say how to work,
// and not who the user is to a server.
var carriedSections = strings.Fields(`add advice alias am apply author blame branch checkout clean clone color column
	commit committer core diff extensions feature fetch filter format gc gitflow grep hook i18n index init lfs log mailmap
	merge notes pack pager pretty pull push rebase remote remotes rerere revert safe sequence sparse splitindex stash status
	submodule tag trailer user versionsort worktree`)

// droppedNames are settings in those sections that lead to a key or to the host.
var droppedNames = strings.Fields(`askpass sshcommand gitproxy proxy proxyauthmethod fsmonitor access
	signingkey forcesignannotated uploadpack receivepack vcs`)

// cleaned returns the settings that a task may see.
func (all gitSettings) cleaned() gitSettings {
	var kept gitSettings
	for _, s := range all {
		section, _, name := s.Parts()
		secretive := slices.ContainsFunc([]string{"token", "password", "secret"}, func(word string) bool { return strings.Contains(name, word) })
		carried := slices.Contains(carriedSections, section) || includesOnBranch(s) && strings.HasPrefix(s.Value, ownFolder)
		if !carried || slices.Contains(droppedNames, name) || name == "gpgsign" && section != "commit" || secretive {
			continue
		}
		s.Key, s.Value = toolenv.WithoutLogins(s.Key), toolenv.WithoutLogins(s.Value)
		if section == "submodule" && name == "url" && filepath.IsAbs(s.Value) {
			s.Value = "file://" + s.Value // git clone looks for a plain path before it rewrites it
		}
		if !holdsSecret(s.Value) {
			kept = append(kept, s)
		}
	}
	return kept
}

// holdsSecret looks for a token in a value, such as an alias. Most values have no
// word that is long enough, and so spare every task the start of the scanner.
func holdsSecret(value string) bool {
	words := strings.FieldsFunc(value, func(c rune) bool { return strings.ContainsRune(" /:@", c) })
	return slices.ContainsFunc(words, func(word string) bool { return len(word) >= 16 }) && len(secrets.Scan([]byte(value))) > 0
}

// A repository is the checkout or one of its submodules.
type repository struct {
	*git.Checkout
	settings gitSettings // all that are in force there

	// These are the checkout's alone.
	always     gitSettings // those that hold on every branch
	onBranches branchSettings
	files      map[string]gitSettings // its own configuration files, by path
}

// readRepositories returns the checkout, then its submodules.
func readRepositories(ctx context.Context, checkout *git.Checkout) ([]repository, error) {
	listed, err := checkout.Settings(ctx)
	if err != nil {
		return nil, err
	}
	all := gitSettings(listed)
	top := repository{Checkout: checkout, settings: all}
	if top.always, err = top.onBranches.takeOut(ctx, all); err != nil {
		return nil, err
	}
	top.files = map[string]gitSettings{filepath.Join(checkout.CommonDir, "config"): top.always.in("local")}
	repositories := []repository{top}
	for _, file := range otherSettingsFiles(checkout.CommonDir) {
		own, err := git.SettingsFile(ctx, file)
		if err != nil {
			return nil, err
		}
		if top.files[file], err = repositories[0].onBranches.takeOut(ctx, own); err != nil {
			return nil, err
		}
		if dir := filepath.Dir(file); filepath.Base(file) == "config" {
			module := &git.Checkout{GitDir: dir, CommonDir: dir, Format: checkout.Format}
			if tree := gitSettings(own).get("core.worktree"); tree != "" {
				module.Root = git.AbsoluteURL(tree, dir)
			}
			if sandbox.Within(dir, filepath.Join(checkout.GitDir, "modules")) && isFolder(module.Dir()) {
				repositories = append(repositories, repository{Checkout: module, settings: append(all.personal(), own...)})
			}
		}
	}
	return repositories, nil
}

// otherSettingsFiles lists the configuration files of the worktrees and
// submodules that a git directory holds.
func otherSettingsFiles(gitDir string) (files []string) {
	if own := filepath.Join(gitDir, "config.worktree"); exists(own) {
		files = append(files, own)
	}
	for _, kind := range []string{"worktrees", "modules"} {
		_ = filepath.WalkDir(filepath.Join(gitDir, kind), func(dir string, entry fs.DirEntry, err error) error {
			if err != nil || !entry.IsDir() || !exists(filepath.Join(dir, "HEAD")) {
				return nil
			}
			if own := filepath.Join(dir, "config"); exists(own) {
				files = append(files, own)
			}
			files = append(files, otherSettingsFiles(dir)...)
			return fs.SkipDir
		})
	}
	return files
}

// gitInside returns what git needs inside: the user's settings without their
// credentials, the files that those name, and extra settings of escrow's.
func gitInside(top repository, home string, extra gitSettings) sandbox.Spec {
	// Inside, other worktrees look abandoned, and housekeeping would only be thrown away.
	global := append(top.always.personal().cleaned(),
		git.Setting{Key: "gc.auto", Value: "0"}, git.Setting{Key: "maintenance.auto", Value: "false"},
		git.Setting{Key: "gc.worktreePruneExpire", Value: "never"})
	spec := sandbox.Spec{Files: []sandbox.File{{Path: filepath.Join(home, ".gitconfig"), Content: git.FormatSettings(append(global, extra...))}}}
	for path, own := range top.files {
		spec.Files = append(spec.Files, sandbox.File{Path: path, Content: git.FormatSettings(own.cleaned())})
		spec.Hide = append(spec.Hide, includedSecrets(path, own, top.CommonDir)...)
	}
	spec.Hide = append(spec.Hide, credentialStores(top)...)
	spec.Files = append(spec.Files, top.onBranches.files()...)
	spec.Add(linkedHooks(top))
	xdg := cmp.Or(os.Getenv("XDG_CONFIG_HOME"), filepath.Join(home, ".config"))
	for _, name := range []string{"git/ignore", "git/attributes"} {
		spec.Mounts = append(spec.Mounts, sandbox.Mount{Target: filepath.Join(home, ".config", name), Source: filepath.Join(xdg, name), Optional: true})
	}
	var named []string
	for _, key := range []string{"core.excludesfile", "core.attributesfile", "core.hookspath", "commit.template", "mailmap.file"} {
		for _, settings := range append([]gitSettings{top.always}, top.onBranches...) {
			named = append(named, config.ExpandHome(settings.get(key)))
		}
	}
	for _, path := range named {
		if filepath.IsAbs(path) && !sandbox.Within(path, top.Root) && !sandbox.Within(path, top.CommonDir) && !sandbox.Within(home, path) && !sandbox.Within(path, "/dev") {
			spec.Mounts = append(spec.Mounts, sandbox.Mount{Target: path, Optional: true})
		}
	}
	return spec
}

// nestedSettings returns cleaned copies of those nested repositories' settings
// that hold a credential. A task may have written them, so git is not asked.
func nestedSettings(root string, gitDirs []string) (files []sandbox.File) {
	for _, dir := range gitDirs {
		path := filepath.Join(root, dir, "config")
		if info, err := os.Lstat(path); err != nil || !info.Mode().IsRegular() || info.Size() > 1<<20 {
			continue
		}
		content, _ := os.ReadFile(path)
		var cleaned []byte
		for line := range strings.Lines(string(content)) {
			if name, _, _ := strings.Cut(strings.ToLower(strings.TrimSpace(line)), "="); !slices.Contains([]string{"extraheader", "helper"}, strings.TrimSpace(name)) {
				cleaned = append(cleaned, toolenv.WithoutLogins(line)...)
			}
		}
		if len(cleaned) < len(content) {
			files = append(files, sandbox.File{Path: path, Content: cleaned})
		}
	}
	return files
}

// includedSecrets lists the files in the git directory that a configuration
// file includes. What is harmless in them is in its cleaned copy.
func includedSecrets(file string, own gitSettings, gitDir string) (paths []string) {
	for _, s := range own {
		if section, _, _ := s.Parts(); section == "include" || section == "includeif" {
			if path := git.AbsoluteURL(s.Value, filepath.Dir(file)); sandbox.Within(path, gitDir) {
				paths = append(paths, path)
			}
		}
	}
	return paths
}

// credentialStores lists the files that git's settings name as holding credentials.
func credentialStores(top repository) (paths []string) {
	for _, s := range top.settings {
		section, _, name := s.Parts()
		_, store, isStore := strings.Cut(s.Value, "--file")
		switch {
		case section == "credential" && isStore:
			paths = append(paths, strings.Trim(store, `= "'`))
		case section == "http" && (name == "cookiefile" || name == "sslkey"):
			paths = append(paths, s.Value)
		}
	}
	for i, path := range paths {
		paths[i] = git.AbsoluteURL(config.ExpandHome(path), top.Root)
	}
	return slices.DeleteFunc(paths, isFolder)
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

func isFolder(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}
