// Package overlay binds the checkout directly, until the copy-on-write view replaces it.
package overlay

import (
	"context"
	"io"

	"example.com/git-escrow/internal/boundary"
	"example.com/git-escrow/internal/config"
	"example.com/git-escrow/internal/facts"
	"example.com/git-escrow/internal/git"
	"example.com/git-escrow/internal/ledger"
	"example.com/git-escrow/internal/sandbox"
	"example.com/git-escrow/internal/secrets"
)

type Door struct{ boundary.Door }
type Workspace struct{ c *git.Checkout }
type Ending struct {
	Actor  facts.Actor
	Failed bool
	Group  string
	Known  *secrets.Known
}

func Open(_ context.Context, _ *Door, _ *ledger.Task, c *git.Checkout) (*Workspace, error) {
	return &Workspace{c}, nil
}
func Discard(config.Home, string) error   { return nil }
func Unfinished(config.Home, string) bool { return false }
func GitShim(git, _ string) []byte        { return []byte("#!/bin/sh\nexec " + git + " \"$@\"\n") }
func (w *Workspace) Mounts() ([]sandbox.Mount, error) {
	return []sandbox.Mount{{Kind: sandbox.Bind, Target: w.c.Root}, {Kind: sandbox.Bind, Target: w.c.CommonDir}}, nil
}
func (*Workspace) Close()          {}
func (*Workspace) Notes() []string { return []string{"file changes were written directly"} }
func (*Workspace) Collect(context.Context, func(context.Context, io.Reader, io.Writer) error) error {
	return nil
}
func (*Workspace) Propose(context.Context, Ending) (*ledger.Record, error) { return nil, nil }
