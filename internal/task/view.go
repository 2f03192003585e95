package task

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"example.com/git-escrow/internal/config"
	"example.com/git-escrow/internal/git"
	"example.com/git-escrow/internal/task/sandbox"
	"example.com/git-escrow/internal/task/toolenv"
	"example.com/git-escrow/policies/data"
)

// Escrow's own files inside.
const (
	ownFolder   = sandbox.OwnFolder
	ownPrograms = ownFolder + "/bin"
	ownProgram  = ownPrograms + "/git-escrow"
	signProgram = ownFolder + "/sign"
)

// keyFolders hold credentials. They stay hidden even below a folder that is granted.
var keyFolders = data.Of("sandbox_paths", "hidden")

// userHome is the path of the home folder, outside and inside.
func userHome() string {
	if home := filepath.Clean(os.Getenv("HOME")); filepath.IsAbs(home) && home != "/" && home != os.DevNull {
		return home
	}
	return "/home/" + userName()
}

// Absolute returns the path that the kernel takes a name for, though the shell came here through a symlink.
func Absolute(name string) (string, error) {
	if filepath.IsAbs(name) {
		return filepath.Clean(name), nil
	}
	here, err := os.Getwd()
	return filepath.Join(resolved(here), name), err
}

func resolved(path string) string {
	real, _ := filepath.EvalSymlinks(path)
	return cmp.Or(real, path)
}

// checkPlace refuses a checkout or a grant that would bring the user's keys or escrow's in.
func (r *run) checkPlace() error {
	home, own := resolved(userHome()), r.Boundary.Home()
	if sandbox.Within(home, r.Checkout.Root) {
		return fmt.Errorf("the checkout %q holds your home folder, and so your keys; clone it elsewhere and run the task there", r.Checkout.Root)
	}
	for _, dir := range []string{resolved(own.State), resolved(own.Config)} {
		if sandbox.Within(dir, r.Checkout.Root) || sandbox.Within(dir, r.Checkout.CommonDir) {
			return fmt.Errorf("escrow's folder %q is inside the checkout, where the task could change it; point ESCROW_HOME elsewhere", dir)
		}
	}
	if err := r.checkNewGrants(r.Grants); err != nil {
		return err
	}
	if err := r.checkGrants(r.grants); err != nil {
		return fmt.Errorf("under [sandbox] in %s: %w", own.File(), err)
	}
	return nil
}

// distrustCheckout takes the checkout's folders off this process's own PATH,
// where a task could otherwise leave a "git" for escrow to start.
func (r *run) distrustCheckout() error {
	trusted := slices.DeleteFunc(filepath.SplitList(r.path), func(dir string) bool {
		return !filepath.IsAbs(dir) || sandbox.Within(filepath.Clean(dir), r.Checkout.Root) || sandbox.Within(resolved(dir), r.Checkout.Root)
	})
	return os.Setenv("PATH", strings.Join(trusted, ":"))
}

// A view is what a sandbox of the task holds, apart from the checkout.
type view struct {
	sandbox.Spec
	env        []string
	toolchains []sandbox.Mount
}

func (v *view) add(part toolenv.Setup) {
	v.Add(part.Spec)
	v.env = slices.Concat(v.env, part.Env)
}

// baseView holds the system, the user's toolchains and escrow's program.
func (r *run) baseView(ctx context.Context) (view, error) {
	self, err := os.Executable()
	if err != nil {
		return view{}, fmt.Errorf("cannot find escrow's own program: %w", err)
	}
	home := userHome()
	v := view{Spec: sandbox.System(userName(), home)}
	v.Hide, v.Key = r.hidden(home), r.Boundary.Home().KeyFile()
	v.toolchains = slices.DeleteFunc(toolenv.Toolchains(home, r.Checkout.Root, r.program), func(m sandbox.Mount) bool {
		real := resolved(m.Target)
		return slices.ContainsFunc(v.Hide, func(hidden string) bool { return sandbox.Within(real, hidden) })
	})
	v.Mounts = slices.Concat(v.Mounts, v.toolchains, []sandbox.Mount{{Target: ownProgram, Source: self}})
	// A hook that escrow installed names the program by its path here.
	for _, path := range append([]string{self}, r.grants.Read...) {
		if !sandbox.Within(path, r.Checkout.Root) {
			v.Mounts = append(v.Mounts, sandbox.Mount{Target: path, Optional: true})
		}
	}
	v.Files = append(v.Files, toolenv.PackageSettings(home, v.toolchains)...)
	siblings, err := r.siblings(ctx)
	if err != nil {
		return view{}, err
	}
	v.Add(siblings)
	v.Files = append(v.Files, sandbox.File{Path: signProgram, Mode: 0o755, Content: []byte("#!/bin/sh\nexec " + ownProgram + " __sign \"$@\"\n")})
	v.env = []string{"HOME=" + home, "PATH=" + ownPrograms + ":" + r.path, "GIT_CONFIG_NOSYSTEM=1", "GIT_TERMINAL_PROMPT=0"}
	return v, nil
}

// followLink makes the path by which the user came into the checkout lead there
// inside too. It returns the name of the folder that the command starts in.
func (c *confinement) followLink() string {
	link := toolenv.LinkInto(c.Checkout.Root)
	if link.Path == "" || slices.ContainsFunc(c.inside.Mounts, func(m sandbox.Mount) bool { return sandbox.Within(m.Target, link.Path) }) {
		return c.Checkout.folder
	}
	c.inside.Files = append(c.inside.Files, link)
	here, _ := os.Getwd()
	return here
}

// hidden lists what no mount may show by holding it.
func (r *run) hidden(home string) []string {
	paths := []string{r.Boundary.Home().State, r.Boundary.Home().Config, os.Getenv("SSH_AUTH_SOCK")}
	for _, name := range keyFolders {
		paths = append(paths, filepath.Join(home, name))
	}
	for _, credential := range r.Boundary.Settings().Credentials {
		paths = append(paths, config.ExpandHome(credential.File))
	}
	for _, real := range r.remotes {
		if path := git.RepoName(real.url); path != r.Checkout.CommonDir && path != r.Checkout.GitDir && !sandbox.Within(path, r.Checkout.Root) {
			paths = append(paths, path)
		}
	}
	return slices.DeleteFunc(paths, func(path string) bool { return !filepath.IsAbs(path) })
}

// userVariables returns the user's variables that carry in. A credential that
// escrow adds outside never does, whatever glob its name matches.
func (r *run) userVariables() []string {
	return slices.DeleteFunc(toolenv.Environment(r.grants.Env), func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		return slices.ContainsFunc(r.Boundary.Settings().Credentials, func(c config.Credential) bool { return c.Env == name })
	})
}
