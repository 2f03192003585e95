package outbox

import (
	"context"
	"errors"
	"net/http"

	"example.com/git-escrow/internal/facts"
	"example.com/git-escrow/internal/ledger"
)

// A heldError is a request whose client waits for a person. It travels as an
// error so that the exchange first gives up what other requests need.
type heldError struct {
	request *request
	action  string
	shared  bool // the action is another read's, whose approval lets this one through
}

func (h *heldError) Error() string { return "the request is held as " + h.action }

// stopped answers a request that has not landed, unless its client is to wait.
func (p *Proxy) stopped(w http.ResponseWriter, r *request, record *ledger.Record, shared bool) error {
	if record.State != ledger.Held || r.patience <= 0 || p.session.Atomic {
		p.answerStopped(w, r, record)
		return nil
	}
	w.Header().Set("Escrow-Action", record.Short())
	return &heldError{r, record.ID, shared}
}

// await answers a held request once a person has decided, or its time is up.
func (p *Proxy) await(ctx context.Context, w http.ResponseWriter, held *heldError) error {
	r, book, patience := held.request, p.door.boundary.Ledger(), held.request.patience
	if r.patience = 0; len(r.Body) > largeBody {
		select {
		case p.largeWaits <- struct{}{}:
			defer func() { <-p.largeWaits }()
		default:
			patience = 0
		}
	}
	waiting, stop := context.WithTimeout(ctx, patience)
	defer stop()
	if approved, err := p.listen(waiting, held); err != nil {
		return err
	} else if approved && ctx.Err() == nil {
		return p.proposeAndAnswer(context.WithoutCancel(ctx), w, r, r.fingerprint(p.session.Actor))
	} else if approved && r.notes.Tunnel == "" { // the client left just as it was approved, and its retry finds the reply
		_, _ = p.propose(context.WithoutCancel(ctx), p.door, r, r.fingerprint(p.session.Actor)) // or it stays held, and approved
	}
	record, err := book.Wait(waiting, held.action)
	if record != nil && record.State == ledger.Admitted { // approved at the last moment
		sending, stop := context.WithTimeout(ctx, p.door.boundary.Settings().Network.ReplyWait.Duration)
		defer stop()
		record, err = book.Wait(sending, held.action)
	}
	switch {
	case ctx.Err() != nil:
		panic(http.ErrAbortHandler) // the client has left, and its retry finds the action
	case record == nil:
		return err
	case held.shared && record.State == ledger.Released:
		w.Header().Del("Escrow-Action")
		r.notes.Told = facts.Told{}
		if err := errors.Join(p.session.Lineage.Label(ctx), p.noteLogins(ctx, r)); err != nil {
			return err
		}
		return p.readOrHold(ctx, w, r)
	case r.notes.Tunnel != "" && record.State == ledger.Released: // another connection has used the approval
		return p.stage(context.WithoutCancel(ctx), w, r)
	case !held.shared && (record.State == ledger.Released || record.State == ledger.Failed && p.door.hasReply(record.ID)):
		// The task has its reply now, so the same request again is a new one.
		if err := p.forgetRetries(ctx, record); err != nil {
			return err
		}
		return p.answerSent(ctx, w, r, record)
	}
	p.answerStopped(w, r, record)
	return nil
}

func (p *Proxy) forgetRetries(ctx context.Context, record *ledger.Record) error {
	store := p.door.boundary.Store()
	var first firstTry
	if _, err := store.Get(ctx, retryBucket, fingerprintOf(record), &first); err != nil || first.Action != record.ID {
		return err
	}
	return store.Delete(ctx, retryBucket, fingerprintOf(record))
}
