// Package queue arranges actions as people think of them: by task, in the
// order in which to decide them. It only reads.
package queue

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"example.com/git-escrow/internal/boundary"
	"example.com/git-escrow/internal/facts"
	"example.com/git-escrow/internal/fsutil/filelock"
	"example.com/git-escrow/internal/ledger"
	"example.com/git-escrow/internal/text"
)

// TaskInfo is what a list says of a task. Its JSON is a promise, as that of an action's summary is.
type TaskInfo struct {
	ID        string    `json:"id"`
	Checkout  text.Raw  `json:"checkout"`
	Branch    text.Raw  `json:"branch"`
	Command   string    `json:"command"`
	Prompt    string    `json:"prompt"`
	Outcome   string    `json:"outcome"` // running, at the service, cut off, succeeded, ended, or how it failed
	StartedAt time.Time `json:"started_at"`
}

// Describe returns what a list says of a task.
func Describe(b *boundary.Boundary, t *ledger.Task) *TaskInfo {
	info := &TaskInfo{ID: t.ID, Checkout: t.Checkout, Branch: t.Branch, Command: t.Command, Prompt: t.Prompt, StartedAt: t.StartedAt}
	if t.Served != "" {
		info.Checkout = text.Raw(t.Served)
	}
	switch {
	case t.EndedAt.IsZero() && t.Served != "":
		info.Outcome = "at the service"
	case t.EndedAt.IsZero() && filelock.IsHeld(b.Home().TaskLock(t.ID)):
		info.Outcome = "running"
	case t.EndedAt.IsZero():
		info.Outcome = "cut off"
	case t.Status == nil:
		info.Outcome = "ended"
	case *t.Status == 0:
		info.Outcome = "succeeded"
	default:
		info.Outcome = fmt.Sprintf("failed with status %d", *t.Status)
	}
	return info
}

// An Outlook warns that a held action would not land if it were approved now.
type Outlook struct {
	Kind   string `json:"kind"` // stale or conflict
	Reason string `json:"reason"`
}

// Forecast returns an action's outlook, or nil if nothing is known to stand in its way.
func Forecast(ctx context.Context, b *boundary.Boundary, r *ledger.Record, online bool) *Outlook {
	switch err := b.Forecast(ctx, r, online); {
	case errors.Is(err, boundary.ErrStale):
		return &Outlook{"stale", err.Error()}
	case err != nil:
		return &Outlook{"conflict", err.Error()}
	}
	return nil
}

// AddOutlooks forecasts the held items, newest first, for as long as a person would wait for a list. It uses no network.
func AddOutlooks(ctx context.Context, b *boundary.Boundary, items []Item) {
	ctx, stop := context.WithTimeout(ctx, 2*time.Second)
	defer stop()
	for i := len(items) - 1; i >= 0 && ctx.Err() == nil; i-- {
		items[i].Outlook = Forecast(ctx, b, items[i].Record, false)
	}
}

// An Item is an action in a list.
type Item struct {
	*ledger.Record
	TaskInfo *TaskInfo // nil if it has no task
	Outlook  *Outlook
}

// NotLanded lists the states of work that is kept, and is not on its way out.
var NotLanded = []ledger.State{ledger.Held, ledger.Failed, ledger.Denied, ledger.Stale}

// IsStale reports whether an item is stale, or is known to become so when somebody approves it.
func (item Item) IsStale() bool {
	return item.State == ledger.Stale || item.Outlook != nil && item.Outlook.Kind == "stale"
}

// IsOlder reports whether nothing has happened to an item for longer than age.
func (item Item) IsOlder(age time.Duration) bool {
	return min(time.Since(item.ProposedAt), time.Since(item.AdmittedAt), time.Since(item.EndedAt)) > age
}

// Items adds to each record what is on record of its task, and recounts its approvals.
func Items(ctx context.Context, b *boundary.Boundary, records []*ledger.Record) ([]Item, error) {
	items, tasks := make([]Item, len(records)), map[string]*TaskInfo{"": nil}
	for i, r := range records {
		if _, known := tasks[r.Task]; !known {
			t, err := b.Ledger().Task(ctx, r.Task)
			if tasks[r.Task] = nil; err == nil {
				tasks[r.Task] = Describe(b, t)
			} else if !errors.Is(err, ledger.ErrNotFound) {
				return nil, err
			}
		}
		if _, err := b.Approvers().Recount(ctx, r); err != nil {
			return nil, err
		}
		items[i] = Item{Record: r, TaskInfo: tasks[r.Task]}
	}
	return items, nil
}

// A Filter picks items. Fields that are empty pick all.
type Filter struct {
	States   []ledger.State
	Repo     string // a part of the name of its repository, or of its task's checkout
	Checkout string // the whole name of either
	Agent    string // a part of its proposer's name, or of its task's command
	Kind     facts.Kind
	Rule     string
}

// Picks reports whether an item passes the filter. Letter case does not count.
func (f Filter) Picks(item Item) bool {
	var task TaskInfo
	if item.TaskInfo != nil {
		task = *item.TaskInfo
	}
	has := func(part string, names ...string) bool {
		return slices.ContainsFunc(names, func(name string) bool { return strings.Contains(strings.ToLower(name), strings.ToLower(part)) })
	}
	return (len(f.States) == 0 || slices.Contains(f.States, item.State)) && (f.Kind == "" || f.Kind == item.Kind) &&
		has(f.Repo, string(item.Repo), string(task.Checkout)) && has(f.Agent, item.Actor.Name, task.Command) &&
		(f.Checkout == "" || f.Checkout == string(item.Repo) || f.Checkout == string(task.Checkout)) &&
		(f.Rule == "" || has(f.Rule, ledger.RulesOf(item.Findings)...))
}

// Keep returns the items that pass the filter.
func (f Filter) Keep(items []Item) []Item {
	return slices.DeleteFunc(items, func(item Item) bool { return !f.Picks(item) })
}

// Load returns the actions of one task that pass the filter, or with none of all, oldest first.
func Load(ctx context.Context, b *boundary.Boundary, task string, f Filter) ([]Item, error) {
	records, err := b.Ledger().Records(ctx, ledger.Filter{Task: task, States: f.States})
	if err != nil {
		return nil, err
	}
	items, err := Items(ctx, b, records)
	return f.Keep(items), err
}

// A Group is the items of one task, or one item that has no task.
type Group struct {
	TaskInfo *TaskInfo
	Items    []Item
}

// Groups gathers items by task. Each group stands where its first item stood.
func Groups(items []Item) (groups []Group) {
	at := map[string]int{}
	for _, item := range items {
		i, known := at[item.Task]
		if !known || item.Task == "" {
			i, groups = len(groups), append(groups, Group{TaskInfo: item.TaskInfo})
		}
		at[item.Task], groups[i].Items = i, append(groups[i].Items, item)
	}
	return groups
}

// Newest returns up to n groups after the first skip, by the time of their latest action that
// passes the filter. It reads no further back than it must.
func Newest(ctx context.Context, b *boundary.Boundary, f Filter, skip, n int) (groups []Group, err error) {
	const tasksLeftOut = 200 // by the query; any more are passed over here
	next, seen := ledger.Filter{States: f.States, Mentions: []string{f.Repo, f.Agent, f.Rule, string(f.Kind)}, Newest: true, Limit: n}, map[string]bool{}
	for found := 0; ; next.Limit = min(2*next.Limit, 2000) {
		records, err := b.Ledger().Records(ctx, next)
		if err != nil || len(records) == 0 {
			return groups, err
		}
		items, err := Items(ctx, b, records)
		if err != nil {
			return nil, err
		}
		for _, item := range f.Keep(items) {
			if seen[item.Task] {
				continue
			}
			group := Group{item.TaskInfo, []Item{item}}
			if seen[item.Task] = item.Task != ""; item.Task != "" && len(next.NotTasks) < tasksLeftOut {
				next.NotTasks = append(next.NotTasks, item.Task)
			}
			if found++; found <= skip {
				continue
			} else if item.Task != "" {
				if group.Items, err = Load(ctx, b, item.Task, f); err != nil {
					return nil, err
				}
			}
			if groups = append(groups, group); len(groups) == n {
				return groups, nil
			}
		}
		next.Before = records[len(records)-1]
	}
}
