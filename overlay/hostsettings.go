package overlay

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"example.com/git-escrow/internal/config"
	roles "example.com/git-escrow/internal/facts/manifest"
	"example.com/git-escrow/internal/facts/match"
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

// commandKeys are the ends of the names of the settings whose value git runs.
const commandKeys = ".textconv .command .cmd .clean .smudge .process .driver .helper .program .external .editor .pager .sshcommand .askpass .fsmonitor .difffilter"

// startedFiles returns the paths in the work tree that git's hooks and commands
// start, and those that other tools' settings do, even if git ignores them.
func startedFiles(c *git.Checkout, settings []git.Setting, limit config.Size) []string {
	var commands []string
	add := func(code string) { commands = append(commands, strings.ReplaceAll(code, c.Root+"/", "./")) }
	for _, s := range settings {
		if match.Suffix(s.Key, commandKeys) || strings.HasPrefix(s.Key, "pager.") {
			add(strings.TrimPrefix(s.Value, "!"))
		}
	}
	dir := settingPath(cmp.Or(setting(settings, "core.hookspath"), filepath.Join(c.CommonDir, "hooks")), c.Root)
	hooks, _ := os.ReadDir(dir)
	for _, hook := range hooks {
		name := filepath.Join(dir, hook.Name())
		if info, err := os.Stat(name); err == nil && info.Mode().IsRegular() && info.Size() <= int64(limit) && !strings.HasSuffix(name, ".sample") {
			code, _ := os.ReadFile(name) // git cannot run it either
			add(string(code))
		}
	}
	// What a package manager has installed is no more guarded here than when a person runs it.
	return slices.DeleteFunc(roles.Started(os.DirFS(c.Root), commands, int64(limit)), func(name string) bool { return isBuildOutput(name, false) })
}
