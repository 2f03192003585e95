package task

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"example.com/git-escrow/internal/config"
	"example.com/git-escrow/internal/task/advice"
	"example.com/git-escrow/internal/task/lineage"
	"example.com/git-escrow/internal/task/sandbox"
)

// checkGrants refuses those that would bring in the user's keys or escrow's, or a way around the sandbox.
func (r *run) checkGrants(g config.Grants) error {
	own := r.Boundary.Home()
	for _, path := range slices.Concat(g.Read, g.Siblings, g.Caches, g.Sockets) {
		switch real := resolved(path); {
		case sandbox.Within(resolved(userHome()), real):
			return fmt.Errorf("%q holds your whole home folder; grant only the folders that the task needs", path)
		case sandbox.Within(real, resolved(own.State)), sandbox.Within(real, resolved(own.Config)):
			return fmt.Errorf("%q is escrow's own, and cannot be granted", path)
		case isSocket(path) || slices.Contains(g.Sockets, path):
			if err := advice.Barred(path); err != nil {
				return err
			}
		}
	}
	for _, path := range slices.Concat(g.Siblings, g.Sockets) {
		if sandbox.Within(path, r.Checkout.Root) || sandbox.Within(resolved(filepath.Dir(path)), r.Checkout.Root) {
			return fmt.Errorf("%q is in the checkout, where a task could put a link to something else; grant a path outside it", path)
		}
	}
	return nil
}

// checkNewGrants also refuses those that would do nothing, which a person has just typed.
func (r *run) checkNewGrants(g config.Grants) error {
	if err := r.checkGrants(g); err != nil {
		return err
	}
	for _, path := range slices.Concat(g.Read, g.Siblings, g.Sockets) {
		switch _, err := os.Stat(path); {
		case err != nil:
			return fmt.Errorf("cannot grant %q: %w", path, errors.Unwrap(err))
		case r.hides(path):
			return fmt.Errorf("%q holds credentials, and stays outside", path)
		case slices.Contains(g.Sockets, path) && !isSocket(path):
			return fmt.Errorf("%q is not a socket; name the socket itself, such as /run/postgresql/.s.PGSQL.5432", path)
		case slices.Contains(g.Siblings, path) && !isFolder(path):
			return fmt.Errorf("%q is not a folder; grant a file with --read", path)
		}
	}
	for _, credential := range r.Boundary.Settings().Credentials {
		if slices.Contains(g.Env, credential.Env) {
			return fmt.Errorf("%s is the credential for %s, which escrow adds to requests outside; the task does not need it", credential.Env, credential.Host)
		}
	}
	return nil
}

// hides reports whether a path is one that no mount shows.
func (r *run) hides(path string) bool {
	real := resolved(path)
	return slices.ContainsFunc(r.hidden(userHome()), func(hidden string) bool { return sandbox.Within(real, resolved(hidden)) })
}

// siblings shows the granted folders of other projects, without what may hold their secrets.
func (r *run) siblings(ctx context.Context) (spec sandbox.Spec, _ error) {
	for _, dir := range r.grants.Siblings {
		if !isFolder(dir) {
			continue
		}
		files, err := lineage.Survey(ctx, dir, lineage.OnDisk(dir), r.Boundary.Settings().Lineage)
		if err != nil {
			return spec, fmt.Errorf("in %q: %w", dir, err)
		}
		spec.Mounts = append(spec.Mounts, sandbox.Mount{Target: dir, Optional: true})
		for _, name := range append(files.Suspects(), ".git") {
			spec.Hide = append(spec.Hide, filepath.Join(dir, name))
		}
	}
	return spec, nil
}

func isSocket(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode().Type() == os.ModeSocket
}
