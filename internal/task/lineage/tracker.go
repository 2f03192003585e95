// Package lineage follows what a task has read, and gives it the labels by
// which its effects are judged. A label belongs to the whole task, not to a
// value, and never comes off. What a task with the secret label leaves in a
// repository passes it to the next that reads it, until people approve it.
// Secret values stay in this process's memory.
package lineage

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"example.com/git-escrow/internal/facts"
	"example.com/git-escrow/internal/facts/secrets"
	"example.com/git-escrow/internal/ledger"
	"example.com/git-escrow/internal/text"
)

const (
	bucket        = "lineage"
	memoryVersion = 1
)

// A Tracker keeps one task's lineage. It is safe for concurrent use.
type Tracker struct {
	ledger   *ledger.Store
	task     string
	checkout text.Raw
	begun    time.Time      // the task's first run
	known    *secrets.Known // every value; a push may hold none of them

	mu         sync.Mutex
	events     []facts.Event // the whole lineage
	saved      int           // how many of them the ledger has
	memory     memory
	bySource   map[string]*secrets.Known // by the host that sent them; "" for files
	proposed   bool                      // it may have pushed or written something
	repository *repository               // nil until Inherit
	kept       []Kept
	followed   bool          // the repository's labels know that the task has one
	survey     *Files        // nil until Watch
	files      *watchedFiles // nil until Watch
	changes    string        // the folder in which the task's writes show
	started    time.Time
}

// memory is what a resumed task needs besides its labels and events.
type memory struct {
	Version  int  `json:"version"`
	Watching bool `json:"watching"` // still true after a kill, when an open may have gone unrecorded
	mentions
}

// Open starts or resumes the lineage of a task that the ledger has.
func Open(ctx context.Context, l *ledger.Store, task string) (*Tracker, error) {
	record, err := l.Task(ctx, task)
	if err != nil {
		return nil, err
	}
	t := &Tracker{
		ledger: l, task: record.ID, checkout: record.Checkout, begun: record.StartedAt, known: new(secrets.Known), bySource: map[string]*secrets.Known{},
		events: record.Lineage, saved: len(record.Lineage),
		memory: memory{Version: memoryVersion, mentions: mentions{Hosts: map[string]int{}, urls: map[string]int{}}},
		// File times come from a clock that lags by up to one tick.
		started: time.Now().Add(-10 * time.Millisecond),
	}
	if _, err := l.Get(ctx, bucket, t.task, &t.memory); err != nil {
		return nil, err
	}
	earlier, err := l.Records(ctx, ledger.Filter{Task: t.task, Limit: 1})
	if err != nil {
		return nil, err
	}
	t.proposed = len(earlier) > 0
	if t.memory.Version > memoryVersion {
		return nil, fmt.Errorf("a newer git-escrow ran task %s; upgrade to resume it", task)
	}
	return t, nil
}

// Known returns the secret values that the task has read.
func (t *Tracker) Known() *secrets.Known { return t.known }

// Exposes reports whether content holds a known value that did not come from
// host. To send a host its own token back is how a login works.
func (t *Tracker) Exposes(host string, content []byte) bool {
	t.mu.Lock()
	var sets []*secrets.Known
	for source, values := range t.bySource {
		if source == "" || source != host {
			sets = append(sets, values)
		}
	}
	t.mu.Unlock()
	return slices.ContainsFunc(sets, func(k *secrets.Known) bool { return k.Contains(content) })
}

// Label puts every label that the task has earned so far into the ledger. The
// kernel queues an event before open returns, so none can be on its way still.
// After an error nothing may be judged.
func (t *Tracker) Label(ctx context.Context) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	return errors.Join(t.catchUp(), t.save(ctx))
}

// Sync is Label, and also records the files that a task with a secret has
// written. Call it before each proposal.
func (t *Tracker) Sync(ctx context.Context) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.proposed = true
	err := t.catchUp()
	t.findWrites(ctx)
	return errors.Join(err, t.save(ctx))
}

// HasProposed reports whether any run of the task has come to a proposal.
func (t *Tracker) HasProposed() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.proposed
}

// Secret reports whether the task has the secret label by now.
func (t *Tracker) Secret() (bool, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	err := t.catchUp()
	return t.labelled(facts.LabelSecret), err
}

// Close syncs and stops watching files. The other methods still work after it.
func (t *Tracker) Close(ctx context.Context) error {
	err := t.Sync(ctx)
	t.mu.Lock()
	files, changed := t.files, t.memory.Watching || len(t.memory.Hosts) > 0
	t.files, t.changes = nil, ""
	t.memory.Watching = t.memory.Watching && err != nil
	if changed {
		err = errors.Join(err, t.ledger.Put(ctx, bucket, t.task, t.memory))
	}
	t.mu.Unlock()
	files.close()
	return err
}

func (t *Tracker) labelled(label string) bool {
	return slices.ContainsFunc(t.events, func(e facts.Event) bool { return e.Label == label })
}

// Past this many events of one kind, further ones would add nothing for a reader.
var mostEvents = map[string]int{
	facts.EventRead: 200, facts.EventLost: 200, facts.EventReply: 50, facts.EventFetch: 200, facts.EventWrite: 20, facts.EventInherit: 20,
}

// record adds an event, unless the lineage has it already.
func (t *Tracker) record(kind, source, label string) {
	count := 0
	for _, e := range t.events {
		if e.Kind == kind && string(e.Source) == source {
			return
		} else if e.Kind == kind {
			count++
		}
	}
	if count < mostEvents[kind] {
		t.events = append(t.events, facts.Event{Time: time.Now().UTC(), Kind: kind, Source: text.Raw(source), Label: label})
	}
}

func (t *Tracker) learn(source string, values []string) {
	if len(values) == 0 {
		return
	}
	if t.bySource[source] == nil {
		t.bySource[source] = new(secrets.Known)
	}
	t.bySource[source].Add(values...)
	t.known.Add(values...)
}

func (t *Tracker) save(ctx context.Context) error {
	if !t.followed && t.repository != nil && t.labelled(facts.LabelSecret) {
		if err := t.repository.follow(context.WithoutCancel(ctx), t.task, t.started.Add(clockLag), t.kept); err != nil {
			return fmt.Errorf("cannot record that the task has read a secret: %w", err)
		}
		t.followed = true
	}
	if t.saved == len(t.events) {
		return nil
	}
	// A client that hangs up must not keep its label out of the ledger.
	err := t.ledger.UpdateTask(context.WithoutCancel(ctx), t.task, func(task *ledger.Task) error {
		for _, e := range t.events[t.saved:] {
			task.Lineage = append(task.Lineage, e)
			if e.Label != "" && !slices.Contains(task.Labels, e.Label) {
				task.Labels = append(task.Labels, e.Label)
			}
		}
		slices.Sort(task.Labels)
		return nil
	})
	if err != nil {
		return fmt.Errorf("cannot record what the task has read: %w", err)
	}
	t.saved = len(t.events)
	return nil
}
