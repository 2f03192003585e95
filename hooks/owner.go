package hooks

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/user"
	"path/filepath"
	"strconv"
	"syscall"

	"example.com/git-escrow/internal/approvers"
	"example.com/git-escrow/internal/config"
)

// At a forge the repositories and escrow's state belong to the forge's user, and
// the approver's key does not. Root reads the key and then becomes that user, so
// that it leaves no file behind which the hooks cannot open.

// An owner is the user whom a folder belongs to.
type owner struct{ uid, gid int }

// WhoAsks names the person at the keyboard, for the record.
func WhoAsks() string {
	if os.Getuid() == 0 {
		return cmp.Or(os.Getenv("SUDO_USER"), approvers.LocalPerson())
	}
	return approvers.LocalPerson()
}

func ownerOf(path string) (owner, bool) {
	info, err := os.Stat(path)
	if err != nil {
		return owner{}, false
	}
	stat, ok := info.Sys().(*syscall.Stat_t)
	return owner{int(stat.Uid), int(stat.Gid)}, ok
}

// otherOwner returns a path's owner, if this process is root's and the path is not.
func otherOwner(path string) (owner, bool) {
	o, ok := ownerOf(path)
	return o, ok && os.Getuid() == 0 && o.uid != 0
}

// BecomeOwnerOf gives up root for good, if the path belongs to another user.
func BecomeOwnerOf(path string) error {
	if o, foreign := otherOwner(path); foreign {
		return o.become()
	}
	return nil
}

// BecomeForgeUser makes root the owner of a state folder that hooks use.
func BecomeForgeUser(home config.Home) error {
	if !Installed(home) {
		return nil
	}
	return BecomeOwnerOf(home.State)
}

// become gives up root for good.
func (o owner) become() error {
	approvers.LocalPerson() // it remembers who asked
	dir, groups := "/", []int{o.gid}
	if who, err := user.LookupId(strconv.Itoa(o.uid)); err == nil {
		dir = who.HomeDir
		ids, _ := who.GroupIds()
		for _, id := range ids {
			if gid, err := strconv.Atoi(id); err == nil {
				groups = append(groups, gid)
			}
		}
	}
	if err := errors.Join(syscall.Setgroups(groups), syscall.Setgid(o.gid), syscall.Setuid(o.uid)); err != nil {
		return fmt.Errorf("cannot become the forge's user, %d: %w; run this as that user", o.uid, err)
	}
	// Git gives up where it cannot read its user's settings or its working folder.
	if here, err := os.Getwd(); err != nil || syscall.Access(here, 1) != nil {
		_ = os.Chdir("/")
	}
	return errors.Join(os.Setenv("HOME", dir), os.Unsetenv("XDG_CONFIG_HOME"))
}

// giveHome makes a new state folder the owner's.
func (o owner) giveHome(home config.Home) error {
	if os.Getenv("ESCROW_HOME") == "" {
		return errors.New("the hooks run as the repositories' owner, who cannot read root's files; set ESCROW_HOME to a folder for them, such as /var/lib/git-escrow")
	}
	if has, ok := ownerOf(home.State); ok && has.uid == o.uid {
		return nil
	}
	if entries, _ := os.ReadDir(home.State); len(entries) > 0 {
		return fmt.Errorf("%s does not belong to the repositories' owner; run \"chown -R %d:%d %[1]s\", or set ESCROW_HOME to a new folder", home.State, o.uid, o.gid)
	}
	if err := os.MkdirAll(filepath.Dir(home.State), 0o755); err != nil {
		return err
	}
	return errors.Join(os.MkdirAll(home.State, 0o700), os.Chown(home.State, o.uid, o.gid))
}

// ActsForForge reports whether this process is root's, and home is that of hooks which run as another user.
func ActsForForge(home config.Home) bool {
	_, foreign := otherOwner(home.State)
	return foreign && Installed(home)
}

// GiveToForgeUser makes a new folder writable after BecomeForgeUser.
func GiveToForgeUser(home config.Home, dir string) error {
	if o, foreign := otherOwner(home.State); foreign && Installed(home) {
		return os.Lchown(dir, o.uid, o.gid)
	}
	return nil
}

// BecomeRestorer is BecomeOwnerOf for a state folder that a backup is about to fill.
// Root gives a new one to the user whose backup this is.
func BecomeRestorer(home config.Home, backup string) error {
	if o, foreign := otherOwner(backup); foreign && os.Getenv("ESCROW_HOME") != "" && !exists(home.State) {
		if err := o.giveHome(home); err != nil {
			return err
		}
	}
	return BecomeOwnerOf(home.State)
}
