package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/urfave/cli/v2"

	"example.com/git-escrow/attest"
	"example.com/git-escrow/hooks"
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

func hookSetup(c *cli.Context) (hooks.Setup, error) {
	setup := hooks.Setup{Audit: c.Bool("audit")}
	var noHome, noProgram error
	setup.Home, noHome = config.FindHome()
	setup.Program, noProgram = thisProgram()
	return setup, errors.Join(noHome, noProgram)
}

func runHookInstall(c *cli.Context) error {
	setup, err := hookSetup(c)
	if err != nil {
		return err
	}
	if c.Bool("pre-push") {
		return installPrePush(c, setup)
	}
	if err := wantArgs(c, 1, 1); err != nil {
		return err
	}
	_, install, err := prepareHookInstall(c, setup, c.Args().First())
	if err != nil {
		return err
	}
	return install()
}

// prepareHookInstall reads the flags, and changes nothing until install is called.
func prepareHookInstall(c *cli.Context, setup hooks.Setup, path string) (target *hooks.Target, install func() error, err error) {
	for _, agent := range c.StringSlice("agent") {
		if err := config.CheckAgent(agent); err != nil {
			return nil, nil, usagef(c, "--agent: %v", err)
		}
	}
	if target, err = findHookTarget(c, setup.Home, path); err == nil {
		err = target.Check()
	}
	if err != nil {
		return nil, nil, err
	}
	listed, err := approversGiven(c)
	return target, func() error {
		target, err := hooks.SetUp(c.Context, target, setup, listed, c.StringSlice("agent"), say)
		if err != nil {
			return err
		}
		err = reportHooks(c, setup.Home, []*hooks.Target{target}, false)
		if err != nil && setup.Audit {
			say("pushes go through unjudged, and on record, until that is mended")
			return nil
		}
		return err
	}, err
}

func findHookTarget(c *cli.Context, home config.Home, path string) (*hooks.Target, error) {
	targets, err := hooks.Targets(c.Context, home, path, c.String("forge"))
	if err != nil {
		return nil, err
	} else if path == "" {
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
			_, err = attest.ParseVerifiers(file)
		}
		if err != nil {
			return nil, fmt.Errorf("cannot use the key of approver %q: %w", name, err)
		}
		listed = append(listed, config.Approver{Name: name, Key: strings.TrimSpace(string(file))})
	}
	return listed, nil
}

func ownClone(c *cli.Context) (*git.Checkout, error) {
	if err := wantArgs(c, 0, 1); err != nil {
		return nil, err
	}
	if err := refuseFlags(c, "--pre-push", "forge", "audit", "approver", "agent"); err != nil {
		return nil, err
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
	by := hooks.WhoAsks()
	if err := hooks.BecomeOwnerOf(c.Args().First()); err != nil {
		return err
	}
	target, err := findHookTarget(c, home, c.Args().First())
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
