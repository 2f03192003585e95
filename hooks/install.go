package hooks

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"example.com/git-escrow/internal/config"
	"example.com/git-escrow/internal/git"
	"example.com/git-escrow/internal/text"
)

// A Target is a repository, a folder of repositories, or GitLab's folder of
// global hooks.
type Target struct {
	Path   string
	Forge  string // the forge that manages it
	Folder bool   // more repositories may appear in it

	repos     []location
	root      string // the folder that would hold OWNER/NAME.git
	hooksPath string // where a Gitea or Forgejo sends its own git for hooks, if it does
	detected  string // the forge that the repositories show
}

// FindTarget looks at what is at path. An empty forge is told from the repositories.
func FindTarget(ctx context.Context, path, forgeName string) (*Target, error) {
	if forgeName != "" {
		f, err := forgeNamed(forgeName)
		if err != nil {
			return nil, err
		} else if f.stateless {
			return nil, fmt.Errorf("%s takes its hooks through its admin pages; register a script that runs \"git-escrow hook pre-receive --stateless --forge %[1]s\"", f.name)
		}
		forgeName = f.name
	}
	dir, err := realPath(path)
	if err != nil {
		return nil, fmt.Errorf("cannot find %q: %w; name a bare repository, or the folder that holds a forge's repositories", path, errors.Unwrap(err))
	}
	gitDirs, err := findRepos(dir)
	if err != nil {
		return nil, fmt.Errorf("cannot list the repositories in %q: %w", path, err)
	}
	t := &Target{Path: dir, Folder: !isGitDir(dir) && !isGitDir(filepath.Join(dir, ".git"))}
	if err := t.findCentral(ctx, gitDirs); err != nil {
		return nil, err
	}
	t.detected = t.detect(gitDirs)
	t.Forge = cmp.Or(forgeName, t.detected)
	for _, gitDir := range gitDirs {
		s, err := repoLocation(ctx, gitDir, t.Forge)
		if err != nil {
			return nil, err
		}
		s.hooksPath = t.hooksPath
		t.repos = append(t.repos, s)
	}
	return t, nil
}

// detect names the forge that the target shows, or "" for an empty folder that shows none.
func (t *Target) detect(gitDirs []string) string {
	if isCentral(t.hooksPath) {
		return "forgejo"
	}
	for _, gitDir := range gitDirs { // one that a forge is still making lacks its marks
		if detected := detectForge(gitDir); detected != "bare" {
			return detected
		}
	}
	if name, ok := strings.CutSuffix(filepath.Base(t.root), "-repositories"); ok && isGitea(name) {
		return name
	} else if len(gitDirs) > 0 {
		return "bare"
	}
	return ""
}

// realPath returns the one absolute spelling of an existing path.
func realPath(path string) (string, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return "", err
	}
	return filepath.EvalSymlinks(path)
}

// Check returns an error if hooks cannot be installed in the target.
func (t *Target) Check() error {
	switch {
	case t.Forge == "":
		return fmt.Errorf("there is no repository in %s; check the path, or say with --forge whose repositories will appear there", t.Path)
	case t.Forge == "bare" && isGitea(t.detected):
		return fmt.Errorf("the repositories in %s are those of %s, which would not run a bare repository's hooks; leave out --forge", t.Path, t.detected)
	case t.Forge == "gitlab" && t.Folder && len(t.repos) > 0:
		return errors.New("GitLab runs one folder of hooks for all its repositories; name Gitaly's custom_hooks_dir, with --forge gitlab")
	}
	return nil
}

// isGlobal reports whether the target is GitLab's folder of global hooks.
func (t *Target) isGlobal() bool { return t.Forge == "gitlab" && t.Folder && len(t.repos) == 0 }

// needsServe reports whether repositories may appear in the target that have no hooks yet.
func (t *Target) needsServe() bool { return t.Folder && t.Forge != "gitlab" && !t.isWholeForgejo() }

// activeLocations returns the locations through which pushes pass.
func (t *Target) activeLocations() []location {
	if t.isGlobal() {
		return []location{{path: t.Path, forge: t.Forge, dir: t.Path, dropIn: true, shared: true, hooks: receiveHooks}}
	} else if central, _ := t.central(); t.isWholeForgejo() {
		return []location{central}
	}
	return t.repos
}

// formerLocations returns the locations where an earlier install may have put hooks that
// would now never run, or judge a push twice.
func (t *Target) formerLocations() (locations []location) {
	for _, s := range t.repos {
		if t.isWholeForgejo() {
			locations = append(locations, s)
		}
		if isGitea(t.Forge) {
			s.dropIn = false
			locations = append(locations, s)
		}
	}
	return locations
}

// giteaTemplate is the git template with which Gitea and Forgejo, if they are
// told of it, make each repository with the hooks in place.
func giteaTemplate(home config.Home) string { return filepath.Join(home.State, "forge", "template") }

// templateLocations returns the location, if there is one, from which new repositories get their hooks.
func (t *Target) templateLocations(home config.Home) []location {
	s := location{forge: t.Forge, shared: true, hooks: receiveHooks}
	switch {
	case !t.Folder, t.isWholeForgejo():
	case isGitea(t.Forge):
		s.dir, s.dropIn = filepath.Join(giteaTemplate(home), "hooks"), true
	case t.Forge == "gitolite" && len(t.repos) > 0 && !slices.ContainsFunc(t.repos, usesCommonHook):
		s.dir = gitoliteCommon(t.repos[0].path)
	}
	if s.path = s.dir; s.dir == "" {
		return nil
	}
	return []location{s}
}

// usesCommonHook reports whether gitolite links another program's hook into the
// repository. Ours would take its place in every new one.
func usesCommonHook(s location) bool {
	for _, hook := range s.hooks {
		for _, path := range []string{s.file(hook), filepath.Join(s.dir+asideSuffix, hook)} {
			target, _ := os.Readlink(path)
			if _, _, err := readScript(path); errors.Is(err, errForeign) && strings.Contains(target, "/hooks/common/") {
				return true
			}
		}
	}
	return false
}

// Install puts the hooks in place, keeps those that were there, and remembers
// the target for Status and Serve. It works without the ledger and the policy.
// by names who asks, for the record.
func Install(ctx context.Context, t *Target, setup Setup, by string) error {
	if err := cmp.Or(t.Check(), t.checkNotPartOfCentral()); err != nil {
		return err
	}
	setup.Forge = t.Forge
	// A repository that cannot be read now is judged whole once it can, and status names it.
	_ = takeAsTheyAre(ctx, setup.Home, t.unswept(setup.Home))
	err := updateInstalls(setup.Home, func(installs []install) []install {
		return append(withoutInstallsIn(installs, t.Path), install{Path: t.Path, Folder: t.needsServe(), Swept: true, Setup: setup})
	})
	if err != nil {
		return err
	}
	for _, s := range append(t.templateLocations(setup.Home), t.activeLocations()...) {
		failed := s.install(setup)
		err = errors.Join(err, failed)
	}
	for _, s := range t.formerLocations() {
		if err == nil {
			_, err = s.uninstall()
		}
	}
	mode := "enforce"
	if setup.Audit {
		mode = "audit"
	}
	defer flush(ctx, setup.Home, t)
	return errors.Join(err, journalOf(setup.Home).add(eventInstalled, by, t.Path, "mode "+mode))
}

// unswept returns the repositories that no earlier install watches. So installing
// again excuses nothing that has come in since the first time.
func (t *Target) unswept(home config.Home) (gitDirs []string) {
	installs, _ := readInstalls(home)
	for _, s := range t.repos {
		if earlier, _ := governing(installs, s.path); !earlier.Swept && keepsFiles(t.Forge) {
			gitDirs = append(gitDirs, s.path)
		}
	}
	return gitDirs
}

// flush moves what waits in the journals of a home and a target to the log. What
// cannot be moved stays where it is, for the next push.
func flush(ctx context.Context, home config.Home, t *Target) {
	b, err := openExisting(ctx, home)
	if err != nil {
		return
	}
	defer b.Close()
	_ = journalOf(home).drain(ctx, b.Store())
	for _, s := range t.repos {
		_ = journalIn(s.path).drain(ctx, b.Store())
	}
}

// Uninstall removes the hooks, puts back those that were there before, and
// returns how many places had them. The record goes to each home that they used.
func Uninstall(ctx context.Context, t *Target, home config.Home, by string) (removed int, err error) {
	if err := t.checkNotPartOfCentral(); err != nil {
		return 0, err
	}
	locations, homes := slices.Concat(t.activeLocations(), t.formerLocations()), map[config.Home]bool{}
	if Installed(home) {
		homes[home] = true
	}
	for _, s := range locations {
		if setup, _, err := readScript(s.file(preReceive)); err == nil && exists(setup.Home.State) {
			homes[setup.Home] = true
		}
	}
	for home := range homes { // first, or serve would put the hooks back
		err = errors.Join(err, journalOf(home).add(eventUninstalled, by, t.Path, "pushes are no longer judged"), updateInstalls(home, func(installs []install) []install {
			installs = withoutInstallsIn(installs, t.Path)
			if slices.ContainsFunc(installs, func(i install) bool { return within(t.Path, i.Path) }) {
				installs = append(installs, install{Path: t.Path, Excluded: true})
			}
			return installs
		}))
	}
	for _, s := range locations {
		changed, failed := s.uninstall()
		if err = errors.Join(err, failed); changed {
			removed++
		}
	}
	for _, s := range t.repos {
		_, _ = os.Remove(arrivalsFile(s.path)), os.Remove(judgedFile(s.path)) // the log has what they found
	}
	for home := range homes {
		for _, s := range t.templateLocations(home) {
			_, failed := s.uninstall()
			err = errors.Join(err, failed)
		}
		flush(ctx, home, t)
	}
	return removed, err
}

func prePushLocation(ctx context.Context, checkout *git.Checkout) (location, error) {
	if checkout.Root == "" {
		return location{}, fmt.Errorf("%s is a bare repository; run this in your own clone, or leave out --pre-push", text.Line(checkout.GitDir))
	}
	dir, err := git.HooksDir(ctx, checkout.GitDir, checkout.Root)
	return location{path: checkout.Root, dir: dir, hooks: []string{prePush}}, err
}

// InstallPrePush gives a person's clone a hook that advises and stops nothing.
func InstallPrePush(ctx context.Context, checkout *git.Checkout, setup Setup) error {
	s, err := prePushLocation(ctx, checkout)
	if err == nil {
		err = s.install(setup)
	}
	if err == nil {
		err = s.check(ctx, map[string]error{}).Fault
	}
	return err
}

// UninstallPrePush undoes InstallPrePush, and reports whether there was a hook.
func UninstallPrePush(ctx context.Context, checkout *git.Checkout) (bool, error) {
	s, err := prePushLocation(ctx, checkout)
	if err != nil {
		return false, err
	}
	return s.uninstall()
}
