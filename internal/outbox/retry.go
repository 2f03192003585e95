package outbox

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"slices"
	"time"

	"example.com/git-escrow/internal/facts"
	"example.com/git-escrow/internal/ledger"
)

const (
	retryBucket  = "outbox-retries"
	retryVersion = 1
	// retryWindow is how long a client that has been sent a reply may ask again, for having lost it.
	retryWindow = time.Minute
)

// A firstTry links the retries of a request to the action that stands for them.
type firstTry struct {
	Version   int       `json:"version"`
	Action    string    `json:"action"`
	After     string    `json:"after,omitempty"` // from its notes
	Tasks     []string  `json:"tasks"`           // those that have made the request
	Fetched   bool      `json:"fetched"`         // one of them has had the reply
	FetchedAt time.Time `json:"fetched_at,omitzero"`
}

// detail is what is noted in the record of a request, so that a retry reads no stage.
type detail struct {
	Fingerprint string `json:"likeness"`
}

func fingerprintOf(record *ledger.Record) string {
	var noted detail
	_ = json.Unmarshal(record.Detail, &noted) // a record without one is like no request
	return noted.Fingerprint
}

// answerRetry answers the retry of a request that was held before, and sends
// nothing. Any other repeat is left to become an action of its own.
func (p *Proxy) answerRetry(ctx context.Context, w http.ResponseWriter, r *request, fingerprint string) (bool, error) {
	store := p.door.boundary.Store()
	var first firstTry
	if found, err := store.Get(ctx, retryBucket, fingerprint, &first); err != nil || !found {
		return false, err
	} else if first.Version > retryVersion {
		return false, errors.New("a newer git-escrow staged this request; upgrade")
	}
	record, err := store.Record(ctx, first.Action)
	if err != nil {
		return false, err
	}
	r.notes.After = first.After
	if !record.IsOpen() && record.State != ledger.Released {
		return false, store.Delete(ctx, retryBucket, fingerprint)
	}
	writes, err := p.door.writesBeside(ctx, record)
	if err != nil || r.noteOvertaken(record, writes) {
		return false, err
	}
	asked := slices.Contains(first.Tasks, p.session.Task)
	switch record.State {
	case ledger.Held:
		// The very same bytes join the record at the boundary, and are judged again.
		if !asked || record.Digest() == r.action(p.session.Actor).Digest() {
			return false, nil
		}
	case ledger.Released, ledger.Failed:
		if due, err := p.replyIsDue(ctx, first, record, writes); err != nil {
			return false, err
		} else if !due {
			if record.State == ledger.Released {
				r.notes.Repeats = record.ID
			}
			return false, store.Delete(ctx, retryBucket, fingerprint)
		}
		if !asked {
			first.Tasks = append(first.Tasks, p.session.Task)
		}
		if !first.Fetched {
			first.Fetched, first.FetchedAt = true, store.Now()
		}
		if err := store.Put(ctx, retryBucket, fingerprint, first); err != nil {
			return false, err
		}
		w.Header().Set("Escrow-Replayed", "true")
		return true, p.answerSent(ctx, w, r, record)
	}
	return true, p.stopped(w, r, record, false)
}

// noteOvertaken reports whether another write has overtaken the action that a
// request repeats, and if so sets the request apart from that action. A client
// that repeats its idempotency key says itself that it retries.
func (r *request) noteOvertaken(earlier *ledger.Record, writes []write) bool {
	repeated := writeOf(earlier)
	i := slices.IndexFunc(writes, func(w write) bool { return w.overtakes(repeated) })
	if i < 0 || r.Header.Get("Idempotency-Key") != "" {
		return false
	}
	r.notes.After, r.notes.Repeats = writes[i].ID, earlier.ID
	return true
}

// replyIsDue reports whether the kept reply to an action that nothing has overtaken belongs to this repeat of it.
func (p *Proxy) replyIsDue(ctx context.Context, first firstTry, record *ledger.Record, writes []write) (bool, error) {
	store, repeated := p.door.boundary.Store(), writeOf(record)
	later := slices.DeleteFunc(slices.Clone(writes), func(w write) bool { return !w.follows(repeated) })
	switch {
	case record.State == ledger.Failed && (first.Fetched || !p.door.hasReply(record.ID)):
		return false, nil // the cause of a refusal may be gone
	case !slices.Contains(first.Tasks, p.session.Task):
		// Another task goes on for the one that asked, unless the work at that host has moved on.
		movedOn := slices.ContainsFunc(later, func(w write) bool { return w.Verdict != facts.Allow && w.ProposedAt.After(record.AdmittedAt) })
		return !first.Fetched && !movedOn && store.Now().Sub(record.AdmittedAt) < p.door.boundary.Settings().Approval.PassTTL.Duration, nil
	case !first.Fetched:
		return true, nil
	case len(later) == 0:
		return store.Now().Sub(first.FetchedAt) < retryWindow, nil
	}
	// A script that stopped at a held write is run again from its start, until that write has its reply too.
	var last firstTry
	_, err := store.Get(ctx, retryBucket, fingerprintOf(later[0].Record), &last)
	return last.Action == later[0].ID && !last.Fetched && slices.Contains(last.Tasks, p.session.Task), err
}

// answerStaged answers the retry of a request that an atomic task has staged before.
func (p *Proxy) answerStaged(ctx context.Context, w http.ResponseWriter, r *request, fingerprint string) (bool, error) {
	staged, err := p.door.boundary.Ledger().Records(ctx, ledger.Filter{Task: p.session.Task, Door: doorName, States: []ledger.State{ledger.Held}, Newest: true})
	i := slices.IndexFunc(staged, func(record *ledger.Record) bool { return fingerprintOf(record) == fingerprint })
	if i < 0 {
		return false, err
	}
	if r.noteOvertaken(staged[i], writesAmong(staged, staged[i])) {
		return false, nil
	}
	p.answerStopped(w, r, staged[i])
	return true, nil
}
