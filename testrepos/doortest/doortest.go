// Package doortest checks that a door keeps the contract of boundary.Door. A
// door's own tests say how to hold an action and how to look at its target.
package doortest

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"example.com/git-escrow/internal/boundary"
	"example.com/git-escrow/internal/ledger"
	"example.com/git-escrow/testrepos"
)

// Held is an action that waits for one approval, at a boundary that has its door registered.
type Held struct {
	Boundary *boundary.Boundary
	Record   *ledger.Record
	// Arrived reports whether the target shows the action's effect.
	Arrived func() bool
	// Refuse makes the target say no to a release, until mend is called.
	Refuse func() (mend func())
	// Move changes the target as somebody else would. Kept reports whether that
	// change is still there. Only a door whose actions start from no known state has none.
	Move func() (kept func() bool)
}

type release = func() error

var errLost = errors.New("the connection was lost")

// Run checks each part of the contract on a new action from hold.
func Run(t *testing.T, hold func(*testing.T) Held) {
	run := func(name string, check func(*trial)) (moves bool) {
		moves = true
		t.Run(name, func(t *testing.T) {
			c := &trial{T: t, Held: hold(t), around: func(send release) error { return send() }}
			c.Door, moves = c.Boundary.Registered(c.Record.Door), c.Move != nil
			c.Boundary.Register(c)
			c.expect(false, 0, ledger.Held)
			check(c)
		})
		return moves
	}
	run("refused", refused)
	run("landed though it reported an error", landedAnyway)
	run("lost on its way", lost)
	run("released twice", releasedTwice)
	if moves := run("discarded", discarded); moves {
		run("stale", stale)
		run("stale at the last moment", staleLate)
	}
}

// A trial stands between the boundary and a door, to count and disturb its releases.
type trial struct {
	*testing.T
	Held
	boundary.Door
	around func(release) error
	sent   atomic.Int32
}

func (c *trial) Prepare(ctx context.Context, r *ledger.Record) (*boundary.Prepared, error) {
	prepared, err := c.Door.Prepare(ctx, r)
	if err == nil {
		send := prepared.Release
		prepared.Release = func(ctx context.Context, admitted []boundary.Admission) error {
			return c.around(func() error { c.sent.Add(1); return send(ctx, admitted) })
		}
	}
	return prepared, err
}

func (c *trial) approve() error {
	b := c.Boundary
	person, err := b.Approvers().IssuerFor(b.Approvers().Keys.Current)
	if err != nil {
		return err
	}
	unit, err := b.Examine(c.Context(), c.Record.ID)
	if err == nil {
		_, err = b.Approve(c.Context(), unit, person)
	}
	return err
}

func (c *trial) must(err error) {
	if c.Helper(); err != nil {
		c.Fatal(err)
	}
}

// expect checks the target, the number of releases and the record, once recovery has had its turn.
func (c *trial) expect(arrived bool, sent int32, states ...ledger.State) {
	c.Helper()
	_, err := c.Boundary.Recover(c.Context())
	c.must(err)
	r, err := c.Boundary.Ledger().Record(c.Context(), c.Record.ID)
	if c.must(err); c.Arrived() != arrived || c.sent.Load() != sent || !slices.Contains(states, r.State) {
		c.Fatalf("it is %s (%s), was sent %d times, and has arrived: %v; want one of %s, %d and %v", r.State, r.Reason, c.sent.Load(), c.Arrived(), states, sent, arrived)
	}
}

// A door may keep an action held whose target has moved, so that no work is lost.
func stale(c *trial) {
	kept := c.Move()
	if c.approve() == nil || !kept() {
		c.Error("the approval went through, or the other change is gone")
	}
	c.expect(false, 0, ledger.Stale, ledger.Held)
}

func staleLate(c *trial) {
	var kept func() bool
	c.around = func(send release) error { kept = c.Move(); return send() }
	c.must(c.approve())
	if c.expect(false, 1, ledger.Stale, ledger.Failed); !kept() {
		c.Error("the other change is gone")
	}
}

// A refusal changes nothing, and only a person sends the action again. One that is left to its pusher is held.
func refused(c *trial) {
	plain := c.around
	c.around = func(send release) error { defer c.Refuse()(); return send() }
	c.must(c.approve())
	c.expect(false, 1, ledger.Failed, ledger.Held)
	c.around = plain
	c.must(c.approve())
	c.expect(true, 2, ledger.Released)
}

func landedAnyway(c *trial) {
	c.around = func(send release) error { c.must(send()); return errLost }
	c.must(c.approve())
	c.expect(true, 1, ledger.Released)
}

// A door may finish a release when it is asked about it. The record says what is true.
func lost(c *trial) {
	c.around = func(release) error { return errLost }
	if c.must(c.approve()); c.Arrived() {
		c.expect(true, 0, ledger.Released)
	} else {
		c.expect(false, 0, ledger.Failed)
	}
}

func releasedTwice(c *trial) {
	var approvals sync.WaitGroup
	for range 2 {
		approvals.Go(func() { _ = c.approve() })
	}
	if approvals.Wait(); c.approve() == nil || c.Boundary.Discard(c.Context(), c.Record.ID, "reviewer", "") == nil {
		c.Error("what has landed was approved again, or discarded")
	}
	c.expect(true, 1, ledger.Released)
}

func discarded(c *trial) {
	for range 2 {
		c.must(c.Boundary.Discard(c.Context(), c.Record.ID, "reviewer", "not now"))
	}
	if c.approve() == nil {
		c.Error("what was discarded was approved")
	}
	c.expect(false, 0, ledger.Discarded)
}

// Push is a held push of the commit id to main of origin, which mate can push to as well.
func Push(b *boundary.Boundary, r *ledger.Record, origin, mate *testrepos.Repo, id string) Held {
	const hook = "hooks/pre-receive"
	return Held{
		Boundary: b, Record: r,
		Arrived: func() bool { return origin.Tip("refs/heads/main") == id },
		Refuse: func() func() {
			origin.Write(testrepos.Files{hook: "#!/bin/sh\nexit 1\n"})
			return func() { origin.Write(testrepos.Files{hook: testrepos.Deleted}) }
		},
		Move: func() func() bool {
			theirs := mate.Commit("A teammate's work", nil)
			mate.Git("push", "--quiet", "origin", "main")
			return func() bool { return origin.Tip("refs/heads/main") == theirs }
		},
	}
}
