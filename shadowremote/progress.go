package shadowremote

import (
	"io"
	"strings"
	"sync"
	"time"

	"example.com/git-escrow/internal/text"
)

// patience is how long work may take without a word.
const patience = 2 * time.Second

// A progressFilter passes on git's progress lines, once the work has turned out to be long.
type progressFilter struct {
	timer *time.Timer
	mu    sync.Mutex
	to    io.Writer // nil while the work is short, and after it
	ended bool
}

// startMeter says title once patience runs out, unless stopped. To may be nil.
func startMeter(to io.Writer, title string) *progressFilter {
	m := &progressFilter{}
	m.timer = time.AfterFunc(patience, func() {
		m.mu.Lock()
		defer m.mu.Unlock()
		if to != nil && !m.ended {
			m.to = to
			_, _ = io.WriteString(to, title+"\n")
		}
	})
	return m
}

// Write takes one line, with its end.
func (m *progressFilter) Write(line []byte) (int, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.to != nil {
		words := strings.TrimRight(string(line), "\r\n")
		_, _ = io.WriteString(m.to, text.Line(words)+string(line[len(words):]))
	}
	return len(line), nil
}

func (m *progressFilter) stop() {
	m.timer.Stop()
	m.mu.Lock()
	defer m.mu.Unlock()
	m.to, m.ended = nil, true
}
