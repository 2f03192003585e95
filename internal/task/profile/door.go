package profile

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/rogpeppe/go-internal/diff"

	"example.com/git-escrow/internal/boundary"
	"example.com/git-escrow/internal/facts"
	"example.com/git-escrow/internal/facts/secrets"
	"example.com/git-escrow/internal/git"
	"example.com/git-escrow/internal/ledger"
	"example.com/git-escrow/internal/text"
)

const (
	changesVersion = 1
	changesFile    = "settings.json"
)

// Changes are what a task did to its agent's hooks, settings or memory.
type Changes struct {
	Version int    `json:"version"`
	State   state  `json:"state"`
	Edits   []edit `json:"edits"`
	// LabelledBy is a task with the secret label that has a part in them, if they are memory.
	LabelledBy string `json:"labelled_by,omitempty"`
}

// An edit is the change of one file, as the task saw it: with secrets withheld.
type edit struct {
	Name string `json:"name"`
	Base string `json:"base"` // the digest of the real file before
	Old  file   `json:"old"`
	New  file   `json:"new"`
}

func digest(f file) string {
	return fmt.Sprintf("%x", sha256.Sum256(fmt.Appendf(nil, "%o %s", f.Mode, f.Content)))
}

// A Door stages changes to an agent's settings, and makes them when told to.
type Door struct{ boundary *boundary.Boundary }

// NewDoor returns the door.
func NewDoor(b *boundary.Boundary) *Door { return &Door{b} }

// DoorName is what records call the door.
const DoorName = "profile"

// Properties says how the door's actions behave.
func (*Door) Properties() boundary.Properties {
	return boundary.Properties{Name: DoorName, Order: boundary.OrderFiles, Local: true}
}

// propose brings the changes to the boundary. In a group they wait for the rest.
func (d *Door) propose(ctx context.Context, actor facts.Actor, task, group, replaceKey string, changes *Changes) (*ledger.Record, error) {
	stage, dir, err := d.boundary.Stages().New()
	if err != nil {
		return nil, err
	}
	defer d.boundary.Stages().Drop(ctx, stage)
	staged, err := json.Marshal(changes)
	if err == nil {
		err = os.WriteFile(filepath.Join(dir, changesFile), staged, 0o600)
	}
	if err != nil {
		return nil, err
	}
	proposal := boundary.Proposal{Action: action(actor, changes, staged), Task: task, ReplaceKey: replaceKey, Stage: stage}
	return d.boundary.ProposeOne(ctx, d, group, proposal)
}

func action(actor facts.Actor, changes *Changes, staged []byte) ledger.Action {
	folder := text.Raw(changes.State.Folder)
	return ledger.Action{Kind: facts.KindFiles, Actor: actor, Repo: folder, Target: folder, Content: fmt.Sprintf("%x", sha256.Sum256(staged))}
}

func (d *Door) staged(ctx context.Context, r *ledger.Record) (*Changes, ledger.Action, error) {
	dir, err := d.boundary.Stages().Dir(ctx, r.Stage)
	if err != nil {
		return nil, ledger.Action{}, err
	}
	changes := &Changes{}
	staged, err := os.ReadFile(filepath.Join(dir, changesFile))
	if err == nil {
		err = json.Unmarshal(staged, changes)
	}
	if err == nil && changes.Version > changesVersion {
		err = fmt.Errorf("they have version %d; upgrade git-escrow", changes.Version)
	}
	if err != nil {
		return nil, ledger.Action{}, fmt.Errorf("cannot read the staged settings: %w", err)
	}
	return changes, action(r.Actor, changes, staged), nil
}

// pending returns the files that are still to be written, or an error that
// names one which the user has changed meanwhile.
func (c *Changes) pending() (map[string]file, error) {
	files := map[string]file{}
	for _, e := range c.Edits {
		now, err := c.State.setting(e.Name)
		switch {
		case err != nil:
			return nil, err
		case digest(now) == e.Base:
			files[e.Name] = unmasked(e.New, now)
		case !masked(now).equal(masked(e.New)):
			return nil, fmt.Errorf("%q has changed since the task began; make the change by hand, and discard this one", c.State.path(e.Name))
		}
	}
	return files, nil
}

// Prepare gives the facts of the changes.
func (d *Door) Prepare(ctx context.Context, r *ledger.Record) (*boundary.Prepared, error) {
	changes, action, err := d.staged(ctx, r)
	if err != nil {
		return nil, err
	}
	prepared := &boundary.Prepared{Action: action, Input: facts.Input{Files: &facts.Files{Profile: changes.State.Agent}}}
	modes := map[os.FileMode]string{0o600: git.ModeFile, 0o700: git.ModeExecutable}
	for _, e := range changes.Edits {
		change := facts.Change{
			Path: text.Raw(e.Name), Folded: strings.ToLower(e.Name), Net: true, Status: "modified",
			OldMode: modes[e.Old.Mode], NewMode: modes[e.New.Mode], Size: int64(len(e.New.Content)),
		}
		if e.Old.Mode == 0 {
			change.Status = "added"
		} else if e.New.Mode == 0 {
			change.Status = "deleted"
		}
		prepared.Input.Changes = append(prepared.Input.Changes, change)
	}
	_, prepared.Obstacle = changes.pending()
	prepared.Release = func(context.Context, []boundary.Admission) error { return changes.write() }
	return prepared, nil
}

// Preview shows the changes as a patch.
func (d *Door) Preview(ctx context.Context, r *ledger.Record) (*boundary.Preview, error) {
	changes, _, err := d.staged(ctx, r)
	if err != nil {
		return nil, err
	}
	var patch []byte
	for _, e := range changes.Edits {
		name := text.Line(changes.State.path(e.Name))
		if e.New.Mode == 0o700 && e.Old.Mode != e.New.Mode {
			patch = fmt.Appendf(patch, "%s becomes a program\n", name)
		}
		patch = append(patch, diff.Diff(name, e.Old.Content, name, e.New.Content)...)
	}
	return &boundary.Preview{Text: secrets.Redact(string(patch))}, nil
}

// write makes the changes. Each file is written whole, and one that is there already is left alone.
func (c *Changes) write() error {
	files, err := c.pending()
	if err != nil {
		return fmt.Errorf("%w: %w", boundary.ErrRefused, err)
	}
	for name, f := range files {
		if err := c.State.putSetting(name, f); err != nil {
			return err
		}
	}
	return nil
}

// Landed finishes a release that had begun to write.
func (d *Door) Landed(ctx context.Context, a boundary.Admission) (bool, error) {
	changes, _, err := d.staged(ctx, a.Record)
	if err != nil {
		return false, err
	}
	files, err := changes.pending()
	if err != nil || len(files) == len(changes.Edits) {
		return false, err
	}
	return true, changes.write()
}

// Discard has nothing to drop outside the stage.
func (*Door) Discard(context.Context, *ledger.Record) error { return nil }
