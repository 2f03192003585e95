package main

import (
	"context"
	"time"

	"example.com/git-escrow/hooks"

	"example.com/git-escrow/internal/boundary"
	"example.com/git-escrow/internal/config"
	"example.com/git-escrow/internal/fsutil/reserve"
	"example.com/git-escrow/internal/ledger"
)

// recoveryWait is how long a command waits for a release that is not its own.
const recoveryWait = 10 * time.Second

// recoverInterrupted finishes the releases that a crash cut short. One that
// hangs goes on beside the command and ends with it, as if by another crash.
func recoverInterrupted(ctx context.Context, b *boundary.Boundary) {
	var recovered []*ledger.Record
	ended := make(chan error, 1)
	go func() {
		var err error
		recovered, err = b.Recover(ctx)
		ended <- err
	}()
	select {
	case err := <-ended:
		for _, r := range recovered {
			say("the release of %s was interrupted; it is now %s", r.Short(), r.State)
		}
		if err != nil {
			say("%v", err)
		}
	case <-time.After(recoveryWait):
		say("going on without an interrupted release; \"git escrow approve ID\" waits for it, and \"git escrow discard ID\" drops it")
	}
}

// makeRoom lets a command work on a full disk, until done is called. Whatever
// is wrong with the state folder, opening it says so.
func makeRoom() (done func()) {
	home, err := config.FindHome()
	if err != nil || hooks.BecomeForgeUser(home) != nil {
		return func() {}
	}
	return reserve.Borrow(home.State)
}
