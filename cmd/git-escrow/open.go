package main

import (
	"github.com/urfave/cli/v2"

	"example.com/git-escrow/hooks"
	"example.com/git-escrow/internal/boundary"
	"example.com/git-escrow/internal/config"
	"example.com/git-escrow/internal/fsutil/reserve"
	"example.com/git-escrow/internal/outbox"
	"example.com/git-escrow/internal/service/protect"
	"example.com/git-escrow/internal/service/pulls"
	"example.com/git-escrow/internal/task/lineage/unlabel"
	"example.com/git-escrow/internal/task/profile"
	"example.com/git-escrow/overlay"
	"example.com/git-escrow/shadowremote"
)

// open opens the boundary with every door, and first finishes whatever a crash
// left half done. The caller closes it.
func open(c *cli.Context) (*boundary.Boundary, error) {
	b, err := openAsItIs(c)
	if err != nil {
		return nil, err
	}
	if err := overlay.Recover(c.Context, b.Home()); err != nil {
		say("%v", err)
	}
	recoverInterrupted(c.Context, b)
	return b, nil
}

// withOpen makes a command that takes no argument of a function of the open boundary.
func withOpen(do func(*cli.Context, *boundary.Boundary) error) cli.ActionFunc {
	return opening(open, 0, do)
}

// opening makes a command that takes so many arguments, and opens the boundary in the given way.
func opening(open func(*cli.Context) (*boundary.Boundary, error), arguments int, do func(*cli.Context, *boundary.Boundary) error) cli.ActionFunc {
	return func(c *cli.Context) error {
		if err := wantArgs(c, arguments, arguments); err != nil {
			return err
		}
		b, err := open(c)
		if err != nil {
			return err
		}
		defer b.Close()
		return do(c, b)
	}
}

// openAsItIs is open without recovery.
func openAsItIs(c *cli.Context) (*boundary.Boundary, error) {
	home, err := config.FindHome()
	if err != nil {
		return nil, err
	}
	if hooks.InstalledElsewhere(home) {
		say("ESCROW_HOME is not set, so this is not the forge's queue; set it as you did for \"git escrow hook install\"")
	}
	if err := hooks.BecomeForgeUser(home); err != nil {
		return nil, err
	}
	b, err := boundary.Open(c.Context, home)
	if err != nil {
		return nil, err
	}
	if fault := b.Policy().BundleFault(); fault != nil {
		say("%v", fault)
	}
	reserve.Keep(home.State)
	b.Watch(announce(b))
	remotes := shadowremote.NewDoor(b)
	remotes.ConfirmGuard = protect.Guard(b)
	files := overlay.NewDoor(b, remotes)
	files.Say = say
	b.Register(
		// One line for each door.
		remotes,
		files,
		outbox.NewDoor(b),
		hooks.NewDoor(b),
		pulls.NewDoor(b),
		profile.NewDoor(b),
		unlabel.NewDoor(b),
	)
	return b, nil
}

// homeToWrite finds the home for a command that may write files there. Root
// becomes the state folder's owner, who could not read a key or settings of root's.
func homeToWrite() (config.Home, error) {
	home, err := config.FindHome()
	if err != nil {
		return home, err
	}
	return home, hooks.BecomeOwnerOf(home.State)
}
