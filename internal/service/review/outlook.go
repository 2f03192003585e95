package review

import (
	"context"
	"sync"
	"time"

	"example.com/git-escrow/internal/ledger"
	"example.com/git-escrow/internal/queue"
)

const (
	outlookTTL      = 20 * time.Second
	outlookPatience = 300 * time.Millisecond // of a page; a later answer updates the queue
	outlookTimeout  = 30 * time.Second
	outlooksAtOnce  = 4
)

// An outlookCache finds out in the background which held actions are stale or
// in conflict, so that a slow remote does not hold up a page.
type outlookCache struct {
	mu      sync.Mutex
	known   map[string]*outlook
	changes int // how many answers have differed from the one before
	turns   chan struct{}
}

type outlook struct {
	found   *queue.Outlook
	asked   time.Time
	pending chan struct{} // closed at the latest answer
}

// addOutlooks gives the held items what is known of them within a moment.
func (s *Server) addOutlooks(items ...*queue.Item) {
	c, asked := &s.outlooks, map[*queue.Item]*outlook{}
	var waits []chan struct{}
	c.mu.Lock()
	if c.known == nil || len(c.known) > 10_000 {
		c.known, c.turns = map[string]*outlook{}, make(chan struct{}, outlooksAtOnce)
	}
	for _, item := range items {
		if item.State != ledger.Held {
			continue
		} else if c.known[item.ID] == nil {
			c.known[item.ID] = &outlook{}
		}
		o := c.known[item.ID]
		if asked[item] = o; o.pending == nil && time.Since(o.asked) > outlookTTL {
			o.pending = make(chan struct{})
			waits = append(waits, o.pending)
			go s.forecast(*item.Record, o, c.turns)
		}
	}
	c.mu.Unlock()
	patience, stop := context.WithTimeout(context.Background(), outlookPatience)
	defer stop()
	for _, answered := range waits {
		select {
		case <-answered:
		case <-patience.Done():
		}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for item, o := range asked {
		item.Outlook = o.found
	}
}

func (s *Server) forecast(r ledger.Record, o *outlook, turns chan struct{}) {
	turns <- struct{}{}
	ctx, stop := context.WithTimeout(context.Background(), outlookTimeout)
	found := queue.Forecast(ctx, s.b, &r, true)
	stop()
	<-turns
	c := &s.outlooks
	c.mu.Lock()
	defer c.mu.Unlock()
	if (found == nil) != (o.found == nil) {
		c.changes++
	}
	close(o.pending)
	o.found, o.asked, o.pending = found, time.Now(), nil
}

func (c *outlookCache) version() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.changes
}
