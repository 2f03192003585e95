// Package task is one run of a command: it joins the sandbox to the doors, and
// at the end brings what is left of the command's work to the boundary.
package task

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"example.com/git-escrow/internal/approvers"
	"example.com/git-escrow/internal/boundary"
	"example.com/git-escrow/internal/config"
	"example.com/git-escrow/internal/facts"
	"example.com/git-escrow/internal/git"
	"example.com/git-escrow/internal/ledger"
	"example.com/git-escrow/internal/task/editor"
	"example.com/git-escrow/internal/task/profile"
	"example.com/git-escrow/internal/task/prompt"
	"example.com/git-escrow/internal/task/sandbox"
	"example.com/git-escrow/overlay"
	"example.com/git-escrow/shadowremote"
)

// Options say what to run, and how.
type Options struct {
	Args     []string
	Checkout *Checkout
	Box      *sandbox.Box // started and not built; nil runs the command unconfined

	// Resume is the id of a task to go on with. It keeps its scope and manner.
	Resume                          string
	Scope                           facts.Scope
	Atomic, InPlace, Staged, Review bool
	// Attended means that a person is at the terminal. A task is then live, unless it is told otherwise.
	Attended bool

	Profile *profile.Profile // may be nil
	Grants  config.Grants    // for this run, besides those of the settings

	Wait    time.Duration   // how long a held push or request keeps its client waiting
	Answers []prompt.Answer // what a person can say to a hold, at the task's terminal
	Editor  editor.Protocol // what standard input and output speak; may be nil

	Say func(format string, args ...any) // tells the user something
}

// A Checkout is the user's checkout as a task finds it.
type Checkout struct {
	*git.Checkout
	folder       string // where the command starts
	repositories []repository
}

// FindCheckout reads the checkout that the current folder is in.
func FindCheckout(ctx context.Context) (*Checkout, error) {
	found, err := git.Here(ctx)
	if err != nil {
		return nil, err
	}
	c := &Checkout{Checkout: found}
	if c.repositories, err = readRepositories(ctx, found); err != nil {
		return nil, err
	}
	if c.Root == "" {
		return nil, errors.New("this is a git directory and not a work tree; change to a checkout and try again")
	}
	if c.folder, err = os.Getwd(); err == nil {
		c.folder, err = filepath.EvalSymlinks(c.folder)
	}
	return c, err
}

// A Result is how a task ended.
type Result struct {
	Task   *ledger.Task
	Status int // the command's
	// Closing are the actions that the end of the task decided: its file changes,
	// or under Atomic everything.
	Closing []*ledger.Record
	// Waiting are all the task's actions that are held now.
	Waiting []*ledger.Record
	// Resumable says whether its file changes are still in its workspace.
	Resumable bool
}

// run is the state of one run.
type run struct {
	Options
	Boundary *boundary.Boundary
	Remotes  *shadowremote.Door

	program string // the command's, on the host
	path    string // the user's PATH
	task    *ledger.Task
	actor   facts.Actor
	remotes []*remote
	grants  config.Grants
	notes   []string // what people have written about its actions, if it is resumed
	endings []func()
	holds   chan string // a line for each new hold
}

func newRun(b *boundary.Boundary, o Options) *run {
	return &run{
		Options: o, Boundary: b, Remotes: shadowremote.DoorOf(b), path: os.Getenv("PATH"),
		actor: approvers.LocalAgent(), remotes: findRemotes(o.Checkout.repositories),
		grants: b.Settings().Sandbox.For(o.Checkout.Root, filepath.Dir(o.Checkout.CommonDir)).With(o.Grants),
	}
}

// Run runs a task to its end, through the doors that the boundary has. Beside an
// error there is a result if the command has run, and none of its work is lost.
func Run(ctx context.Context, b *boundary.Boundary, o Options) (*Result, error) {
	r := newRun(b, o)
	defer func() {
		for _, end := range slices.Backward(r.endings) {
			end()
		}
	}()
	// A relative path may exist in a resumed task alone.
	program, err := exec.LookPath(o.Args[0])
	if errors.Is(err, exec.ErrNotFound) || errors.Is(err, os.ErrNotExist) && o.Resume == "" {
		return nil, fmt.Errorf("there is no command %q; check its name, and your PATH", o.Args[0])
	}
	r.program, _ = filepath.Abs(program)
	if o.Box != nil {
		if err := cmp.Or(o.Box.Ready(), r.checkPlace(), r.distrustCheckout()); err != nil {
			return nil, err
		}
	}
	if err := r.begin(ctx); err != nil {
		return nil, err
	}
	r.noteHolds()
	for _, note := range r.notes {
		r.Say("%s", note)
	}
	if len(r.remotes) == 0 {
		r.Say("the checkout has no remote, so the task has nowhere to push; add one outside it with \"git remote add\"")
	}
	if o.Box == nil {
		return r.unconfined(ctx)
	}
	if names := unreachableSubmodules(o.Checkout.repositories[0], r.remotes); len(names) > 0 {
		r.Say("the task cannot clone the submodule %q; run \"git submodule init\" outside it first", names[0])
	}
	return r.confined(ctx)
}

// atEnd has something undone when the run is over. The last comes first.
func (r *run) atEnd(undo func()) { r.endings = append(r.endings, undo) }

// group is the group of an atomic task's actions, and else empty.
func (r *run) group() string {
	if r.task.Atomic {
		return r.task.ID
	}
	return ""
}

// finish ends a task whose command has run. The closing actions are proposed
// already, or failure says why not.
func (r *run) finish(ctx context.Context, status int, closing []*ledger.Record, failure error) (*Result, error) {
	result := &Result{Task: r.task, Status: status, Closing: closing}
	// An atomic task that lacks a part does not count as ended, and so cannot be approved.
	if failure == nil || !r.task.Atomic {
		failure = errors.Join(failure, r.markEnded(ctx, &status))
	}
	if r.task.Atomic {
		if result.Closing = nil; status == 0 && failure == nil {
			result.Closing, failure = r.settle(ctx)
		}
	}
	var err error
	result.Waiting, err = r.Boundary.Ledger().Records(ctx, ledger.Filter{Task: r.task.ID, States: []ledger.State{ledger.Held}})
	result.Resumable = overlay.Unfinished(r.Boundary.Home(), r.task.ID)
	return result, errors.Join(failure, err)
}

// settle decides an atomic task. It returns the unit, with the action that keeps it back if one does.
func (r *run) settle(ctx context.Context) ([]*ledger.Record, error) {
	unit, err := r.Boundary.Settle(ctx, r.group())
	if ended := new(boundary.Ended); errors.As(err, &ended) {
		if !slices.ContainsFunc(unit, func(member *ledger.Record) bool { return member.ID == ended.Record.ID }) {
			unit = append(unit, ended.Record)
		}
		return unit, nil
	}
	return unit, err
}

// userName is the user's name, as far as it can be told without a directory service.
func userName() string {
	for _, name := range []string{os.Getenv("USER"), os.Getenv("LOGNAME")} {
		if name != "" {
			return name
		}
	}
	accounts, _ := os.ReadFile("/etc/passwd")
	for line := range strings.Lines(string(accounts)) {
		if fields := strings.Split(line, ":"); len(fields) > 2 && fields[2] == strconv.Itoa(os.Geteuid()) {
			return fields[0]
		}
	}
	return "user"
}
