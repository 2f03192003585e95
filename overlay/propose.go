package overlay

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"example.com/git-escrow/internal/boundary"
	"example.com/git-escrow/internal/facts"
	"example.com/git-escrow/internal/facts/secrets"
	"example.com/git-escrow/internal/ledger"
)

// Ending says how a task's command ended.
type Ending struct {
	Actor  facts.Actor
	Failed bool           // its status was not 0, or it was killed
	Group  string         // for an atomic task, the group that the files wait in
	Known  *secrets.Known // the secrets that the task has read; may be nil
}

// Propose stages what Collect found and brings it to the boundary, which
// applies it if the policy allows. It returns nil if nothing has changed.
// After an error the overlay is kept, and the task can be resumed.
func (w *Workspace) Propose(ctx context.Context, end Ending) (*ledger.Record, error) {
	if w.found == nil {
		if !w.pristine() {
			return nil, errors.New("the task's files have not been collected")
		} else if w.resumed {
			return nil, w.withdraw(ctx)
		}
		return nil, nil
	}
	name, dir, err := w.door.boundary.NewStage()
	if err != nil {
		return nil, err
	}
	defer w.door.boundary.DropStage(context.WithoutCancel(ctx), name)
	s, err := w.stage(ctx, dir, end)
	if err != nil {
		return nil, fmt.Errorf("cannot stage the task's files: %w; they are kept for \"git escrow run --resume %.8s -- COMMAND\"", err, w.task.ID)
	}
	defer s.close()
	if s.isEmpty() {
		w.door.followRemotes(ctx, s)
		w.remove()
		return nil, w.withdraw(ctx)
	}
	w.release()
	record, err := w.door.propose(ctx, s, name, end.Actor, end.Group)
	if err != nil || record.State != ledger.Released {
		_ = syncTree(w.dir) // it was mounted without syncs, and may be resumed
	} else if !w.task.InPlace {
		w.note("applied the task's changes; to take them back: git escrow undo %.8s", w.task.ID)
	}
	return record, err
}

func (d *Door) propose(ctx context.Context, s *stage, name string, actor facts.Actor, group string) (*ledger.Record, error) {
	noted, err := json.Marshal(detail{Run: s.Run})
	if err != nil {
		return nil, err
	}
	proposal := boundary.Proposal{Action: s.action(actor), Task: s.Task, Slot: s.Task, Stage: name, Detail: noted}
	return d.boundary.ProposeOne(ctx, d, group, proposal)
}

// withdraw ends the hold of an earlier run, whose changes this one has taken back.
func (w *Workspace) withdraw(ctx context.Context) error {
	held, err := w.door.boundary.Ledger().Records(ctx, ledger.Filter{Task: w.task.ID, Door: doorName, States: []ledger.State{ledger.Held, ledger.Failed}})
	for _, record := range held {
		if w.resumed && err == nil {
			err = w.door.boundary.Discard(ctx, record.ID, "escrow", "the resumed task took its changes back")
		}
	}
	return err
}

// few lists the first of some names, and counts the rest.
func few(names []string) string {
	const most = 5
	if len(names) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:most], ", "), len(names)-most)
	}
	return strings.Join(names, ", ")
}
