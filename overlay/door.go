// Package overlay is the door for a task's changes to a checkout. A task works
// in a copy of its own. When it ends, its changes to the files and the git state
// are copied to a stage and judged like a push, and what is released is applied
// under a journal. The copy is the task's work, so nothing in it is trusted,
// and no git of the host ever reads the task's settings.
package overlay

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path"
	"strings"
	"sync"

	"example.com/git-escrow/internal/boundary"
	"example.com/git-escrow/internal/config"
	"example.com/git-escrow/internal/facts"
	"example.com/git-escrow/internal/facts/change"
	"example.com/git-escrow/internal/git"
	"example.com/git-escrow/internal/ledger"
	"example.com/git-escrow/overlay/internal/nofollow"
)

const doorName = "overlay"

// Mirrors gives the mirror of a checkout's real remote. With refresh it
// fetches first. Without, it uses no network, and returns nil if there is none.
type Mirrors interface {
	Mirror(ctx context.Context, checkout *git.Checkout, name, url string, refresh bool) (*git.Repo, error)
}

// A Door applies tasks' file changes when the boundary releases them.
type Door struct {
	// Say tells the user what was done other than they may expect.
	Say func(format string, args ...any)

	boundary *boundary.Boundary
	mirrors  Mirrors
	fetched  sync.Map // when each URL was last asked
	// judged holds, by stage, the plan that was last described. A merge
	// depends on the user's files, and what was judged is what must land.
	judged sync.Map
}

// NewDoor returns the door. Without mirrors, it knows the real remotes by a
// checkout's remote-tracking branches alone.
func NewDoor(b *boundary.Boundary, mirrors Mirrors) *Door {
	return &Door{Say: func(string, ...any) {}, boundary: b, mirrors: mirrors}
}

// DoorOf returns the door that is registered with b.
func DoorOf(b *boundary.Boundary) (*Door, error) {
	if door, ok := b.Registered(doorName).(*Door); ok {
		return door, nil
	}
	return nil, errors.New("the door for files is not open")
}

// Proposed reports whether a record is a task's changes to a checkout.
func Proposed(r *ledger.Record) bool { return r.Door == doorName }

// Name is what records call the door.
func (d *Door) Name() string { return doorName }

func (d *Door) home() config.Home { return d.boundary.Home() }

func (d *Door) openStage(ctx context.Context, r *ledger.Record) (*stage, error) {
	if !Proposed(r) {
		return nil, fmt.Errorf("%s is not a task's changes to a checkout", r.Short())
	}
	dir, err := d.boundary.StageDir(ctx, r.Stage)
	if err != nil {
		return nil, err
	}
	s, err := openStage(dir)
	if err != nil {
		return nil, err
	}
	if err = d.followStage(ctx, s); s.digest != r.Content {
		err = nofollow.ErrDamaged
	}
	if err != nil {
		s.close()
		return nil, err
	}
	return s, nil
}

// Describe sets the staged changes against the checkout as it is now. A
// conflict is an obstacle and never makes the action stale, so that no work is lost.
func (d *Door) Describe(ctx context.Context, r *ledger.Record) (*boundary.Description, error) {
	s, err := d.openStage(ctx, r)
	if err != nil {
		return nil, err
	}
	defer s.close()
	if err := d.settle(ctx, s.root()); err != nil {
		return nil, err
	}
	p, err := d.plan(ctx, s, true)
	if err != nil {
		return nil, err
	}
	v, err := d.survey(ctx, p, nil)
	if err != nil {
		return nil, err
	}
	described := &boundary.Description{Action: s.action(r.Actor), Input: facts.Input{Changes: v.changes, Files: v.facts()}, Obstacle: p.obstacle()}
	for _, b := range p.benches {
		if err := b.noteLosses(ctx, described.Input.Files); err != nil {
			return nil, err
		}
	}
	if root := p.benches[0]; root.policy != "" {
		if described.RepoPolicy, err = change.RepoPolicy(ctx, root.repo, root.policy); err != nil {
			return nil, err
		}
	}
	if release, err := holdWorkspace(ctx, d.home(), s.Task); err != nil {
		described.Obstacle = err
	} else {
		release()
	}
	d.judged.Store(s.digest, p)
	return described, nil
}

// Release applies a task's changes. After an error that is boundary.ErrRefused
// the checkout is as it was.
func (d *Door) Release(ctx context.Context, admitted []boundary.Admission) error {
	if len(admitted) != 1 {
		return fmt.Errorf("%w: a task's files are applied by themselves", boundary.ErrRefused)
	}
	r := admitted[0].Record
	s, err := d.openStage(ctx, r)
	if err != nil {
		return refusal{err}
	}
	defer s.close()
	release, err := holdWorkspace(ctx, d.home(), s.Task)
	if err != nil {
		return refusal{err}
	}
	defer release()
	p, err := d.judgedPlan(ctx, s)
	if err != nil {
		return refusal{err}
	}
	if err := d.apply(ctx, p, r.ID); err != nil {
		return err
	}
	for _, remark := range p.remarks {
		d.Say("%s", remark)
	}
	p.noteWritten(d.home())
	d.followRemotes(ctx, s)
	registerSubmodules(ctx, s)
	return nil
}

func (d *Door) judgedPlan(ctx context.Context, s *stage) (*plan, error) {
	last, _ := d.judged.LoadAndDelete(s.digest)
	if p, ok := last.(*plan); ok {
		p.stage = s
		return p, p.obstacle()
	}
	p, err := d.plan(ctx, s, false)
	if err != nil {
		return nil, err
	}
	if err := p.obstacle(); err != nil || len(p.conflicts) == 0 {
		return p, err
	}
	return nil, errors.New("its merge with the checkout has not been judged; approve it again")
}

// A refusal is an error after which nothing has changed.
type refusal struct{ error }

func (r refusal) Unwrap() []error { return []error{r.error, boundary.ErrRefused} }

// registerSubmodules connects new repositories that are submodules to their parents.
func registerSubmodules(ctx context.Context, s *stage) {
	for _, repo := range s.Repos {
		if !repo.isNew() || strings.HasPrefix(string(repo.Path), "../") {
			continue
		}
		dir := path.Join(s.root(), string(repo.Path))
		if parent, err := git.Find(ctx, path.Dir(dir)); err == nil {
			_ = parent.RegisterSubmodule(ctx, nofollow.Relative(dir, parent.Root)) // it fails for any other
		}
	}
}

// Landed finishes or takes back an interrupted release, and says which it did.
func (d *Door) Landed(ctx context.Context, a boundary.Admission) (bool, error) {
	root := string(a.Record.Target)
	if s, err := d.openStage(ctx, a.Record); err == nil {
		root = s.root()
		s.close()
	}
	if err := d.settle(ctx, root); err != nil {
		return false, err
	}
	_, err := os.Stat(receiptFile(receiptDir(d.home(), a.Record.Task, a.Record.ID)))
	if errors.Is(err, os.ErrNotExist) {
		return false, nil
	}
	return err == nil, err
}

// Discard drops the task's workspace, unless a later run has gone on in it.
func (d *Door) Discard(ctx context.Context, r *ledger.Record) error {
	state, err := readWorkspaceState(workspaceDir(d.home(), r.Task))
	if err != nil || runOf(r) != state.Run {
		return nil
	}
	return Discard(d.home(), r.Task)
}

// runOf returns the run of the task that made a record.
func runOf(r *ledger.Record) string {
	var noted detail
	_ = json.Unmarshal(r.Detail, &noted)
	return noted.Run
}

// detail is what the door notes in a record, so that a discard reads no stage.
type detail struct {
	Run string `json:"run"`
}
