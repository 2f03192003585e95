package outbox

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"example.com/git-escrow/internal/config"
	"example.com/git-escrow/internal/facts"
	"example.com/git-escrow/internal/ledger"
	"example.com/git-escrow/internal/outbox/proxy"
	"example.com/git-escrow/internal/text"
)

// What the outbox puts in the log besides its actions.
const (
	eventRead    = "read"
	eventTunnel  = "tunnel"
	eventRefused = "refused"
)

const (
	batchSize   = 500
	batchWait   = time.Second
	longestLine = 500
	mostNotices = 5
)

// A journal logs reads in batches, and counts what the user should hear of.
type journal struct {
	ledger *ledger.Store
	blank  ledger.Entry

	writing sync.Mutex // keeps batches in order
	mu      sync.Mutex
	pending []ledger.Entry
	timer   *time.Timer
	tunnels map[string]int // refused, by address
	opened  map[text.Raw]bool
	notes   []string
}

func newJournal(l *ledger.Store, session Session, checkout text.Raw) *journal {
	return &journal{
		ledger: l, tunnels: map[string]int{}, opened: map[text.Raw]bool{},
		blank: ledger.Entry{Kind: facts.KindRequest, Actor: session.Actor.Name, Task: session.Task, Repo: checkout},
	}
}

// addTunnel logs a tunnel that is open already, so a failure cannot stop it.
func (j *journal) addTunnel(r *request) { _ = j.add(eventTunnel, r) }

// add logs a request soon. It fails once a full batch cannot be written, so
// that reads stop when they cannot be recorded.
func (j *journal) add(event string, r *request) error {
	entry, target := j.blank, r.Method+" "+r.source()+r.subject()
	entry.Event, entry.Target, entry.Verdict = event, text.Raw(target[:min(len(target), longestLine)]), facts.Allow
	if len(r.grants) > 0 {
		entry.Verdict, entry.Reason = facts.Hold, "under grant "+strings.Join(r.grants, " and ")
	}
	if event == eventRefused {
		entry.Verdict, entry.Reason = facts.Deny, "a tunnel cannot be staged"
	}
	j.mu.Lock()
	if event == eventTunnel {
		// An agent connects to its model at every turn.
		if j.opened[entry.Target] {
			j.mu.Unlock()
			return nil
		}
		j.opened[entry.Target] = true
	}
	j.pending = append(j.pending, entry)
	full := len(j.pending) >= batchSize
	if j.timer == nil {
		j.timer = time.AfterFunc(batchWait, func() { _ = j.flush(context.Background()) })
	}
	j.mu.Unlock()
	if full {
		return j.flush(context.Background())
	}
	return nil
}

// flush writes what is pending. After an error it is still pending.
func (j *journal) flush(ctx context.Context) error {
	j.writing.Lock()
	defer j.writing.Unlock()
	j.mu.Lock()
	batch := j.pending
	if j.timer != nil {
		j.timer.Stop()
	}
	j.pending, j.timer = nil, nil
	j.mu.Unlock()
	if len(batch) == 0 {
		return nil
	}
	if err := j.ledger.Note(ctx, batch...); err != nil {
		j.mu.Lock()
		defer j.mu.Unlock()
		j.pending = append(batch, j.pending...)
		return fmt.Errorf("cannot log the task's reads: %w", err)
	}
	return nil
}

func (j *journal) refusedTunnel(r *request) {
	_ = j.add(eventRefused, r)
	j.mu.Lock()
	defer j.mu.Unlock()
	j.tunnels[r.Place().Address()]++
}

// refused remembers the address guard's refusals, which most clients do not show.
func (j *journal) refused(err error) {
	var refused *proxy.Refusal
	if errors.As(err, &refused) && refused.Status == http.StatusForbidden && refused.Findings == nil {
		j.note("refused a connection: " + refused.Message)
	}
}

// missedCredential offers a mapping once gh has asked a host that has none.
func (j *journal) missedCredential(place config.Place, mapped bool) {
	if !mapped {
		j.note(fmt.Sprintf("gh had no login for %s; to lend it yours, which the task never sees, run: git escrow credential add %[1]s",
			place.Authority()))
	}
}

func (j *journal) note(line string) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if len(j.notes) < mostNotices && !slices.Contains(j.notes, line) {
		j.notes = append(j.notes, line)
	}
}

func (j *journal) notices() []string {
	j.mu.Lock()
	defer j.mu.Unlock()
	if len(j.tunnels) == 0 {
		return slices.Clone(j.notes)
	}
	total, addresses := 0, slices.Sorted(maps.Keys(j.tunnels))
	for _, count := range j.tunnels {
		total += count
	}
	if len(addresses) > mostNotices {
		addresses = append(addresses[:mostNotices], "others")
	}
	return append(slices.Clone(j.notes), fmt.Sprintf(
		"refused %s to %s, since what goes through one cannot be staged; see allow_tunnels under [network]",
		text.Count(total, "tunnel"), strings.Join(addresses, ", ")))
}
