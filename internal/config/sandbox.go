package config

import (
	"cmp"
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
	Env        []string    `toml:"env" doc:"Names, or globs of names, of further variables that carry in."`
	Read       []string    `toml:"read" doc:"Further files and folders that a task may read. Each starts with / or ~/."`
	Siblings   []string    `toml:"siblings" doc:"Other projects' folders that a task may read, without their keys, .env files and .git."`
	Caches     []string    `toml:"caches" doc:"Further folders that a task may read and change. Only the checkout's later tasks see its changes."`
	HostPorts  []int       `toml:"host_ports" doc:"Ports on this machine's loopback that a task reaches unjudged, such as a database's."`
	Sockets    []string    `toml:"sockets" doc:"Unix sockets of this machine that a task reaches unjudged."`
	Publish    []Published `toml:"publish" doc:"Ports inside that appear on this machine's loopback, such as a dev server's. \"8080:3000\" shows 3000 as 8080."`
	ModelHosts Places      `toml:"model_hosts" doc:"Further hosts of an agent's model. Every route there is open, and nothing is judged."`
}

// CheckoutGrants are the grants for one checkout.
type CheckoutGrants struct {
	Path string `toml:"path" doc:"The checkout, starting with / or ~/. Its linked worktrees count as it."`
	Grants
}

// For returns the grants for a checkout that is known by any of the folders.
// The paths in them are absolute.
func (s Sandbox) For(folders ...string) Grants {
	all := Grants{}.With(s.Grants)
	for _, c := range s.Checkouts {
		listed, err := os.Stat(ExpandHome(c.Path))
		if err == nil && slices.ContainsFunc(folders, func(folder string) bool {
			info, err := os.Stat(folder)
			return err == nil && os.SameFile(listed, info)
		}) {
			all = all.With(c.Grants)
		}
	}
	return all
}

// With returns the grants of both, each once. The paths that it adds are absolute.
func (g Grants) With(more Grants) Grants {
	expanded := func(names []string) (paths []string) {
		for _, name := range names {
			paths = append(paths, ExpandHome(name))
		}
		return paths
	}
	return Grants{
		Env: union(g.Env, more.Env), HostPorts: union(g.HostPorts, more.HostPorts), Publish: union(g.Publish, more.Publish),
		Read: union(g.Read, expanded(more.Read)), Siblings: union(g.Siblings, expanded(more.Siblings)),
		Caches: union(g.Caches, expanded(more.Caches)), Sockets: union(g.Sockets, expanded(more.Sockets)),
		ModelHosts: union(g.ModelHosts, more.ModelHosts),
	}
}

func union[S ~[]E, E comparable](list, more S) S {
	for _, element := range more {
		if !slices.Contains(list, element) {
			list = append(slices.Clip(list), element)
		}
	}
	return list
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
	err := s.Check()
	for _, c := range s.Checkouts {
		err = cmp.Or(err, checkPath(c.Path), c.Check())
	}
	if err != nil {
		return fmt.Errorf("in [sandbox], %w", err)
	}
	return nil
}

// Check returns an error unless each grant has the right form.
func (g Grants) Check() (err error) {
	for _, port := range g.HostPorts {
		err = cmp.Or(err, CheckPort(port))
	}
	for _, name := range slices.Concat(g.Read, g.Siblings, g.Caches, g.Sockets) {
		err = cmp.Or(err, checkPath(name))
	}
	for _, name := range g.Env {
		if _, wrong := path.Match(name, ""); wrong != nil || name == "" || strings.Contains(name, "=") {
			name, _, _ = strings.Cut(name, "=")
			return fmt.Errorf("env takes names of variables, without values, and the entry for %q is not one", name)
		}
	}
	return err
}

func checkPath(name string) error {
	if !filepath.IsAbs(name) && !strings.HasPrefix(name, "~/") {
		return fmt.Errorf("the path %q must start with / or ~/", name)
	}
	return nil
}
