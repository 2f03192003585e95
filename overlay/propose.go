package overlay

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"example.com/git-escrow/internal/facts"
	"example.com/git-escrow/internal/facts/secrets"
	"example.com/git-escrow/internal/ledger"
	"example.com/git-escrow/overlay/internal/pool"
	"example.com/git-escrow/overlay/internal/stored"
)

// Ending says how a task's command ended.
type Ending struct {
	Actor  facts.Actor
	Failed bool           // its status was not 0, or it was killed
	Group  string         // for an atomic task, the group that the files wait in
	Known  *secrets.Known // the secrets that the task has read; may be nil
}

// Propose stages what Collect found and brings it to the boundary, which
// applies it if the policy allows. The changes of git's settings are an action
// of their own, so that they keep no file waiting. After an error the workspace
// is kept, and the task can be resumed.
func (w *Workspace) Propose(ctx context.Context, end Ending) (proposed []*ledger.Record, err error) {
	if w.found == nil {
		return nil, errors.New("the task's files have not been collected")
	}
	files, settings, err := w.proposeFiles(ctx, end)
	if files != nil {
		proposed = append(proposed, files)
	}
	if err == nil && len(settings) == 0 {
		err = w.withdraw(ctx, settingsKey(w.task.ID))
	} else if err == nil {
		var record *ledger.Record
		if record, err = w.proposeSettings(ctx, settings, end); err == nil {
			proposed = append(proposed, record)
		}
	}
	return proposed, err
}

// proposeFiles returns no record if nothing but git's settings has changed.
func (w *Workspace) proposeFiles(ctx context.Context, end Ending) (*ledger.Record, []*repoChange, error) {
	if len(w.found.repos) == 0 {
		return nil, nil, w.endUnchanged(ctx)
	}
	name, dir, err := w.door.boundary.Stages().New()
	if err != nil {
		return nil, nil, err
	}
	defer w.door.boundary.Stages().Drop(context.WithoutCancel(ctx), name)
	s, settings, err := w.stage(ctx, dir, end, w.state.Run)
	if err != nil {
		return nil, nil, fmt.Errorf("cannot stage the task's files: %w; they are kept for \"git escrow run --resume %.8s -- COMMAND\"", err, w.task.ID)
	}
	defer s.close()
	if s.isEmpty() {
		w.door.followRemotes(ctx, s)
		return nil, settings, w.endUnchanged(ctx)
	}
	w.copy.Rest()
	if w.state.GitUnchanged = len(settings) == 0 && s.leavesGitAlone(); w.state.GitUnchanged {
		_ = stored.WriteJSON(pool.StateFile(w.dir), w.state, true) // without it, a resumed task keeps its git state
	}
	w.release()
	record, err := w.door.boundary.ProposeOne(ctx, w.door, end.Group, s.proposal(name, w.task.ID, end.Actor))
	if err != nil || record.State != ledger.Released {
		_ = w.flush() // it may be resumed after a crash
		return record, settings, err
	}
	w.noteApplied()
	return record, settings, nil
}

func (w *Workspace) noteApplied() {
	if said := fmt.Sprintf("applied the task's changes; to take them back: git escrow undo %.8s", w.task.ID); !slices.Contains(w.notes, said) {
		w.note("%s", said)
	}
}

// leavesGitAlone reports whether a task's git directories hold nothing of its own.
func (m *manifest) leavesGitAlone() bool {
	return len(m.Areas) == 1 && !slices.ContainsFunc(m.Repos, func(r *repoChange) bool {
		return r.IsNew() || len(r.Moves)+len(r.Reflog)+len(r.Unfinished)+len(r.Tracking)+len(r.Problem) > 0
	})
}

// endUnchanged gives up a workspace that holds no work.
func (w *Workspace) endUnchanged(ctx context.Context) error {
	w.forgetCollection()
	w.copy.Rest()
	return errors.Join(pool.Release(w.door.home(), w.dir), w.withdraw(ctx, w.task.ID))
}

// withdraw ends an earlier hold, whose changes the task has taken back.
func (w *Workspace) withdraw(ctx context.Context, replaceKey string) error {
	if !w.resumed && !w.task.InPlace {
		return nil
	}
	held, err := w.door.boundary.Ledger().Records(ctx, ledger.Filter{ReplaceKey: replaceKey, Door: doorName, States: []ledger.State{ledger.Held, ledger.Failed}})
	for _, record := range held {
		if err == nil {
			err = w.door.boundary.Discard(ctx, record.ID, "escrow", "the task took its changes back")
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
