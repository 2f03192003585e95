package outbox

import (
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"example.com/git-escrow/internal/ledger"
)

// approveHeld approves every held request in the order that they were made.
func (w *world) approveHeld() {
	held, err := w.boundary.Ledger().Records(w.Context(), ledger.Filter{States: []ledger.State{ledger.Held}})
	w.must(err)
	for _, record := range held {
		w.approve(record.ID, ledger.Released)
	}
}

// A step is "approve", "task" for a new task, or a request with the status that it must get.
func TestAReplyGoesOnlyToItsOwnRetry(t *testing.T) {
	w := newWorld(t)
	cases := []struct{ name, steps, sent string }{
		{"on, off, on in three tasks", "PUT /s on 403, approve, task, PUT /s off 403, approve, task, PUT /s on 403", "on off on"},
		{"the same in one task", "PUT /s on 403, approve, PUT /s on 200, PUT /s off 403, approve, PUT /s on 403", "on off on"},
		{"all three wait", "PUT /s on 403, PUT /s off 403, PUT /s on 403, PUT /s on 403", "on off on"},
		{"the second still waits", "PUT /s on 403, approve, PUT /s off 403, PUT /s on 403", "on off on"},
		{"two were approved together", "PUT /s on 403, PUT /s off 403, approve, PUT /s off 200, PUT /s on 403", "on off on"},
		{"the first waits from another task", "PUT /s on 403, task, PUT /s off 403, PUT /s on 403", "on off on"},
		{"the value is in the query", "PUT /s?v=1 on 403, PUT /s/?v=0 off 403, PUT /s?v=1 on 403", "on off on"},
		{"a POST sets it", "POST /s on 403, approve, POST /s off 403, approve, POST /s on 403", "on off on"},
		{"a DELETE below undoes it", "POST /labels on 403, approve, DELETE /labels/bug off 403, approve, POST /labels on 403", "on off on"},
		{"a PUT above undoes it", "PUT /all/s on 403, PUT /all off 403, PUT /all/s on 403", "on off on"},
		{"another route undoes it", "POST /start on 403, approve, task, POST /stop off 403, approve, task, POST /start on 403", "on off on"},
		{"the same with every reply read", "POST /start on 403, approve, POST /start on 200, POST /stop off 403, approve, POST /stop off 200, POST /start on 403", "on off on"},
		{"a POST that waits is sent once, and last", "POST /s on 403, POST /s off 403, POST /s on 403", "off on"},

		{"retries of two writes", "PUT /a a 403, PUT /ab b 403, PUT /a a 403, PUT /ab b 403, approve, PUT /ab b 200, PUT /a a 200", "a b"},
		{"retries of two POSTs to one URL", "POST /s a 403, POST /s b 403, POST /s a 403, POST /s b 403, approve, task, POST /s a 200, POST /s b 200", "a b"},
		{"a script is run until it gets through", "POST /r a 403, approve, POST /r a 200, POST /r/1/files b 403, approve, POST /r a 200, POST /r/1/files b 200", "a b"},
	}
	var servers []*standIn
	for range cases {
		servers = append(servers, w.serve("http://api.test", nil))
	}
	w.allowing("", servers...)
	for i, c := range cases {
		r := w.start(Session{})
		for n, step := range strings.Split(c.steps, ", ") {
			switch f := strings.Fields(step); f[0] {
			case "approve":
				w.approveHeld()
			case "task":
				r = w.start(Session{})
			default:
				if got := r.do(f[0], servers[i].url+f[1], f[2]); fmt.Sprint(got.status) != f[3] {
					t.Errorf("%s: step %d, %s, got %d %q", c.name, n+1, step, got.status, got.body)
				}
			}
		}
		w.approveHeld()
		var sent []string
		for _, got := range servers[i].seen() {
			sent = append(sent, got.body)
		}
		if strings.Join(sent, " ") != c.sent {
			t.Errorf("%s: the server saw %q, want %s", c.name, sent, c.sent)
		}
	}
}

func TestARepeatLongAfterItsReplyIsANewRequest(t *testing.T) {
	w := newWorld(t)
	api := w.serve("http://api.test", nil)
	w.allowing("", api)
	r := w.start(Session{})
	id := r.do("POST", api.url+"/builds", "go").id()
	w.approve(id, ledger.Released)
	r.expect(200, "pong", "POST", api.url+"/builds", "go")
	var first firstTry
	_, err := w.boundary.Ledger().Get(t.Context(), retryBucket, fingerprintOf(w.record(id)), &first)
	w.must(err)
	first.FetchedAt = first.FetchedAt.Add(-retryWindow)
	w.must(w.boundary.Store().Put(t.Context(), retryBucket, fingerprintOf(w.record(id)), first))
	if shown := w.shown(r.expect(403, "held", "POST", api.url+"/builds", "go").id()); !strings.Contains(shown, id+", which is released") {
		t.Errorf("the approver is not told of the first:\n%s", shown)
	}
}

func TestARefusalIsReplayedOnce(t *testing.T) {
	w := newWorld(t)
	var mended atomic.Bool
	api := w.serve("http://api.test", func(rw http.ResponseWriter, _ *http.Request) {
		if !mended.Load() {
			rw.WriteHeader(http.StatusConflict)
		}
	})
	w.allowing("", api)
	r := w.start(Session{})
	w.approve(r.do("PUT", api.url, "x").id(), ledger.Failed)
	r.expect(409, "", "PUT", api.url, "x")
	mended.Store(true)
	w.approve(r.expect(403, "held", "PUT", api.url, "x").id(), ledger.Released)
	r.expect(200, "", "PUT", api.url, "x")
}

func TestAnIdempotencyKeyMarksARetry(t *testing.T) {
	w := newWorld(t)
	api := w.serve("http://api.test", nil)
	w.allowing("", api)
	r := w.start(Session{})
	w.approve(r.do("POST", api.url, "a", "Idempotency-Key: 1").id(), ledger.Released)
	w.approve(r.do("POST", api.url, "b", "Idempotency-Key: 2").id(), ledger.Released)
	r.expect(200, "pong", "POST", api.url, "a", "Idempotency-Key: 1")
}

func TestAnApprovalOutOfOrderIsPointedOut(t *testing.T) {
	w := newWorld(t)
	api := w.serve("http://api.test", nil)
	w.allowing("", api)
	r := w.start(Session{})
	on, off := r.do("PUT", api.url, "on").id(), r.do("PUT", api.url, "off").id()
	before := w.shown(on)
	if w.approve(off, ledger.Released); strings.Contains(before, off) || !strings.Contains(w.shown(on), off+" was made later") {
		t.Errorf("before:\n%s\nafter:\n%s", before, w.shown(on))
	}
}
