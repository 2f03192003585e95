package toolenv

import (
	"cmp"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"golang.org/x/sys/unix"

	"example.com/git-escrow/internal/task/sandbox"
	"example.com/git-escrow/internal/text"
)

// pnpmSetup tells pnpm where its store is. Left alone, it would find that no hard
// link leads from the workspace to the home, and choose another. It writes its
// choice into node_modules, and refuses to work there with any other.
func pnpmSetup(home, store string) Setup {
	own, _ := os.ReadFile(inHome(home, ".config/pnpm/rc"))
	// Up to version 10 it takes npm's variables, and npm warns of this one.
	settings := append(cleanSettings(own), "\nstore-dir="+store+"\n"...)
	return Setup{
		Spec: sandbox.Spec{Files: []sandbox.File{{Path: filepath.Join(home, ".config/pnpm/rc"), Content: settings}}},
		Env:  []string{"pnpm_config_store_dir=" + store},
	}
}

// pnpmStore returns the store that pnpm uses for the workspace outside.
func pnpmStore(home, workspace string) string {
	set := cmp.Or(os.Getenv("pnpm_config_store_dir"), os.Getenv("npm_config_store_dir"))
	for _, name := range []string{filepath.Join(home, ".npmrc"), inHome(home, ".config/pnpm/rc"), inHome(home, ".config/pnpm/config.yaml")} {
		if file, _ := text.ReadFile(name); set == "" && strings.Contains(string(file), "store") {
			if found := regexp.MustCompile(`(?m)^\s*(?:store-dir\s*=|storeDir:)(.*)`).FindSubmatch(file); found != nil {
				set = strings.Trim(string(found[1]), " \t\r\"'")
			}
		}
	}
	if below, is := strings.CutPrefix(set, "~/"); is {
		return filepath.Join(home, below)
	} else if set != "" {
		return filepath.Clean(set)
	}
	// On another disk than the home's, it is in the topmost folder that the user can write.
	store, disk := inHome(home, ".local/share/pnpm/store", "PNPM_HOME/store"), diskOf(workspace)
	if diskOf(store) != disk {
		for dir := workspace; dir != "/" && diskOf(dir) == disk; dir = filepath.Dir(dir) {
			if unix.Access(dir, unix.W_OK) == nil {
				store = filepath.Join(dir, ".pnpm-store")
			}
		}
	}
	return store
}

// diskOf identifies the file system that a path is on, or would be on.
func diskOf(path string) uint64 {
	var stat unix.Stat_t
	for unix.Stat(path, &stat) != nil && path != filepath.Dir(path) {
		path = filepath.Dir(path)
	}
	return uint64(stat.Dev) //nolint:unconvert // it is narrower on macOS
}
