// Package search picks the entries of the log that answer an auditor's question.
package search

import (
	"context"
	"slices"
	"strings"
	"time"

	"example.com/git-escrow/internal/facts"
	"example.com/git-escrow/internal/ledger"
	"example.com/git-escrow/internal/text/glob"
)

// A Query picks entries. Fields that are empty pick all.
type Query struct {
	Repo, Actor, Task string
	Verdict           facts.Verdict
	Since, Until      time.Time
	Commit            string // the start of an id, in lower case
	Paths             glob.List
}

// Over returns a function that reports whether the query picks an entry. Give it the entries in order:
// once an action has the commit or the path, its later entries count too, whatever input they name.
func (q Query) Over(ctx context.Context, l *ledger.View) func(*ledger.Entry) (bool, error) {
	inputs, actions := map[string]bool{"": false}, map[string]bool{}
	return func(e *ledger.Entry) (bool, error) {
		if picks := q.picks(e); !picks || q.Commit == "" && len(q.Paths) == 0 || actions[e.Action] {
			return picks, nil
		}
		has, known := inputs[e.Input]
		if !known && e.Kind != facts.KindRequest {
			in, err := l.Outline(ctx, e.Input)
			if err != nil {
				return false, err
			}
			if len(inputs) > 1024 {
				inputs = map[string]bool{"": false}
			}
			has = q.isIn(in)
			inputs[e.Input] = has
		}
		if has && e.Action != "" {
			actions[e.Action] = true
		}
		return has, nil
	}
}

func (q Query) picks(e *ledger.Entry) bool {
	return strings.Contains(string(e.Repo), q.Repo) && strings.HasPrefix(e.Task, q.Task) &&
		(q.Actor == "" || strings.EqualFold(e.Actor, q.Actor)) && (q.Verdict == "" || e.Verdict == q.Verdict) &&
		!e.Time.Before(q.Since) && (q.Until.IsZero() || e.Time.Before(q.Until))
}

func (q Query) isIn(in *facts.Input) bool {
	hasCommit := q.Commit == "" || in.Update != nil && strings.HasPrefix(in.Update.New, q.Commit) ||
		slices.ContainsFunc(in.Commits, func(c facts.Commit) bool { return strings.HasPrefix(c.ID, q.Commit) })
	return hasCommit && (len(q.Paths) == 0 || slices.ContainsFunc(in.Changes, func(c facts.Change) bool { return q.Paths.Match(string(c.Path)) }))
}

// Follow visits each entry of the log, and then each new one, until ctx ends. It calls idle whenever it has caught up.
func Follow(ctx context.Context, l *ledger.View, visit func(*ledger.Entry) error, idle func() error) error {
	var span ledger.Span
	for {
		err := l.Entries(ctx, span, func(e *ledger.Entry) error {
			span.From = e.Index + 1
			return visit(e)
		})
		if err == nil {
			err = idle()
		}
		if err != nil {
			return err
		}
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-time.After(300 * time.Millisecond):
		}
	}
}
