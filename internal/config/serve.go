package config

import (
	"errors"
	"time"
)

// Serve bounds what clients of a shadow remote can tie up.
type Serve struct {
	MaxRequests  int      `toml:"max_requests" doc:"Requests that a shadow remote works on at once; each runs a few git processes. Others queue."`
	StallTimeout Duration `toml:"stall_timeout" doc:"How long a client may send or read nothing in the middle of a request."`
}

var defaultServe = Serve{MaxRequests: 32, StallTimeout: Duration{2 * time.Minute}}

func (s Serve) check() error {
	if s.MaxRequests <= 0 || s.StallTimeout.Duration <= 0 {
		return errors.New("serve.max_requests and serve.stall_timeout must be more than 0")
	}
	return nil
}
