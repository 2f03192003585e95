package config

import (
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
)

// Sandbox says what a task gets besides its checkout and the usual toolchains.
type Sandbox struct {
	Grants
	Checkouts []CheckoutGrants `toml:"checkouts" doc:"What the tasks of one checkout get on top of that."`
}

// Grants open the sandbox. Only the operator makes them, never a repository.
type Grants struct {
	Env        []string `toml:"env" doc:"Names, or globs of names, of further variables that carry in."`
	Read       []string `toml:"read" doc:"Further files and folders that a task may read. Each starts with / or ~/."`
	Caches     []string `toml:"caches" doc:"Further folders that a task may read and change. Its changes are dropped."`
	HostPorts  []int    `toml:"host_ports" doc:"Ports on this machine's loopback that a task reaches unjudged, such as a database's."`
	Publish    []int    `toml:"publish" doc:"Ports inside that appear on this machine's loopback, such as a dev server's."`
	ModelHosts Places   `toml:"model_hosts" doc:"Further hosts of an agent's model. Every route there is open, and nothing is judged."`
}

// CheckoutGrants are the grants for one checkout.
type CheckoutGrants struct {
	Path string `toml:"path" doc:"The checkout, starting with / or ~/. Its linked worktrees count as it."`
	Grants
}

// For returns the grants for a checkout that is known by any of the folders.
// The paths in them are absolute.
func (s Sandbox) For(folders ...string) Grants {
	all := Grants{}.with(s.Grants)
	for _, c := range s.Checkouts {
		listed, err := os.Stat(ExpandHome(c.Path))
		if err == nil && slices.ContainsFunc(folders, func(folder string) bool {
			info, err := os.Stat(folder)
			return err == nil && os.SameFile(listed, info)
		}) {
			all = all.with(c.Grants)
		}
	}
	return all
}

func (g Grants) with(more Grants) Grants {
	g.Env = append(g.Env, more.Env...)
	g.HostPorts = append(g.HostPorts, more.HostPorts...)
	g.Publish = append(g.Publish, more.Publish...)
	g.ModelHosts = append(g.ModelHosts, more.ModelHosts...)
	for _, name := range more.Read {
		g.Read = append(g.Read, ExpandHome(name))
	}
	for _, name := range more.Caches {
		g.Caches = append(g.Caches, ExpandHome(name))
	}
	return g
}

// ExpandHome returns a path with the home folder in the place of a leading ~.
func ExpandHome(name string) string {
	if name == "~" || strings.HasPrefix(name, "~/") {
		return filepath.Join(os.Getenv("HOME"), name[1:])
	}
	return filepath.Clean(name)
}

// CheckPort returns an error unless port is a TCP port.
func CheckPort(port int) error {
	if port < 1 || port > 65535 {
		return fmt.Errorf("%d is not a port from 1 to 65535", port)
	}
	return nil
}

func (s Sandbox) check() error {
	grants, paths := []Grants{s.Grants}, []string(nil)
	for _, c := range s.Checkouts {
		grants, paths = append(grants, c.Grants), append(paths, c.Path)
	}
	for _, g := range grants {
		paths = slices.Concat(paths, g.Read, g.Caches)
		for _, port := range slices.Concat(g.HostPorts, g.Publish) {
			if err := CheckPort(port); err != nil {
				return fmt.Errorf("in [sandbox], %w", err)
			}
		}
		for _, name := range g.Env {
			if _, err := path.Match(name, ""); err != nil || name == "" || strings.Contains(name, "=") {
				name, _, _ = strings.Cut(name, "=")
				return fmt.Errorf("sandbox.env takes names of variables, without values, and the entry for %q is not one", name)
			}
		}
	}
	for _, name := range paths {
		if !filepath.IsAbs(name) && !strings.HasPrefix(name, "~/") {
			return fmt.Errorf("the path %q in [sandbox] must start with / or ~/", name)
		}
	}
	return nil
}
