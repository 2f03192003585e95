package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/urfave/cli/v2"

	"example.com/git-escrow/attest"
	"example.com/git-escrow/hooks"
	"example.com/git-escrow/internal/approvers"
	"example.com/git-escrow/internal/config"
	"example.com/git-escrow/internal/git"
	"example.com/git-escrow/internal/text"
)

// thisProgram returns the path by which a hook should run this program. The one
// that it was called by may be a link that outlasts an upgrade.
func thisProgram() (string, error) {
	self, err := os.Executable()
	if err != nil {
		return "", err
	}
	called, _ := exec.LookPath(os.Args[0])
	a, errA := os.Stat(self)
	b, errB := os.Stat(called)
	if errA == nil && errB == nil && os.SameFile(a, b) {
		return filepath.Abs(called)
	}
	return self, nil
}

func runHookInstall(c *cli.Context) error {
	setup := hooks.Setup{Audit: c.Bool("audit")}
	var noHome, noProgram error
	setup.Home, noHome = config.FindHome()
	setup.Program, noProgram = thisProgram()
	if err := errors.Join(noHome, noProgram); err != nil {
		return err
	}
	if c.Bool("pre-push") {
		return installPrePush(c, setup)
	}
	if err := wantArgs(c, 1, 1); err != nil {
		return err
	}
	for _, agent := range c.StringSlice("agent") {
		if err := config.CheckAgent(agent); err != nil {
			return usagef(c, "--agent: %v", err)
		}
	}
	by := whoAsks()
	target, listed, err := prepareInstall(c, setup)
	if err != nil {
		return err
	}
	if _, err := exec.LookPath(setup.Program); err != nil {
		return fmt.Errorf("the forge's user cannot run %s; install it where they can, such as /usr/local/bin, and run it from there", setup.Program)
	}
	// An enforcing hook that cannot work would lock everybody out. One that audits is the way back in.
	if err := prepareHome(c, setup.Home, listed); err != nil && (!setup.Audit || c.IsSet("approver") || c.IsSet("agent")) {
		return fmt.Errorf("%w; no hook was changed", err)
	}
	if err := hooks.Install(c.Context, target, setup, by); errors.Is(err, fs.ErrPermission) {
		return fmt.Errorf("%w; run this as the repositories' owner, or as root", err)
	} else if err != nil {
		return err
	}
	err = reportHooks(c, setup.Home, []*hooks.Target{target}, false)
	if err != nil && setup.Audit {
		say("pushes go through unjudged, and on record, until that is mended")
		return nil
	}
	return err
}

// prepareInstall does what needs the rights of whoever asks, and then becomes
// the user that the hooks will run as.
func prepareInstall(c *cli.Context, setup hooks.Setup) (*hooks.Target, []config.Approver, error) {
	target, err := findHookTarget(c, setup.Home)
	if err == nil {
		err = target.Check()
	}
	if err != nil {
		return nil, nil, err
	}
	listed, err := approversGiven(c)
	if err != nil {
		return nil, nil, err
	}
	owner, foreign := otherOwner(target.Path)
	if foreign {
		if err := owner.giveHome(setup.Home); err != nil {
			return nil, nil, err
		}
	}
	settings, unreadable := config.Load(setup.Home)
	if target.Forge != "bare" && unreadable == nil && len(settings.Approval.Approvers)+len(listed) == 0 {
		if foreign {
			listed, err = makeApprover()
		} else if !setup.Audit && !settings.Forge.Audits() {
			err = errors.New("the hooks' own key must not approve, since the forge's user can read it; " +
				"name an approver with --approver NAME=PUBLIC-KEY-FILE, or run this as root, which makes one")
		}
	}
	if err == nil && foreign {
		if err = owner.become(); err == nil { // and look again, with that user's git settings
			target, err = hooks.FindTarget(c.Context, target.Path, target.Forge)
		}
	}
	return target, listed, err
}

func findHookTarget(c *cli.Context, home config.Home) (*hooks.Target, error) {
	targets, err := hooks.Targets(c.Context, home, c.Args().First(), c.String("forge"))
	if err != nil {
		return nil, err
	} else if c.Args().First() == "" {
		return nil, usagef(c, "PATH is empty")
	}
	return targets[0], nil
}

func approversGiven(c *cli.Context) (listed []config.Approver, err error) {
	for _, given := range c.StringSlice("approver") {
		name, path, ok := strings.Cut(given, "=")
		if !ok || name == "" {
			return nil, usagef(c, "--approver takes NAME=FILE, not %q", given)
		}
		if rest, ok := strings.CutPrefix(path, "~/"); ok { // a shell leaves it alone after "="
			path = filepath.Join(os.Getenv("HOME"), rest)
		}
		file, err := text.ReadFile(path)
		if err == nil {
			_, err = attest.ParsePublicKeys(file)
		}
		if err != nil {
			return nil, fmt.Errorf("cannot use the key of approver %q: %w", name, err)
		}
		listed = append(listed, config.Approver{Name: name, Key: strings.TrimSpace(string(file))})
	}
	return listed, nil
}

// approverKeyFile is where root keeps the key that it approves with at a forge.
func approverKeyFile() string {
	return filepath.Join(os.Getenv("HOME"), ".config", "git-escrow", "approver.pem")
}

func makeApprover() ([]config.Approver, error) {
	path := approverKeyFile()
	if !filepath.IsAbs(path) {
		return nil, errors.New("there is no home folder for an approver's key; set HOME, or give --approver")
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return nil, err
	}
	key, err := attest.OpenKey(path)
	if err != nil {
		return nil, err
	}
	say("%s approves with the key in %s, which the forge's user cannot read", whoAsks(), path)
	return []config.Approver{{Name: whoAsks(), Key: strings.TrimSpace(string(key.Public().PEM()))}}, nil
}

// prepareHome makes what is missing of the state, and checks that a hook could use it.
func prepareHome(c *cli.Context, home config.Home, listed []config.Approver) error {
	keys, err := approvers.OpenKeys(home)
	if err != nil {
		return err
	}
	for _, a := range listed {
		if given, _ := attest.ParsePublicKeys([]byte(a.Key)); given[0] == keys.Current.Public() {
			return fmt.Errorf("the key of approver %q is the hooks' own, which the forge's user can read; give that person's key", a.Name)
		}
	}
	if err := os.MkdirAll(home.Config, 0o700); err != nil {
		return err
	}
	if err := hooks.Enrol(home, listed, c.StringSlice("agent")); err != nil {
		return err
	}
	_, err = hooks.Probe(c.Context, home, "pre-receive")
	return err
}

func ownClone(c *cli.Context) (*git.Checkout, error) {
	if err := wantArgs(c, 0, 1); err != nil {
		return nil, err
	}
	for _, flag := range []string{"forge", "audit", "approver", "agent"} {
		if c.IsSet(flag) {
			return nil, usagef(c, "--%s does not go with --pre-push", flag)
		}
	}
	return git.Find(c.Context, filepath.Clean(c.Args().First()))
}

func installPrePush(c *cli.Context, setup hooks.Setup) error {
	checkout, err := ownClone(c)
	if err == nil {
		err = hooks.InstallPrePush(c.Context, checkout, setup)
	}
	if err == nil {
		say("pushes from %s now get advice only: nothing is stopped, recorded or attested, and --no-verify skips it", checkout.Root)
	}
	return err
}

func runHookUninstall(c *cli.Context) error {
	if c.Bool("pre-push") {
		return uninstallPrePush(c)
	}
	if err := wantArgs(c, 1, 1); err != nil {
		return err
	}
	home, err := config.FindHome()
	if err != nil {
		return err
	}
	by := whoAsks()
	if err := becomeOwnerOf(c.Args().First()); err != nil {
		return err
	}
	target, err := findHookTarget(c, home)
	if err != nil {
		return err
	}
	removed, err := hooks.Uninstall(c.Context, target, home, by)
	if removed > 0 {
		say("removed the hooks from %s; pushes there are no longer judged", text.Count(removed, "place"))
	} else if err == nil {
		say("%s had no hooks of escrow's", target.Path)
	}
	return err
}

func uninstallPrePush(c *cli.Context) error {
	checkout, err := ownClone(c)
	if err != nil {
		return err
	}
	removed, err := hooks.UninstallPrePush(c.Context, checkout)
	if removed {
		say("removed the pre-push hook from %s", checkout.Root)
	} else if err == nil {
		say("%s had no pre-push hook of escrow's", checkout.Root)
	}
	return err
}
