package task

import (
	"bytes"
	"cmp"
	"fmt"
	"os"
	"path/filepath"

	"example.com/git-escrow/internal/config"
	"example.com/git-escrow/internal/git"
	"example.com/git-escrow/internal/task/sandbox"
	"example.com/git-escrow/internal/text"
)

// linkedHooks shows the hooks that symlinks lead to outside the checkout, which
// git would skip in silence. A repository can bring such a link, so only a program
// is shown. For any other file the hook fails, and says why.
func linkedHooks(top repository) (spec sandbox.Spec) {
	dir := git.AbsoluteURL(config.ExpandHome(cmp.Or(top.settings.get("core.hookspath"), filepath.Join(top.CommonDir, "hooks"))), top.Root)
	copied := func(path string) bool { return sandbox.Within(path, top.Root) || sandbox.Within(path, top.CommonDir) }
	follow := func(path string) string {
		for range 8 {
			target, err := os.Readlink(path)
			if err != nil {
				break
			}
			if path = git.AbsoluteURL(target, filepath.Dir(path)); !copied(path) {
				break
			}
		}
		return path
	}
	if copied(dir) {
		dir = follow(dir)
	}
	hooks, _ := os.ReadDir(dir)
	for _, hook := range hooks {
		place := filepath.Join(dir, hook.Name())
		if copied(dir) || dir == config.ExpandHome(top.settings.get("core.hookspath")) { // which is shown whole
			if hook.Type()&os.ModeSymlink == 0 {
				continue
			}
			place = follow(place)
		}
		info, err := os.Stat(place)
		if err != nil || copied(place) || filepath.Ext(hook.Name()) != "" || !info.Mode().IsRegular() || info.Mode()&0o111 == 0 {
			continue
		}
		if isProgram(place) {
			spec.Mounts = append(spec.Mounts, sandbox.Mount{Target: place, Source: resolved(place)})
			continue
		}
		said := fmt.Sprintf("escrow: the hook %s leads to %q, which does not start with \"#!\"; add that line outside the task", hook.Name(), place)
		spec.Files = append(spec.Files, sandbox.File{Path: place, Mode: 0o755, Content: []byte("#!/bin/sh\nprintf '%s\\n' " + text.ShellQuote(said) + " >&2\nexit 1\n")})
	}
	return spec
}

func isProgram(path string) bool {
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer file.Close()
	start := make([]byte, 4)
	_, _ = file.Read(start)
	return bytes.HasPrefix(start, []byte("#!")) || string(start) == "\x7fELF"
}
