// Package toolenv works out what a sandbox needs for the user's tools to work in it:
// toolchains, build caches, variables and package settings, with no credential.
package toolenv

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"example.com/git-escrow/internal/task/sandbox"
	"example.com/git-escrow/policies/data"
)

var (
	managers           = data.Of("sandbox_paths", "manager")
	toolchainVariables = data.Of("sandbox_paths", "variable")
	companions         = data.Of("sandbox_paths", "beside-bin")
	installations      = data.Of("sandbox_paths", "marker")
)

// Toolchains returns read-only mounts that make the programs on PATH, and the
// given ones, work inside as they do here. Nothing in the workspace is looked
// at: a command may have put a symlink there.
func Toolchains(home, workspace string, programs ...string) []sandbox.Mount {
	f := &finder{home: home, workspace: workspace, link: LinkInto(workspace).Path, seen: map[string]bool{}}
	for _, name := range managers {
		f.add(filepath.Join(home, name))
	}
	for _, variable := range toolchainVariables {
		f.add(filepath.Clean(os.Getenv(variable)))
	}
	for _, dir := range filepath.SplitList(os.Getenv("PATH")) {
		f.addFolderOfPrograms(filepath.Clean(dir))
	}
	for _, program := range programs {
		f.addProgram(program)
	}
	var mounts []sandbox.Mount
	for _, path := range f.found {
		if !slices.ContainsFunc(f.found, func(other string) bool { return other != path && sandbox.Within(path, other) }) {
			mounts = append(mounts, sandbox.Mount{Target: path, Optional: true})
		}
	}
	return mounts
}

// installable returns those of the toolchains that package managers install
// into. As caches, they let "pip install" and "npm install -g" work for a task.
func installable(home string, toolchains []sandbox.Mount) (dirs []string) {
	for _, m := range toolchains {
		named := slices.ContainsFunc(toolchainVariables, func(variable string) bool { return filepath.Clean(os.Getenv(variable)) == m.Target })
		if named || slices.Contains(managers, strings.TrimPrefix(m.Target, home+"/")) {
			dirs = append(dirs, m.Target)
		}
	}
	return dirs
}

type finder struct {
	home, workspace string
	link            string // another path into the workspace, or none
	found           []string
	seen            map[string]bool
}

func (f *finder) ours(path string) bool {
	return filepath.IsAbs(path) && !sandbox.Within(path, f.workspace) && (f.link == "" || !sandbox.Within(path, f.link))
}

// tooWide reports whether a folder holds much besides programs.
func (f *finder) tooWide(dir string) bool {
	real, _ := filepath.EvalSymlinks(dir)
	realHome, _ := filepath.EvalSymlinks(f.home)
	return slices.ContainsFunc([]string{f.home, realHome, f.workspace, "/tmp", "/etc", "/var/tmp", "/run", f.home + "/.config", f.home + "/.local/share", f.home + "/share"},
		func(wide string) bool { return sandbox.Within(wide, dir) || real != "" && sandbox.Within(wide, real) })
}

func (f *finder) shown(path string) bool {
	return sandbox.InSystem(path) || slices.ContainsFunc(f.found, func(dir string) bool { return sandbox.Within(path, dir) })
}

func (f *finder) add(path string) {
	if f.ours(path) && !f.shown(path) && exists(path) && !f.tooWide(path) {
		f.found = append(f.found, path)
	}
}

func (f *finder) addFolderOfPrograms(dir string) {
	if !f.ours(dir) || f.seen[dir] || sandbox.InSystem(dir) && !sandbox.Within(dir, "/usr/local") {
		return
	}
	f.seen[dir] = true
	f.add(dir)
	f.addInstallation(dir)
	shown := f.shown(dir)
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if !shown || entry.Type()&fs.ModeSymlink != 0 {
			f.addProgram(filepath.Join(dir, entry.Name()))
		}
	}
}

// addInstallation adds what belongs with a folder of programs.
func (f *finder) addInstallation(dir string) {
	prefix := filepath.Dir(dir)
	if name := filepath.Base(dir); name != "bin" && name != "sbin" || f.shown(prefix) {
		return
	}
	if slices.ContainsFunc(installations, func(mark string) bool { return exists(filepath.Join(prefix, mark)) }) {
		f.add(prefix)
	}
	f.add(dir)
	for _, name := range companions {
		f.add(filepath.Join(prefix, name))
	}
}

// addProgram adds a program, each link on the way to it, and its package.
func (f *finder) addProgram(path string) {
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() || info.Mode()&0o111 == 0 {
		return
	}
	for f.ours(path) && !f.seen[path] {
		f.seen[path] = true
		if modules, _, ok := strings.Cut(path, "/node_modules/"); ok {
			f.add(modules + "/node_modules")
		} else if sandbox.Within(path, "/opt") && strings.Count(path, "/") > 2 && filepath.Base(filepath.Dir(path)) != "bin" {
			f.add(filepath.Dir(path)) // an application that keeps all its files beside its program
		}
		f.addInstallation(filepath.Dir(path))
		f.add(path)
		link, err := os.Readlink(path)
		if err != nil {
			return
		}
		if !filepath.IsAbs(link) {
			link = filepath.Join(filepath.Dir(path), link)
		}
		path = filepath.Clean(link)
	}
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// LinkInto returns the symlink through which the user's shell has come into the
// workspace. Its path is empty if the shell took none.
func LinkInto(workspace string) (link sandbox.File) {
	here, _ := os.Getwd() // which is $PWD, if that is right
	for dir := filepath.Clean(here); dir != filepath.Dir(dir) && !sandbox.Within(dir, workspace); dir = filepath.Dir(dir) {
		if real, err := filepath.EvalSymlinks(dir); err == nil && sandbox.Within(real, workspace) {
			link = sandbox.File{Path: dir, Link: real}
		}
	}
	return link
}
