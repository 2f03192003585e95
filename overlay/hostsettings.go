package overlay

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"example.com/git-escrow/internal/git"
	"example.com/git-escrow/overlay/internal/nofollow"
)

// setting returns the value in force of a key, which is given in lower case.
func setting(settings []git.Setting, key string) string {
	for _, s := range slices.Backward(settings) {
		if s.Key == key {
			return s.Value
		}
	}
	return ""
}

// settingPath resolves a path that a setting holds, relative to dir.
func settingPath(value, dir string) string {
	if rest, ok := strings.CutPrefix(value, "~/"); ok {
		return filepath.Join(os.Getenv("HOME"), rest)
	}
	if filepath.IsAbs(value) {
		return filepath.Clean(value)
	}
	return filepath.Join(dir, value)
}

func excludesFile(settings []git.Setting, root string) string {
	if value := setting(settings, "core.excludesfile"); value != "" {
		return settingPath(value, root)
	}
	if dir := os.Getenv("XDG_CONFIG_HOME"); dir != "" {
		return filepath.Join(dir, "git", "ignore")
	}
	return settingPath("~/.config/git/ignore", root)
}

// gitFiles returns the paths in the work tree that the user's git runs or
// reads settings from: a hooks folder, a hook's symlink target, an include.
func gitFiles(c *git.Checkout, settings []git.Setting) []string {
	var named []string
	for _, s := range settings {
		switch {
		case s.Value == "":
		case s.Key == "core.hookspath", s.Key == "core.fsmonitor" && strings.Contains(s.Value, "/"):
			named = append(named, settingPath(s.Value, c.Root))
		case s.Key == "include.path", strings.HasPrefix(s.Key, "includeif.") && strings.HasSuffix(s.Key, ".path"):
			named = append(named, settingPath(s.Value, c.CommonDir))
		}
	}
	hooks := filepath.Join(c.CommonDir, "hooks")
	named = append(named, hooks)
	found, _ := os.ReadDir(hooks)
	for _, hook := range found {
		named = append(named, filepath.Join(hooks, hook.Name()))
	}
	var inside []string
	for _, name := range named {
		resolved, _ := filepath.EvalSymlinks(name)
		for _, name := range []string{name, resolved} {
			if strings.HasPrefix(name, c.Root+"/") && !nofollow.Under(name, c.CommonDir) {
				inside = append(inside, nofollow.Relative(name, c.Root))
			}
		}
	}
	slices.Sort(inside)
	return slices.Compact(inside)
}
