package hooks

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"example.com/git-escrow/internal/git"
)

// Gitea and Forgejo run git with a home folder of their own, whose settings no
// other git reads. From version 16 Forgejo sets core.hooksPath there. Its central
// hooks run their own NAME.d and the repository's, and never the repository's NAME.

// gitHomes are where packages and images put that home, seen from a folder above the repositories'.
var gitHomes = []string{"home", "data/home", "gitea/home"}

// forgeHooksPath returns the core.hooksPath of the forge whose repositories are
// root/OWNER/NAME.git, or "" if it finds none.
func forgeHooksPath(ctx context.Context, root string) (string, error) {
	for _, above := range []string{"..", "../.."} {
		for _, home := range gitHomes {
			file := filepath.Join(root, above, home, ".gitconfig")
			if !exists(file) {
				continue
			}
			settings, err := git.SettingsFile(ctx, file)
			if err != nil {
				return "", fmt.Errorf("cannot read the forge's git settings: %w", err)
			}
			var dir string
			var isForges bool
			for _, s := range settings {
				if isForges = isForges || s.Key == "receive.procreceiverefs"; s.Key == "core.hookspath" {
					dir = s.Value
				}
			}
			// In a container, the forge knows its home by another path.
			if own := filepath.Join(filepath.Dir(file), "hooks"); dir != "" && !exists(dir) && isCentral(own) {
				dir = own
			}
			if isForges || isCentral(dir) {
				return dir, nil
			}
		}
	}
	return "", nil
}

// isCentral reports whether a folder holds Forgejo's hooks for all repositories.
func isCentral(dir string) bool {
	return dir != "" && exists(filepath.Join(dir, "pre-receive.d", "gitea"))
}

func isGitea(forgeName string) bool { return forgeName == "gitea" || forgeName == "forgejo" }

// findCentral looks for the forge's own core.hooksPath, near the target's repositories.
func (t *Target) findCentral(ctx context.Context, gitDirs []string) (err error) {
	t.root = t.Path
	if len(gitDirs) > 0 {
		t.root = filepath.Dir(filepath.Dir(gitDirs[0]))
	}
	t.hooksPath, err = forgeHooksPath(ctx, t.root)
	return err
}

// central returns the location that gates every repository of a Forgejo, if there is one.
func (t *Target) central() (location, bool) {
	s := location{path: t.hooksPath, forge: t.Forge, dir: t.hooksPath, hooksPath: t.hooksPath, dropIn: true, shared: true, hooks: receiveHooks}
	return s, isGitea(t.Forge) && isCentral(t.hooksPath)
}

// isWholeForgejo reports whether the target's hooks belong in the central folder.
func (t *Target) isWholeForgejo() bool {
	_, ok := t.central()
	return ok && within(t.root, t.Path)
}

// centrallyHooked reports whether our hooks are in the central folder.
func (t *Target) centrallyHooked() bool {
	s, ok := t.central()
	_, _, err := readScript(s.file(preReceive))
	return ok && err == nil
}

// checkNotPartOfCentral refuses to treat some repositories apart from the hooks that serve them all.
func (t *Target) checkNotPartOfCentral() error {
	if t.centrallyHooked() && !t.isWholeForgejo() {
		return fmt.Errorf("the hooks in %s serve all of Forgejo's repositories; name %s, or uninstall there and then install in its parts", t.hooksPath, t.root)
	}
	return nil
}

// standby returns the location that gates a repository which looks bare, and is a
// Forgejo's whose home was not found. Its hooks do nothing unless Forgejo runs them.
func (s location) standby() (location, bool) {
	return location{path: s.path, forge: "forgejo", dir: filepath.Join(s.path, "hooks"), dropIn: true, idle: true, hooks: receiveHooks},
		s.forge == "bare" && strings.HasSuffix(s.path, ".git") && filepath.Base(s.path) != ".git"
}

func onlyUnderForgejo(script []byte) []byte {
	return bytes.Replace(script, []byte("\nprogram="), []byte("\n[ -n \"$GITEA_REPO_NAME\" ] || exit 0 # only Forgejo runs this in place of ../pre-receive\nprogram="), 1)
}

var runsDropIns = regexp.MustCompile(`\.d"?/`)

// checkDispatcher makes sure that git finds the forge's script that runs NAME.d.
func (s location) checkDispatcher(ctx context.Context, hook string) error {
	if !isGitea(s.forge) {
		return nil
	}
	if !s.shared {
		if err := s.checkHooksPath(ctx); err != nil {
			return err
		}
	}
	dispatcher := filepath.Join(cmp.Or(s.hooksPath, s.dir), hook)
	if s.hooksPath == "" && s.forge == "forgejo" && !exists(dispatcher) {
		return nil // it is central, in a home that was not found
	}
	if script, _ := os.ReadFile(dispatcher); runnable(dispatcher) && runsDropIns.Match(script) {
		return nil
	} else if s.hooksPath != "" {
		return fmt.Errorf("the forge's core.hooksPath sends git to %s, which does not run the hooks in %s.d", dispatcher, hook)
	}
	return fmt.Errorf("%s does not run the hooks in %s.d; run \"gitea admin regenerate hooks\"", dispatcher, hook)
}

// checkHooksPath makes sure that a repository's own settings do not send git past the forge's hooks.
func (s location) checkHooksPath(ctx context.Context) error {
	dir, err := git.HooksDir(ctx, s.path, s.path)
	if own, _ := realPath(s.dir); err == nil && dir != own && dir != s.dir && dir != s.hooksPath {
		return fmt.Errorf("core.hooksPath sends git to %s, so the forge's hooks do not run", dir)
	}
	return err
}
