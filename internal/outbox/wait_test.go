package outbox

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"example.com/git-escrow/internal/ledger"
)

// later makes a request, and returns what waits for its reply.
func (r *run) later(method, target, body string) func(status int, want string) {
	got := make(chan reply, 1)
	go func() { got <- r.do(method, target, body) }()
	return func(status int, want string) {
		r.Helper()
		if a := <-got; a.status != status || !strings.Contains(a.body, want) {
			r.Errorf("%s %s got %d %q, want %d %q", method, target, a.status, a.body, status, want)
		}
	}
}

func (w *world) nextHeld() string {
	for {
		held, err := w.boundary.Ledger().Records(w.Context(), ledger.Filter{States: []ledger.State{ledger.Held}})
		if w.must(err); len(held) > 0 {
			return held[0].ID
		}
		time.Sleep(5 * time.Millisecond)
	}
}

func TestAHeldRequestWaitsForItsDecision(t *testing.T) {
	w := newWorld(t)
	api := w.serve("https://api.test", nil)
	strict := w.serve("https://strict.test", func(rw http.ResponseWriter, _ *http.Request) {
		http.Error(rw, "no such field", http.StatusUnprocessableEntity)
	})
	w.allowing("", api, strict)
	r := w.start(Session{Wait: time.Minute})

	for range 2 { // one that has had its reply is not taken for a retry
		gets := r.later("POST", api.url+"/builds", "one")
		w.approve(w.nextHeld(), ledger.Released)
		gets(200, "pong")
	}
	gets := r.later("POST", api.url+"/builds", "two")
	w.must(w.boundary.Discard(w.Context(), w.nextHeld(), "dev", "not today"))
	if gets(403, "not today"); len(api.seen()) != 2 {
		t.Errorf("the server saw %q", api.seen())
	}
	gets = r.later("POST", strict.url, "three")
	_, err := w.tryApprove(w.nextHeld())
	w.must(err)
	gets(422, "no such field")

	// Reads that share a hold each get their own reply.
	first := r.later("GET", api.url+"/"+noise(300), "")
	id := w.nextHeld()
	second := r.later("GET", api.url+"/"+noise(300), "")
	time.Sleep(100 * time.Millisecond) // if it comes later still, it passes at once
	w.approve(id, ledger.Released)
	first(200, "pong")
	if second(200, "pong"); len(api.seen()) != 4 {
		t.Errorf("the server saw %q", api.seen())
	}

	brief := w.start(Session{Wait: time.Millisecond})
	w.approve(brief.expect(403, "held as", "POST", api.url+"/late", "four").id(), ledger.Released)
	brief.expect(200, "pong", "POST", api.url+"/late", "four")
	w.start(Session{Wait: time.Hour, Atomic: true}).expect(202, "staged as", "POST", api.url+"/whole", "five")
}
