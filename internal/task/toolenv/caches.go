package toolenv

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"example.com/git-escrow/internal/task/sandbox"
	"example.com/git-escrow/policies/data"
)

// A Setup is a part of a sandbox, with the variables that tell programs of it.
type Setup struct {
	sandbox.Spec
	Env []string
}

// Caches says where a task's writes to the user's caches and toolchains go. None reaches the real folder.
type Caches struct {
	Home, Workspace string
	Kept            string   // takes what goes to a cache; it may hold what an earlier task wrote
	Scratch         string   // an empty folder on the same file system, for the rest
	More            []string // further caches
	Toolchains      []sandbox.Mount
	NoMounts        bool // there are no overlays, so the user's own caches are left out

	unborn map[string]string // where in Kept each cache goes that nobody has yet, by its path inside
}

type cache struct {
	at, from string // inside, and here if that differs
	clones   string // a folder in it with git clones, whose URLs may hold tokens
	dropped  bool   // it holds programs that are on PATH
}

// Setup returns an overlay on each cache that this user has, so that builds start
// warm, and what earlier tasks have left of each other one.
func (all *Caches) Setup() (Setup, error) {
	all.unborn = map[string]string{}
	caches, setup := usualCaches(all.Home, all.Workspace)
	if all.NoMounts {
		// Only in variables are paths replaced, and not in the tools' files.
		setup = Setup{Env: slices.Concat(setup.Env, []string{"GOCACHE=" + caches[0].at, "GOMODCACHE=" + caches[1].at})}
	}
	for _, dir := range installable(all.Home, all.Toolchains) {
		caches = append(caches, cache{at: dir, dropped: true})
	}
	for _, dir := range all.More {
		caches = append(caches, cache{at: dir})
	}
	link := cmp.Or(LinkInto(all.Workspace).Path, all.Workspace)
	for _, c := range caches {
		taken := slices.ContainsFunc(setup.Mounts, func(m sandbox.Mount) bool { return m.Target == c.at })
		if taken || !filepath.IsAbs(c.at) || sandbox.Within(c.at, all.Workspace) || sandbox.Within(c.at, link) || sandbox.Within(all.Home, c.at) {
			continue
		}
		if err := all.add(&setup.Spec, c); err != nil {
			return Setup{}, fmt.Errorf("cannot make the task's caches: %w", err)
		}
	}
	return setup, nil
}

func (all *Caches) add(spec *sandbox.Spec, c cache) error {
	from, name := cmp.Or(c.from, c.at), fmt.Sprintf("%.8x", sha256.Sum256([]byte(c.at)))
	writes := filepath.Join(all.Kept, name)
	if c.dropped {
		writes = filepath.Join(all.Scratch, name)
	}
	// Overlayfs is never given a folder that a task could write to directly.
	own, upper := writes+"-own", writes+"-upper"
	if info, err := os.Stat(from); err != nil || !info.IsDir() || all.NoMounts {
		if c.dropped || err == nil && !info.IsDir() {
			return nil
		}
		// Most tasks use few of these, and a mount for each would slow every start.
		parent := filepath.Dir(all.Workspace)
		beside := sandbox.Within(c.at, parent) && !sandbox.Within(all.Home, parent)
		if sandbox.Within(c.at, all.Home) && !beside && !exists(own) && err != nil {
			all.unborn[c.at] = own
			return nil
		}
		spec.Mounts = append(spec.Mounts, sandbox.Mount{Kind: sandbox.Bind, Target: c.at, Source: own, Optional: true})
		return openFolder(own)
	}
	work := filepath.Join(all.Scratch, name+"-work")
	spec.Mounts = append(spec.Mounts, sandbox.Mount{Kind: sandbox.Overlay, Target: c.at, Source: from, Upper: upper, Work: work, Optional: true})
	if c.clones != "" {
		spec.Hide = append(spec.Hide, filepath.Join(from, c.clones))
	}
	return errors.Join(sandbox.RemoveAll(own), openFolder(upper), os.Mkdir(work, 0o700))
}

// Adopt moves the caches that a task has begun in its home to the kept ones. That
// home is the folder left on the host, and nothing may be running in it.
func (all *Caches) Adopt(left string) {
	left, err := filepath.EvalSymlinks(left)
	if err != nil {
		return
	}
	for at, own := range all.unborn {
		begun := filepath.Join(left, strings.TrimPrefix(at, all.Home))
		// The task may have put a symlink anywhere on the way.
		if info, err := os.Lstat(begun); err == nil && info.IsDir() {
			if real, _ := filepath.EvalSymlinks(begun); real == begun {
				_ = os.Rename(begun, own) // else the next task begins again
			}
		}
	}
}

// openFolder makes a folder, or takes back what an earlier task has done to its mode.
func openFolder(dir string) error {
	if os.Chmod(dir, 0o755) == nil {
		return nil
	}
	return os.Mkdir(dir, 0o755)
}

func usualCaches(home, workspace string) (caches []cache, setup Setup) {
	in := filepath.Join
	goSetting := goSettings(home)
	goPath, _, _ := strings.Cut(cmp.Or(goSetting("GOPATH"), in(home, "go")), ":")
	store := pnpmStore(home, workspace)
	if _, err := exec.LookPath("pnpm"); err == nil || exists(in(workspace, "package.json")) {
		setup = pnpmSetup(home, store)
	}
	caches = []cache{
		{at: cmp.Or(goSetting("GOCACHE"), in(home, ".cache/go-build")), from: cmp.Or(goSetting("GOCACHE"), inHome(home, ".cache/go-build"))},
		{at: cmp.Or(goSetting("GOMODCACHE"), in(goPath, "pkg/mod")), clones: "cache/vcs"},
		{at: in(goPath, "pkg/sumdb")},
		{at: in(goPath, "bin"), dropped: true},
		{at: store},
	}
	for _, row := range data.Table("caches") {
		c := cache{at: in(home, row[1]), from: inHome(home, row[1], row[2:]...)}
		if row[0] == "pinned" && c.at != c.from {
			c.at, setup.Env = c.from, append(setup.Env, row[2]+"="+c.from)
		}
		caches = append(caches, c)
	}
	return caches, setup
}

var xdgFolders = map[string]string{".cache": "XDG_CACHE_HOME", ".config": "XDG_CONFIG_HOME", ".local/share": "XDG_DATA_HOME", ".local/state": "XDG_STATE_HOME"}

// Movers lists the variables that move a cache. No task misses them, since its caches are where its tools look.
func Movers() (names []string) {
	for _, row := range data.Table("caches") {
		for _, mover := range row[2:] {
			name, _, _ := strings.Cut(mover, "/")
			names = append(names, name)
		}
	}
	return names
}

// inHome returns where this user has what is usually at name in a home. Each
// mover is a variable that moves it, and may go on with a path below that.
func inHome(home, name string, movers ...string) string {
	for usual, variable := range xdgFolders {
		if below, is := strings.CutPrefix(name, usual+"/"); is {
			movers = append(slices.Clone(movers), variable+"/"+below)
		}
	}
	for _, mover := range movers {
		if variable, below, _ := strings.Cut(mover, "/"); filepath.IsAbs(os.Getenv(variable)) {
			return filepath.Join(os.Getenv(variable), below)
		}
	}
	return filepath.Join(home, name)
}

// goSettings returns what "go env" would say of a setting that the user has made.
func goSettings(home string) func(name string) string {
	file, _ := os.ReadFile(filepath.Join(configHome(home), "go/env"))
	return func(name string) string {
		_, value, _ := strings.Cut("\n"+string(file), "\n"+name+"=")
		value, _, _ = strings.Cut(value, "\n")
		if value = cmp.Or(os.Getenv(name), value); !filepath.IsAbs(value) {
			return ""
		}
		return filepath.Clean(value)
	}
}

func configHome(home string) string {
	return cmp.Or(os.Getenv("XDG_CONFIG_HOME"), filepath.Join(home, ".config"))
}
