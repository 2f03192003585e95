package outbox

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptrace"
	"sync/atomic"
	"time"

	"example.com/git-escrow/internal/boundary"
	"example.com/git-escrow/internal/ledger"
	"example.com/git-escrow/internal/outbox/inspect"
	"example.com/git-escrow/internal/outbox/mcp"
	"example.com/git-escrow/internal/outbox/proxy"
	"example.com/git-escrow/internal/process/waiting"
)

const (
	sendBucket  = "outbox-sends"
	sendVersion = 1
)

// A sendState is what the ledger knows about a request's journey. It is written
// before the first byte leaves, so its absence proves that nothing arrived.
type sendState struct {
	Version int  `json:"version"`
	Status  int  `json:"status"`  // 0 until a reply comes
	Relayed bool `json:"relayed"` // the task was waiting, and reads the reply itself
}

// outcome says what a reply proves. Nil means that the request has landed.
func (s sendState) outcome() error {
	answer := fmt.Sprintf("the server answered %d %s", s.Status, http.StatusText(s.Status))
	switch {
	case s.Version > sendVersion:
		return errors.New("a newer git-escrow sent it; upgrade")
	case s.Status == 0:
		return errors.New("no reply came, so it may or may not have arrived")
	case s.Relayed || s.Status < http.StatusBadRequest:
		return nil
	case s.Status < http.StatusInternalServerError || s.Status == http.StatusNotImplemented || s.Status == http.StatusServiceUnavailable:
		return fmt.Errorf("%w: %s", boundary.ErrRefused, answer)
	}
	return fmt.Errorf("%s, so it may or may not have taken effect", answer)
}

// release sends a request once. It keeps the reply, unless that streams to a sender that waits.
func (d *Door) release(ctx context.Context, record *ledger.Record, to *relay) error {
	store := d.boundary.Store()
	var before sendState
	sentBefore, err := store.Get(ctx, sendBucket, record.ID, &before)
	if err != nil {
		return err
	}
	// This try did nothing, which settles nothing about an earlier one.
	unsent := func(cause error) error {
		if sentBefore && !errors.Is(before.outcome(), boundary.ErrRefused) {
			return fmt.Errorf("it was not sent again, and the first try may have arrived: %w", cause)
		}
		return fmt.Errorf("%w: nothing was sent: %w", boundary.ErrRefused, errors.Join(cause, d.forget(context.WithoutCancel(ctx), record.ID)))
	}
	sending, cancel := context.WithCancelCause(ctx)
	late := time.AfterFunc(d.boundary.Settings().Network.ReplyWait.Duration, func() { cancel(context.DeadlineExceeded) })
	defer func() {
		if late.Stop(); to == nil || to.reply == nil {
			cancel(nil)
		}
	}()
	var connected atomic.Bool
	sending = httptrace.WithClientTrace(sending, &httptrace.ClientTrace{GotConn: func(httptrace.GotConnInfo) { connected.Store(true) }})
	r, out, c, err := d.outgoing(sending, record)
	if err == nil {
		err = d.trustHost(ctx, record, r)
	}
	if err != nil {
		return unsent(err)
	} else if r.notes.Repository != "" {
		return nil // the task fetches it by itself
	}
	state := sendState{Version: sendVersion, Relayed: to != nil}
	if err := errors.Join(d.dropReply(record.ID), store.Put(ctx, sendBucket, record.ID, state)); err != nil {
		return unsent(err)
	}
	defer waiting.For(ctx, r.Place().Authority()+" to answer")()
	reply, c, err := d.roundTrip(d.network.NewClient(true), r, out, c)
	if err == nil && r.message.Asks() {
		reply, c, err = d.finishCall(sending, r, reply, c, to != nil)
	}
	if err != nil && !connected.Load() {
		return unsent(proxy.CannotReach(r.Place(), err))
	} else if err != nil {
		return fmt.Errorf("%w (%s)", state.outcome(), proxy.Cause(err))
	}
	// The status is known, whatever becomes of the rest of the reply.
	state.Status = reply.StatusCode
	_ = store.Put(context.WithoutCancel(ctx), sendBucket, record.ID, state)
	if to != nil && (mcp.Streams(reply.Header) || inspect.IsGRPC(reply.Header)) {
		to.reply, to.login = reply, c
		context.AfterFunc(to.present, func() { cancel(nil) })
		return state.outcome()
	}
	defer reply.Body.Close()
	if d.keepReply(record.ID, reply, c) == nil && (to == nil || to.present.Err() != nil) {
		_ = d.shareReply(context.WithoutCancel(ctx), record.ID) // or only this node has it
	}
	return state.outcome()
}

// outgoing reads the request from its stage, and adds all that escrow ever adds.
func (d *Door) outgoing(ctx context.Context, record *ledger.Record) (*request, *http.Request, *credential, error) {
	r, err := d.load(ctx, record)
	if err != nil {
		return nil, nil, nil, err
	}
	if r.notes.Exposed || r.action(record.Actor).Digest() != record.Digest() {
		return nil, nil, nil, errors.New("the staged request is not the one that was made")
	}
	out, err := r.outgoing(ctx)
	if err != nil {
		return nil, nil, nil, err
	}
	if out.Header.Get("Idempotency-Key") == "" {
		out.Header.Set("Idempotency-Key", idempotencyKey(record))
	}
	c, err := d.signIn(out, r.notes.StandIns)
	return r, out, c, err
}

// idempotencyKey is the same for every try of one attempt, and for no other
// attempt, on this machine or another.
func idempotencyKey(record *ledger.Record) string {
	return fmt.Sprintf("escrow-%s-%x", record.ID, record.ProposedAt.Unix())
}

// Landed says no only with proof: nothing was sent, or the server refused it.
func (d *Door) Landed(ctx context.Context, a boundary.Admission) (bool, error) {
	var state sendState
	if sent, err := d.boundary.Ledger().Get(ctx, sendBucket, a.Record.ID, &state); err != nil || !sent {
		return false, err
	}
	err := state.outcome()
	if errors.Is(err, boundary.ErrRefused) {
		return false, nil
	}
	return err == nil, err
}

func (d *Door) forget(ctx context.Context, id string) error {
	return errors.Join(d.dropReply(id), d.boundary.Store().Delete(ctx, sendBucket, id))
}
