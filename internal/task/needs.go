package task

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"maps"
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"

	"example.com/git-escrow/internal/boundary"
	"example.com/git-escrow/internal/config"
	"example.com/git-escrow/internal/git"
	"example.com/git-escrow/internal/outbox/registry"
	"example.com/git-escrow/internal/task/advice"
	"example.com/git-escrow/internal/task/lineage"
	"example.com/git-escrow/internal/task/profile"
	"example.com/git-escrow/internal/task/sandbox"
	"example.com/git-escrow/internal/task/toolenv"
)

// A Need is one thing that a task needs, as it was found.
type Need struct {
	Name  string
	Found string // what there is, if it is met
	Lack  bool   // Found is something that a task will not have, and may not miss
	Err   error  // names the remedy
}

// Needs tries each need of a task in the current folder. It leaves out those
// that depend on one which has failed.
func Needs(ctx context.Context) iter.Seq[Need] {
	return func(yield func(Need) bool) {
		wanted := true
		try := func(name string, check func() (string, error)) bool {
			if !wanted {
				return false
			}
			found, err := check()
			wanted = yield(Need{Name: name, Found: found, Err: err})
			return err == nil
		}
		home, homeErr := config.FindHome()
		hasGit := try("git", func() (string, error) { return git.CheckVersion(ctx) })
		try("state", func() (string, error) {
			return home.State, firstError(homeErr, func() error { return tryState(ctx, home) })
		})
		try("sandbox", func() (string, error) { return trySandbox(ctx, home) })
		for _, agent := range profile.Names(home) {
			if path, err := exec.LookPath(agent); err == nil {
				try(agent, func() (string, error) { _, err := profile.Load(home, agent); return path, err })
			}
		}
		if hasGit {
			checkoutNeeds(ctx, try)
		}
		for _, need := range lacks(ctx, home) {
			wanted = wanted && yield(need)
		}
	}
}

func firstError(err error, next func() error) error {
	if err != nil {
		return err
	}
	return next()
}

func checkoutNeeds(ctx context.Context, try func(string, func() (string, error)) bool) {
	checkout, err := FindCheckout(ctx)
	if errors.Is(err, git.ErrNoRepository) {
		try("checkout", func() (string, error) { return "none here; in one, its remotes and signing are tried too", nil })
		return
	}
	if err != nil {
		try("checkout", func() (string, error) { return "", err })
		return
	}
	try("checkout", func() (string, error) { return checkout.Root, nil })
	for _, real := range findRemotes(checkout.repositories[:1]) {
		try("remote", func() (string, error) { return real.name + " answers", tryRemote(ctx, real) })
	}
	if s := (signer{checkout.repositories[0].settings, checkout.Root}); s.enabled() {
		try("signing", func() (string, error) {
			_, err := s.signPayload(ctx, []byte("git escrow doctor\n"))
			return "commits can be signed outside the sandbox", err
		})
	}
}

// lacks looks at the checkout and the user's settings for what a task will miss.
func lacks(ctx context.Context, home config.Home) (needs []Need) {
	checkout, err := FindCheckout(ctx)
	if err != nil {
		return nil // which has been said
	}
	b, err := boundary.Open(ctx, home)
	if err != nil {
		return nil
	}
	defer b.Close()
	r := newRun(b, Options{Checkout: checkout})
	v, err := r.baseView(ctx)
	if err = cmp.Or(r.checkPlace(), checkPorts(r.grants), err); err != nil {
		return []Need{{Name: "settings", Err: err}}
	}
	mirrors := registry.FindMirrors(os.Environ())
	v.env = slices.Concat(v.env, r.userVariables(), mirrors.Env, mirrors.Variables)
	lack := func(name string, lines ...string) {
		for _, line := range lines {
			needs = append(needs, Need{Name: name, Found: line, Lack: true})
		}
	}
	for _, path := range slices.Concat(r.grants.Read, r.grants.Siblings, r.grants.Sockets) {
		if !exists(path) {
			lack("settings", fmt.Sprintf("%q is granted and is not there; see [sandbox] in %s", path, home.File()))
		}
	}
	for _, name := range unreachableSubmodules(checkout.repositories[0], r.remotes) {
		lack("submodule", fmt.Sprintf("a task cannot clone %q; run \"git submodule init\" first", name))
	}
	_, withheld := toolenv.ToolSettings(userHome(), checkout.Root, r.grants.Read)
	lack("settings", advice.Settings(withheld)...)
	described := r.asAdvice(v)
	_, siblings := described.Siblings(lineage.OnDisk(checkout.Root))
	lack("folder", siblings...)
	lack("variable", described.NamedVariables(ctx)...)
	lack("port", described.NamedPorts(ctx, r.grants)...)
	for _, path := range slices.Compact(slices.Sorted(maps.Values(advice.UsualSockets()))) {
		if !slices.ContainsFunc(r.grants.Sockets, func(granted string) bool { return resolved(granted) == resolved(path) }) {
			lack("socket", advice.Socket(path))
		}
	}
	return needs
}

// tryState opens the settings, the ledger and the key, and compiles the policy.
func tryState(ctx context.Context, home config.Home) error {
	b, err := boundary.Open(ctx, home)
	if err != nil {
		return err
	}
	defer b.Close()
	return b.Policy().Compile(ctx)
}

// aboutSandbox is what a person should know of each back end.
var aboutSandbox = map[string]string{
	sandbox.Landlock: "; a task works at another path than the checkout's, and without /tmp. With user namespaces it would have both",
	sandbox.Seatbelt: "; a task works at another path than the checkout's, and without /tmp. Escrow's authors have not yet run this on a Mac",
}

func trySandbox(ctx context.Context, home config.Home) (string, error) {
	box, err := sandbox.Start()
	if err != nil {
		return "", err
	}
	defer box.Close()
	listener, err := box.Listen(anyPort)
	if err != nil {
		return "", err
	}
	defer listener.Close()
	spec := sandbox.System(userName(), userHome())
	spec.Key, spec.Hide = home.KeyFile(), []string{home.State}
	if err := box.Build(spec); err != nil {
		return "", err
	}
	said := &shortText{}
	status, err := box.Run(ctx, sandbox.Command{Args: []string{"sh", "-c", "true"}, Env: []string{"PATH=" + os.Getenv("PATH") + ":/bin"}, Dir: "/", Stderr: said})
	if err == nil && status != 0 {
		err = fmt.Errorf("a shell ends with status %d in the sandbox: %s", status, strings.TrimSpace(string(*said)))
	}
	return box.Name() + ", which a probe could not get out of" + aboutSandbox[box.Name()], err
}

func tryRemote(ctx context.Context, real *remote) error {
	ctx, cancel := context.WithTimeoutCause(ctx, time.Minute, errors.New("there was no answer in a minute"))
	defer cancel()
	upstream, err := real.checkout.Upstream(ctx, real.url)
	if err == nil {
		_, err = upstream.List(ctx)
	}
	if err != nil {
		return fmt.Errorf("%s: %s; make \"git fetch %[1]s\" work outside escrow", real.name, toolenv.WithoutLogins(err.Error()))
	}
	return nil
}
