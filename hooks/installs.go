package hooks

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"slices"

	"example.com/git-escrow/internal/boundary"
	"example.com/git-escrow/internal/config"
)

const installsVersion = 1

// An install is one target of Install. They are kept in a file and not in the
// ledger, so that the admin can change them while the ledger is out of order.
type install struct {
	Path     string `json:"path"`
	Folder   bool   `json:"folder,omitempty"`
	Excluded bool   `json:"excluded,omitempty"` // uninstalled on purpose, within a folder that is not
	Swept    bool   `json:"swept,omitempty"`    // a repository that appears from now on has its history judged
	Setup    Setup  `json:"setup,omitzero"`
}

type installList struct {
	Version  int       `json:"version"`
	Installs []install `json:"installs"`
}

func installsFile(home config.Home) string {
	return filepath.Join(home.State, "forge", "installs.json")
}

// Installed reports whether hooks were ever installed for a home.
func Installed(home config.Home) bool { return exists(installsFile(home)) }

func readInstalls(home config.Home) ([]install, error) {
	file, err := os.ReadFile(installsFile(home))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, fmt.Errorf("cannot tell where hooks are installed: %w; run this as the forge's user or as root, with the hooks' ESCROW_HOME", err)
	}
	var list installList
	if err := json.Unmarshal(file, &list); err != nil {
		return nil, fmt.Errorf("cannot read %s: %w; remove it and run \"git escrow hook install\" again", installsFile(home), err)
	}
	if list.Version > installsVersion {
		return nil, fmt.Errorf("%s was written by a newer git-escrow; upgrade this one", installsFile(home))
	}
	return list.Installs, nil
}

func updateInstalls(home config.Home, change func([]install) []install) error {
	dir, err := home.Dir("forge")
	if err != nil {
		return err
	}
	lock, err := openLocked(dir, os.O_RDONLY)
	if err != nil {
		return err
	}
	defer lock.Close()
	installs, err := readInstalls(home)
	if err != nil {
		return err
	}
	file, err := json.MarshalIndent(installList{installsVersion, change(installs)}, "", "  ")
	if err != nil {
		return err
	}
	return replaceFile(installsFile(home), append(file, '\n'), 0o600)
}

func withoutInstallsIn(installs []install, dir string) []install {
	return slices.DeleteFunc(installs, func(i install) bool { return within(i.Path, dir) })
}

// governing returns the narrowest install that a repository lies in.
func governing(installs []install, gitDir string) (found install, ok bool) {
	for _, i := range installs {
		if within(gitDir, i.Path) && len(i.Path) > len(found.Path) {
			found, ok = i, true
		}
	}
	return found, ok
}

// Targets returns the targets in which hooks were installed for a home, or with
// a path, that one as it was installed.
func Targets(ctx context.Context, home config.Home, path, forgeName string) ([]*Target, error) {
	installs, err := readInstalls(home)
	if err != nil && (path == "" || Installed(home)) { // the hooks at a path name their own home
		return nil, err
	}
	if path != "" {
		dir, _ := realPath(path)
		if known, ok := governing(installs, dir); ok && forgeName == "" {
			t, err := known.target(ctx, path)
			return []*Target{t}, err
		}
		t, err := FindTarget(ctx, path, forgeName)
		return []*Target{t}, err
	}
	var targets []*Target
	for _, i := range installs {
		inAnother := slices.ContainsFunc(installs, func(other install) bool { return other.Path != i.Path && within(i.Path, other.Path) })
		if inAnother || !i.Folder && !exists(i.Path) {
			continue
		}
		t, err := i.target(ctx, i.Path)
		if err != nil {
			return nil, err
		}
		targets = append(targets, t)
	}
	return targets, nil
}

// target looks at a path of the install. What passed for bare then may show its forge now.
func (i install) target(ctx context.Context, path string) (*Target, error) {
	t, err := FindTarget(ctx, path, i.Setup.Forge)
	if err == nil && t.Forge == "bare" && isGitea(t.detected) {
		return FindTarget(ctx, path, "")
	}
	return t, err
}

// A watcher hooks the repositories that appear in installed folders.
type watcher struct {
	b         *boundary.Boundary
	log       *slog.Logger
	locations map[string]location // by git directory, to spare asking git again
}

func (w *watcher) look(ctx context.Context) error {
	installs, err := readInstalls(w.b.Home())
	for _, folder := range installs {
		if !folder.Folder {
			continue
		}
		gitDirs, failed := findRepos(folder.Path)
		err = errors.Join(err, failed)
		for _, gitDir := range gitDirs {
			if own, ok := governing(installs, gitDir); !ok || own.Path == folder.Path {
				err = errors.Join(err, w.hook(ctx, gitDir, folder))
			}
		}
	}
	_ = journalOf(w.b.Home()).drain(ctx, w.b.Store()) // what is left is tried again
	return err
}

func (w *watcher) hook(ctx context.Context, gitDir string, folder install) error {
	if s, ok := w.locations[gitDir]; ok && s.hooked() {
		return nil
	}
	s, err := repoLocation(ctx, gitDir, folder.Setup.Forge)
	if err != nil {
		return err
	}
	if w.locations[gitDir] = s; s.hooked() {
		return nil
	}
	if err := s.install(folder.Setup); err != nil {
		return err
	}
	w.log.Info("hooked", "repository", gitDir)
	return journalOf(w.b.Home()).add(eventInstalled, "serve", gitDir, "it had no hooks")
}

func (s location) hooked() bool {
	if standby, ok := s.standby(); ok && !standby.hooked() {
		return false
	}
	return !slices.ContainsFunc(s.hooks, func(hook string) bool {
		_, _, err := readScript(s.file(hook))
		return err != nil || !runnable(s.file(hook))
	})
}
