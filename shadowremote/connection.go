package shadowremote

import (
	"context"
	"errors"
	"strings"
	"sync"
	"time"

	"example.com/git-escrow/internal/git"
)

// idleConnection is how long a connection to a real remote is kept without use.
const idleConnection = 2 * time.Minute

// A connection keeps an HTTP remote at hand between listings, since each fetch
// and each push starts with one.
type connection struct {
	mu      sync.Mutex
	lister  *git.Lister
	login   git.Login // that the lister was started with
	idle    *time.Timer
	asked   bool // a command that asks once starts nothing
	useless bool
}

// list returns the remote's refs. Whatever goes wrong with the kept connection,
// a git of its own has the last word.
func (c *connection) list(ctx context.Context, u *git.Upstream) (*git.Listing, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.login != u.Login {
		c.drop()
	}
	if c.lister == nil && c.asked && !c.useless && strings.HasPrefix(u.URL, "http") {
		var err error
		c.lister, err = u.Lister(ctx)
		c.login, c.useless = u.Login, errors.Is(err, git.ErrNoLister)
	}
	if c.lister != nil {
		half, stop := context.WithTimeout(ctx, listTimeout/2)
		defer stop()
		if listing, err := c.lister.List(half); err == nil {
			if c.idle == nil {
				c.idle = time.AfterFunc(idleConnection, c.close)
			}
			c.idle.Reset(idleConnection)
			return listing, nil
		}
		c.drop()
	}
	listing, err := u.List(ctx)
	c.asked = err == nil
	return listing, err
}

func (c *connection) close() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.drop()
}

func (c *connection) drop() {
	if c.lister != nil {
		c.lister.Close()
		c.lister = nil
	}
}
