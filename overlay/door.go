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
	"example.com/git-escrow/overlay/internal/journal"
	"example.com/git-escrow/overlay/internal/nofollow"
	"example.com/git-escrow/overlay/internal/pool"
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

// Properties says how a task's file changes behave.
func (d *Door) Properties() boundary.Properties {
	return boundary.Properties{Name: doorName, Order: boundary.OrderFiles, Local: true}
}

func (d *Door) home() config.Home { return d.boundary.Home() }

func (d *Door) openStage(ctx context.Context, r *ledger.Record) (*stage, error) {
	if !Proposed(r) {
		return nil, fmt.Errorf("%s is not a task's changes to a checkout", r.Short())
	}
	dir, err := d.boundary.Stages().Dir(ctx, r.Stage)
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

// Prepare sets the staged changes against the checkout as it is now. A
// conflict is an obstacle and never makes the action stale, so that no work is lost.
func (d *Door) Prepare(ctx context.Context, r *ledger.Record) (*boundary.Prepared, error) {
	s, err := d.openStage(ctx, r)
	if err != nil {
		return nil, err
	}
	defer s.close()
	if err := journal.Settle(ctx, d.home(), s.root()); err != nil {
		return nil, err
	}
	p, err := d.plan(ctx, s, !s.isInterim())
	if err != nil {
		return nil, err
	}
	v, err := d.survey(ctx, p, nil)
	if err != nil {
		return nil, err
	}
	prepared := &boundary.Prepared{Action: s.action(r.Actor), Input: facts.Input{Changes: v.changes, Files: v.facts()}, Obstacle: p.obstacle()}
	source := &change.Source{Options: v.options}
	prepared.Input.Source = source
	for _, b := range p.repos {
		source.Repos = append(source.Repos, b.repo)
		if err := b.noteLosses(ctx, prepared.Input.Files); err != nil {
			return nil, err
		}
	}
	if root := p.repos[0]; root.policy != "" {
		if prepared.RepoPolicy, err = change.RepoPolicy(ctx, root.repo, root.policy); err != nil {
			return nil, err
		}
	}
	if release, err := d.holdTask(ctx, s); err != nil {
		prepared.Obstacle = err
	} else {
		release()
	}
	// A merge depends on the user's files, and what was judged is what must land.
	prepared.Release = func(ctx context.Context, _ []boundary.Admission) error { return d.release(ctx, r, p) }
	return prepared, nil
}

// Forecast sets the staged changes against the checkout, and judges nothing.
func (d *Door) Forecast(ctx context.Context, r *ledger.Record, _ bool) error {
	s, err := d.openStage(ctx, r)
	if err != nil {
		return err
	}
	defer s.close()
	p, err := d.plan(ctx, s, false)
	if err == nil && len(p.contested()) > 0 {
		err = fmt.Errorf("%w in the checkout, at %s", boundary.ErrConflict, few(p.contested()))
	}
	return err
}

// release carries out a plan. After an error that is boundary.ErrRefused the
// checkout is as it was.
func (d *Door) release(ctx context.Context, r *ledger.Record, p *plan) error {
	s, err := d.openStage(ctx, r)
	if err != nil {
		return journal.Refuse(err)
	}
	defer s.close()
	release, err := d.holdTask(ctx, s)
	if err != nil {
		return journal.Refuse(err)
	}
	defer release()
	p.stage = s
	if err := p.obstacle(); err != nil {
		return journal.Refuse(err)
	}
	if err := d.muteReflogs(ctx, p); err != nil {
		return journal.Refuse(err)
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

// holdTask keeps a task from being resumed while a stage that ends its run is applied.
func (d *Door) holdTask(ctx context.Context, s *stage) (release func(), err error) {
	if s.isInterim() {
		return func() {}, nil
	}
	return pool.Hold(ctx, d.home(), s.Task)
}

// registerSubmodules connects new repositories that are submodules to their parents.
func registerSubmodules(ctx context.Context, s *stage) {
	for _, repo := range s.Repos {
		if !repo.IsNew() || strings.HasPrefix(string(repo.Path), "../") {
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
	if err := journal.Settle(ctx, d.home(), root); err != nil {
		return false, err
	}
	_, err := os.Stat(journal.ReceiptFile(journal.ReceiptDir(d.home(), a.Record.Task, a.Record.ID)))
	if errors.Is(err, os.ErrNotExist) {
		return false, nil
	}
	return err == nil, err
}

// Discard drops the task's workspace, unless a later run has gone on in it.
func (d *Door) Discard(ctx context.Context, r *ledger.Record) error {
	state, err := pool.ReadState(pool.Dir(d.home(), r.Task))
	if err != nil || runOf(r) != state.Run {
		return nil
	}
	return pool.Discard(d.home(), r.Task)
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
