package server

import (
	"context"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"example.com/git-escrow/internal/outbox/proxy"
)

// A gate lets a few requests through at once, and turns away those that wait too long.
type gate chan struct{}

func (g gate) enter(ctx context.Context) (leave func(), err error) {
	ctx, stop := context.WithTimeout(ctx, 15*time.Second)
	defer stop()
	select {
	case g <- struct{}{}:
		return func() { <-g }, nil
	case <-ctx.Done():
		return nil, proxy.Refuse(http.StatusTooManyRequests, "the service is checking too many tokens that it has not seen; try again")
	}
}

// A share is what one agent ties up at this node, over all its tokens.
type share struct {
	connections, requests atomic.Int64
	pace                  *rate.Limiter
	git                   chan struct{} // its part of serve.max_requests
}

func (s *Server) shareOf(agent string) *share {
	found, known := s.shares.Load(agent)
	if !known {
		limits := s.b.Settings().Serve
		found, _ = s.shares.LoadOrStore(agent, &share{
			pace: rate.NewLimiter(rate.Limit(limits.AgentRate), 5*limits.AgentRate), git: make(chan struct{}, max(1, limits.MaxRequests/4)),
		})
	}
	return found.(*share)
}

// count takes one of an agent's connections or requests. Done may be called again.
func (s *Server) count(open *atomic.Int64, agent, what string) (done func(), err error) {
	done = sync.OnceFunc(func() { open.Add(-1) })
	if limit := s.b.Settings().Serve.AgentConnections; open.Add(1) > int64(limit) {
		done()
		return nil, proxy.Refuse(http.StatusTooManyRequests,
			"%s has too many %s open: the limit is %d, which the operator can raise with serve.agent_connections", agent, what, limit)
	}
	return done, nil
}

// admit waits for a request's turn among those of its agent.
func (s *Server) admit(ctx context.Context, agent string) (done func(), err error) {
	share := s.shareOf(agent)
	if done, err = s.count(&share.requests, agent, "requests"); err != nil {
		return nil, err
	}
	if perSecond := s.b.Settings().Serve.AgentRate; share.pace.Limit() != rate.Limit(perSecond) {
		share.pace.SetLimit(rate.Limit(perSecond))
		share.pace.SetBurst(5 * perSecond)
	}
	waiting, stop := context.WithTimeout(ctx, 10*time.Second)
	defer stop()
	if share.pace.Wait(waiting) != nil {
		done()
		return nil, proxy.Refuse(http.StatusTooManyRequests,
			"%s asks too fast: the limit is %v requests a second, which the operator can raise with serve.agent_rate", agent, share.pace.Limit())
	}
	return done, nil
}

// An agentConn is a connection to the proxy. It drops a client that stops reading.
type agentConn struct {
	*proxy.PeekedConn
	stall  time.Duration
	closed func()
}

func (c *agentConn) Write(p []byte) (int, error) {
	_ = c.SetWriteDeadline(time.Now().Add(c.stall))
	n, err := c.PeekedConn.Write(p)
	if err != nil {
		_ = c.Close()
	}
	return n, err
}

func (c *agentConn) Close() error {
	c.closed()
	return c.PeekedConn.Close()
}
