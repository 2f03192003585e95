// Package unlabel is the door by which people approve what tasks with the secret
// label have left in a repository, where no push does it.
package unlabel

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"example.com/git-escrow/internal/approvers"
	"example.com/git-escrow/internal/boundary"
	"example.com/git-escrow/internal/facts"
	"example.com/git-escrow/internal/facts/secrets"
	"example.com/git-escrow/internal/git"
	"example.com/git-escrow/internal/ledger"
	"example.com/git-escrow/internal/task/lineage"
	"example.com/git-escrow/internal/text"
)

const (
	stageVersion = 1
	stageFile    = "labelled.json"
)

// DoorName is what records call the door.
const DoorName = "unlabel"

// A Door takes labels off when told to.
type Door struct{ boundary *boundary.Boundary }

// NewDoor returns the door.
func NewDoor(b *boundary.Boundary) *Door { return &Door{b} }

// Properties says how the door's actions behave.
func (*Door) Properties() boundary.Properties {
	return boundary.Properties{Name: DoorName, Order: boundary.OrderFiles, Local: true}
}

type stage struct {
	Version int               `json:"version"`
	Marks   *lineage.Labelled `json:"marks"`
	Listing text.Raw          `json:"listing"`
}

func action(actor facts.Actor, root text.Raw, staged []byte) ledger.Action {
	return ledger.Action{Kind: facts.KindFiles, Actor: actor, Repo: root, Target: root, Content: fmt.Sprintf("%x", sha256.Sum256(staged))}
}

// Propose brings the approval of these files and objects to the boundary, where it waits.
func (d *Door) Propose(ctx context.Context, checkout *git.Checkout, marks *lineage.Labelled) (*ledger.Record, error) {
	name, dir, err := d.boundary.Stages().New()
	if err != nil {
		return nil, err
	}
	defer d.boundary.Stages().Drop(ctx, name)
	staged, err := json.Marshal(stage{Version: stageVersion, Marks: marks, Listing: text.Raw(List(ctx, checkout, marks))})
	if err == nil {
		err = os.WriteFile(filepath.Join(dir, stageFile), staged, 0o600)
	}
	if err != nil {
		return nil, err
	}
	proposal := boundary.Proposal{Action: action(approvers.LocalAgent(), text.Raw(checkout.Root), staged), ReplaceKey: checkout.CommonDir, Stage: name}
	return d.boundary.ProposeOne(ctx, d, "", proposal)
}

// List names what has the label, one thing a line, and the task that left it.
func List(ctx context.Context, checkout *git.Checkout, marks *lineage.Labelled) string {
	var out strings.Builder
	add := func(task, format string, args ...any) {
		fmt.Fprintf(&out, "%.8s  %s\n", task, text.Line(secrets.Redact(fmt.Sprintf(format, args...))))
	}
	for _, m := range marks.Everything {
		add(m.Task, "the whole checkout, since the task wrote more than can be listed")
	}
	objects, others := checkout.Repo().Objects(ctx), map[string]int{}
	defer objects.Close()
	for _, m := range marks.Objects {
		if object, err := objects.Stat(string(m.Name)); err == nil && (object.Type == "commit" || object.Type == "tag") {
			add(m.Task, "%s %s", object.Type, text.Short(object.ID))
		} else {
			others[m.Task]++
		}
	}
	for _, m := range marks.Objects {
		if count := others[m.Task]; count > 0 {
			add(m.Task, "%s of files and folders in git", text.Count(count, "version"))
			delete(others, m.Task)
		}
	}
	for _, m := range marks.Files {
		add(m.Task, "file %s", strings.TrimPrefix(string(m.Name), checkout.Root+"/"))
	}
	return out.String()
}

func (d *Door) staged(ctx context.Context, r *ledger.Record) (*stage, ledger.Action, error) {
	dir, err := d.boundary.Stages().Dir(ctx, r.Stage)
	if err != nil {
		return nil, ledger.Action{}, err
	}
	s := &stage{}
	staged, err := os.ReadFile(filepath.Join(dir, stageFile))
	if err == nil {
		err = json.Unmarshal(staged, s)
	}
	if err == nil && s.Version > stageVersion {
		err = fmt.Errorf("it has version %d; upgrade git-escrow", s.Version)
	}
	if err != nil {
		return nil, ledger.Action{}, fmt.Errorf("cannot read the staged list of labels: %w", err)
	}
	return s, action(r.Actor, r.Repo, staged), nil
}

// Prepare says that the action takes labels off.
func (d *Door) Prepare(ctx context.Context, r *ledger.Record) (*boundary.Prepared, error) {
	_, action, err := d.staged(ctx, r)
	release := func(ctx context.Context, _ []boundary.Admission) error { return d.release(ctx, r) }
	return &boundary.Prepared{Release: release, Action: action, Input: facts.Input{Files: &facts.Files{Unlabels: true}}}, err
}

// Preview lists what would lose the label.
func (d *Door) Preview(ctx context.Context, r *ledger.Record) (*boundary.Preview, error) {
	s, _, err := d.staged(ctx, r)
	if err != nil {
		return nil, err
	}
	return &boundary.Preview{Text: string(s.Listing)}, nil
}

// release takes the labels off. To do that twice changes nothing.
func (d *Door) release(ctx context.Context, r *ledger.Record) error {
	s, _, err := d.staged(ctx, r)
	if err != nil {
		return fmt.Errorf("%w: %w", boundary.ErrRefused, err)
	}
	checkout, err := git.Find(ctx, string(r.Repo))
	if err != nil {
		return fmt.Errorf("%w: %w", boundary.ErrRefused, err)
	}
	return lineage.Unlabel(ctx, d.boundary.Store(), checkout, s.Marks)
}

// Landed finishes an interrupted release.
func (d *Door) Landed(ctx context.Context, a boundary.Admission) (bool, error) {
	err := d.release(ctx, a.Record)
	return err == nil, err
}

// Discard has nothing to drop outside the stage.
func (*Door) Discard(context.Context, *ledger.Record) error { return nil }
