package hooks

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"example.com/git-escrow/attest"
	"example.com/git-escrow/internal/approvers"
	"example.com/git-escrow/internal/config"
)

// SetUp enrols approvers and agents, and installs the hooks. Root becomes the user
// whom they will run as, so SetUp returns the target as that user finds it.
func SetUp(ctx context.Context, t *Target, setup Setup, listed []config.Approver, agents []string, say func(string, ...any)) (_ *Target, err error) {
	by, enrols := WhoAsks(), len(listed)+len(agents) > 0
	owner, foreign := otherOwner(t.Path)
	if foreign {
		if err := owner.giveHome(setup.Home); err != nil {
			return nil, err
		}
	}
	settings, unreadable := config.Load(setup.Home)
	if t.Forge != "bare" && unreadable == nil && len(settings.Approval.Approvers)+len(settings.Approval.Groups)+len(listed) == 0 {
		if foreign {
			listed, err = makeApprover(by, say)
		} else if !setup.Audit && !settings.Forge.Audits() {
			err = errors.New("the hooks' own key must not approve, since the forge's user can read it; " +
				"name an approver with --approver NAME=PUBLIC-KEY-FILE, or run this as root, which makes one")
		}
	}
	if err == nil && foreign {
		if err = owner.become(); err == nil { // and look again, with that user's git settings
			t, err = FindTarget(ctx, t.Path, t.Forge)
		}
	}
	if err != nil {
		return nil, err
	}
	if _, err := exec.LookPath(setup.Program); err != nil {
		return nil, fmt.Errorf("the forge's user cannot run %s; install it where they can, such as /usr/local/bin, and run it from there", setup.Program)
	}
	// An enforcing hook that cannot work would lock everybody out. One that audits is the way back in.
	if err := prepareHome(ctx, setup.Home, listed, agents); err != nil && (!setup.Audit || enrols) {
		return nil, fmt.Errorf("%w; no hook was changed", err)
	}
	if err = Install(ctx, t, setup, by); errors.Is(err, fs.ErrPermission) {
		err = fmt.Errorf("%w; run this as the repositories' owner, or as root", err)
	}
	return t, err
}

// approverKeyFile is where root keeps the key that it approves with at a forge.
func approverKeyFile() string {
	return filepath.Join(os.Getenv("HOME"), ".config", "git-escrow", "approver.pem")
}

// ApproverKey returns the file of the key that SetUp made, or "". It is only for
// a forge's state: on a laptop the local key approves.
func ApproverKey(home config.Home) string {
	if _, made := ownerOf(approverKeyFile()); made && Installed(home) {
		return approverKeyFile()
	}
	return ""
}

// InstalledElsewhere reports whether root has installed a forge's hooks, and home is only root's own default.
func InstalledElsewhere(home config.Home) bool {
	_, made := ownerOf(approverKeyFile())
	return made && os.Getenv("ESCROW_HOME") == "" && !Installed(home)
}

func makeApprover(name string, say func(string, ...any)) ([]config.Approver, error) {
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
	say("%s approves with the key in %s, which the forge's user cannot read", name, path)
	return []config.Approver{{Name: name, Key: strings.TrimSpace(string(key.Public().PEM()))}}, nil
}

// prepareHome makes what is missing of the state, and checks that a hook could use it.
func prepareHome(ctx context.Context, home config.Home, listed []config.Approver, agents []string) error {
	keys, err := approvers.OpenKeys(home)
	if err != nil {
		return err
	}
	for _, a := range listed {
		if given, _ := attest.ParseVerifiers([]byte(a.Key)); given[0] == keys.Current.Verifier() {
			return fmt.Errorf("the key of approver %q is the hooks' own, which the forge's user can read; give that person's key", a.Name)
		}
	}
	if err := os.MkdirAll(home.Config, 0o700); err != nil {
		return err
	}
	if err := Enrol(home, listed, agents); err != nil {
		return err
	}
	_, err = Probe(ctx, home, preReceive)
	return err
}
