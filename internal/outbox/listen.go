package outbox

import (
	"context"
	"os"
	"time"

	"example.com/git-escrow/internal/fsutil/filelock"
	"example.com/git-escrow/internal/ledger"
)

// An approver's process sends a request and keeps its whole reply. That does not
// suit a reply that streams, in which the server may ask the client something, or
// never end. So while such a client waits, an approval is only stored, and the
// task's own process proposes the request again and streams the reply.

const listenEvery = 100 * time.Millisecond

func (d *Door) lockListener(id string) (*os.File, error) {
	if _, err := d.boundary.Home().Dir("replies"); err != nil {
		return nil, err
	}
	return filelock.TakeWithin(context.Background(), d.replyFile(id, "listens"), listenEvery)
}

// clientListens reports whether a held request's client waits to send it itself.
func (d *Door) clientListens(record *ledger.Record) bool {
	if _, err := os.Stat(d.replyFile(record.ID, "listens")); err != nil || record.State != ledger.Held {
		return false
	}
	lock, err := d.lockListener(record.ID)
	if err == nil {
		lock.Close()
	}
	return err != nil
}

// listen waits for the approval of a request whose reply may stream. It reports
// false for any other, and if the wait or the action ends without one.
func (p *Proxy) listen(ctx context.Context, held *heldError) (approved bool, err error) {
	r, b, always := held.request, p.door.boundary, context.WithoutCancel(ctx)
	if !r.message.Asks() && !r.isGRPC() && r.notes.Tunnel == "" {
		return false, nil
	}
	record, err := b.Ledger().Record(always, held.action)
	if err != nil || record.Digest() != r.action(p.session.Actor).Digest() {
		return false, err
	}
	lock, err := p.door.lockListener(record.ID)
	if err != nil {
		return false, nil // another client has made the very same request
	}
	for err == nil && ctx.Err() == nil && record.State == ledger.Held && !record.AwaitsProposer() {
		time.Sleep(listenEvery)
		record, err = b.Ledger().Record(always, held.action)
	}
	_ = os.Remove(lock.Name()) // or it goes with the old replies
	if lock.Close(); err == nil && record.State == ledger.Held && !record.AwaitsProposer() {
		// An approver may have found the client there a moment ago, and still hold the action's lock.
		_, _ = b.Examine(always, held.action)
		record, err = b.Ledger().Record(always, held.action)
	}
	return err == nil && record.AwaitsProposer(), err
}
