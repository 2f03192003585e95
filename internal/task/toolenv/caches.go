package toolenv

import (
	"cmp"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"example.com/git-escrow/internal/task/sandbox"
	"example.com/git-escrow/policies/data"
)

// Caches returns overlays on the build caches that this user has, and on more
// folders. Builds inside start warm, and what they write goes to scratch, so
// that nothing built inside is ever used outside.
func Caches(home, workspace, scratch string, more []string) (sandbox.Spec, error) {
	var spec sandbox.Spec
	caches := usualCaches(home)
	for _, dir := range more {
		caches = append(caches, cache{at: dir})
	}
	for i, c := range caches {
		if c.from == "" {
			c.from = c.at
		}
		taken := slices.ContainsFunc(spec.Mounts, func(m sandbox.Mount) bool { return m.Target == c.at })
		if info, err := os.Stat(c.from); err != nil || !info.IsDir() || taken || !filepath.IsAbs(c.at) || sandbox.Within(c.at, workspace) || sandbox.Within(home, c.at) {
			continue
		}
		name := filepath.Join(scratch, strconv.Itoa(i))
		m := sandbox.Mount{Kind: sandbox.Overlay, Target: c.at, Source: c.from, Upper: name + "-upper", Work: name + "-work", Optional: true}
		if err := errors.Join(os.Mkdir(m.Upper, 0o755), os.Mkdir(m.Work, 0o700)); err != nil {
			return sandbox.Spec{}, err
		}
		spec.Mounts = append(spec.Mounts, m)
		if c.clones != "" {
			spec.Hide = append(spec.Hide, filepath.Join(c.from, c.clones))
		}
	}
	return spec, nil
}

type cache struct {
	at, from string // inside, and here if that differs
	clones   string // a folder in it with git clones, whose URLs may hold tokens
}

func usualCaches(home string) []cache {
	in := filepath.Join
	xdg := cmp.Or(os.Getenv("XDG_CACHE_HOME"), in(home, ".cache"))
	goSetting := goSettings(home)
	goPath, _, _ := strings.Cut(cmp.Or(goSetting("GOPATH"), in(home, "go")), ":")
	npm := cmp.Or(os.Getenv("npm_config_cache"), os.Getenv("NPM_CONFIG_CACHE"), in(home, ".npm"))
	cargo := cmp.Or(os.Getenv("CARGO_HOME"), in(home, ".cargo"))
	gradle := cmp.Or(os.Getenv("GRADLE_USER_HOME"), in(home, ".gradle"))
	// Each appears where its tool looks by default, unless a setting that carries in moves it.
	caches := []cache{
		{at: cmp.Or(goSetting("GOCACHE"), in(home, ".cache/go-build")), from: cmp.Or(goSetting("GOCACHE"), in(xdg, "go-build"))},
		{at: cmp.Or(goSetting("GOMODCACHE"), in(goPath, "pkg/mod")), clones: "cache/vcs"},
		{at: in(goPath, "pkg/sumdb")},
		{at: in(goPath, "bin")},
		{at: in(home, ".npm/_cacache"), from: in(npm, "_cacache")},
		{at: in(home, ".cargo/registry"), from: in(cargo, "registry")},
		{at: in(home, ".gradle/caches"), from: in(gradle, "caches")},
		{at: in(home, ".gradle/wrapper"), from: in(gradle, "wrapper")},
	}
	for _, name := range data.Of("sandbox_paths", "xdg-cache") {
		caches = append(caches, cache{at: in(home, ".cache", name), from: in(xdg, name)})
	}
	for _, name := range data.Of("sandbox_paths", "home-cache") {
		caches = append(caches, cache{at: in(home, name)})
	}
	return caches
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
