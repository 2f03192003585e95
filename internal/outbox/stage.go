package outbox

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"slices"
	"strings"
	"time"

	"example.com/git-escrow/internal/boundary"
	"example.com/git-escrow/internal/ledger"
)

const (
	retryShelf   = "outbox-retries"
	retryVersion = 1
)

// A firstTry links the retries of a request to the action that stands for them.
type firstTry struct {
	Version int      `json:"version"`
	Action  string   `json:"action"`
	Tasks   []string `json:"tasks"`   // those that have made the request
	Fetched bool     `json:"fetched"` // one of them has had the reply
}

// detail is what is noted in the record of an atomic task's request, so that a retry reads no stage.
type detail struct {
	Likeness string `json:"likeness"`
}

// stage brings a request to the boundary, unless it is a retry, and answers it.
func (p *Proxy) stage(ctx context.Context, w http.ResponseWriter, r *request) error {
	if err := p.session.Lineage.Sync(ctx); err != nil {
		return err
	}
	likeness := r.likeness(p.session.Actor)
	answerRetry := p.answerRetry
	if p.session.Atomic {
		answerRetry = p.answerStaged
	}
	if answered, err := answerRetry(ctx, w, r, likeness); answered || err != nil {
		return err
	}
	p.lookUpForgeCall(ctx, r)
	record, err := p.propose(ctx, r, likeness)
	if err != nil {
		return err
	}
	if record.State == ledger.Released {
		// The task has its reply now, so the same request again is a new one.
		defer func() { _ = p.door.dropReply(record.ID) }()
		return p.answerSent(ctx, w, r, record)
	}
	if record.State != ledger.Denied && !p.session.Atomic {
		if err := p.door.boundary.Ledger().Put(ctx, retryShelf, likeness,
			firstTry{Version: retryVersion, Action: record.ID, Tasks: []string{p.session.Task}}); err != nil {
			return err
		}
	}
	p.answerStopped(w, r, record)
	return nil
}

func (p *Proxy) propose(ctx context.Context, r *request, likeness string) (*ledger.Record, error) {
	b := p.door.boundary
	stage, dir, err := b.NewStage()
	if err != nil {
		return nil, err
	}
	defer b.DropStage(ctx, stage)
	if err := r.save(dir); err != nil {
		return nil, err
	}
	proposal := boundary.Proposal{Action: r.action(p.session.Actor), Task: p.session.Task, Stage: stage}
	if p.session.Atomic {
		proposal.Detail, _ = json.Marshal(detail{Likeness: likeness})
		return b.Keep(ctx, p.door, p.session.Task, proposal)
	}
	records, err := b.Propose(context.WithValue(ctx, waitingKey{}, proposal.Action.Digest()), p.door, proposal)
	if err != nil {
		return nil, err
	}
	return records[0], nil
}

// answerRetry answers a request that was held before, and sends nothing. The
// reply goes to the task that asked, as often as it asks. If that task ended
// without it, it goes to the first later task in the checkout that asks.
func (p *Proxy) answerRetry(ctx context.Context, w http.ResponseWriter, r *request, likeness string) (bool, error) {
	store := p.door.boundary.Ledger()
	var first firstTry
	if found, err := store.Get(ctx, retryShelf, likeness, &first); err != nil || !found {
		return false, err
	} else if first.Version > retryVersion {
		return false, errors.New("a newer git-escrow staged this request; upgrade")
	}
	record, err := store.Record(ctx, first.Action)
	if err != nil {
		return false, err
	}
	asked := slices.Contains(first.Tasks, p.session.Task)
	mayFetch := asked || !first.Fetched && time.Since(record.DispatchedAt) < p.door.boundary.Settings().Approval.PassTTL.Duration
	switch record.State {
	case ledger.Held:
		// The very same bytes join the record at the boundary, and are judged again.
		if !asked || record.Digest() == r.action(p.session.Actor).Digest() {
			return false, nil
		}
	case ledger.Admitted, ledger.Unknown:
	case ledger.Released, ledger.Failed:
		if !mayFetch || record.State == ledger.Failed && !p.door.hasReply(record.ID) {
			return false, store.Delete(ctx, retryShelf, likeness)
		}
		if !asked {
			first.Tasks = append(first.Tasks, p.session.Task)
		}
		first.Fetched = true
		if err := store.Put(ctx, retryShelf, likeness, first); err != nil {
			return false, err
		}
		w.Header().Set("Escrow-Replayed", "true")
		return true, p.answerSent(ctx, w, r, record)
	default:
		return false, store.Delete(ctx, retryShelf, likeness)
	}
	p.answerStopped(w, r, record)
	return true, nil
}

// answerStaged answers a request that an atomic task has staged before. One
// that sets a state is no retry once another write to its URL has followed it:
// on, off and on again must end on.
func (p *Proxy) answerStaged(ctx context.Context, w http.ResponseWriter, r *request, likeness string) (bool, error) {
	staged, err := p.door.boundary.Ledger().Records(ctx, ledger.Filter{Task: p.session.Task, Door: p.door.Name(), States: []ledger.State{ledger.Held}, Newest: true})
	if err != nil {
		return false, err
	}
	for _, record := range staged {
		if !strings.HasSuffix(string(record.Target), " "+r.source()) {
			continue
		}
		var noted detail
		if _ = json.Unmarshal(record.Detail, &noted); noted.Likeness == likeness {
			p.answerStopped(w, r, record)
			return true, nil
		}
		if slices.Contains([]string{http.MethodPut, http.MethodPatch, http.MethodDelete}, r.method) {
			r.notes.After = record.ID
			break
		}
	}
	return false, nil
}

// answerSent gives the task the reply that is kept for an action.
func (p *Proxy) answerSent(ctx context.Context, w http.ResponseWriter, r *request, record *ledger.Record) error {
	w.Header().Set("Escrow-Action", record.Short())
	reply, body, err := p.door.openReply(record.ID)
	if err != nil || reply == nil {
		answer(w, http.StatusBadGateway, "escrow: "+record.Short()+" was sent, but its reply is not kept here; do not send it again")
		return nil
	}
	defer body.Close()
	if reply.Problem != "" {
		answer(w, http.StatusBadGateway, "escrow: "+record.Short()+" was sent and the server answered "+statusLine(reply.Status)+
			", but "+reply.Problem+"; do not send it again")
		return nil
	}
	p.deliver(ctx, w, r, reply.Status, reply.Header, body)
	return nil
}

func (d *Door) hasReply(id string) bool {
	reply, body, _ := d.openReply(id)
	if reply != nil {
		body.Close()
	}
	return reply != nil
}
