package outbox

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"example.com/git-escrow/internal/boundary"
	"example.com/git-escrow/internal/ledger"
	"example.com/git-escrow/testrepos/doortest"
)

func TestDoorContract(t *testing.T) {
	doortest.Run(t, func(t *testing.T) doortest.Held {
		w := newWorld(t)
		var down, arrived atomic.Bool
		api := w.serve("http://api.test", func(rw http.ResponseWriter, _ *http.Request) {
			if down.Load() {
				rw.WriteHeader(http.StatusServiceUnavailable)
			} else if arrived.Swap(true) {
				t.Error("it arrived twice")
			}
		})
		w.allowing("", api)
		return doortest.Held{
			Boundary: w.boundary, Record: w.record(w.start(Session{}).do("POST", api.url, "hello").id()), Arrived: arrived.Load,
			Refuse: func() func() { down.Store(true); return func() { down.Store(false) } },
		}
	})
}

func TestAWriteWaitsAndIsSentOnce(t *testing.T) {
	w := newWorld(t)
	api := w.serve("https://api.test", nil)
	w.allowing("", api)
	r, target, body := w.start(Session{}), api.url+"/a%2Fb?to=x", "bytes \xff\x00 and all"

	held := r.expect(403, "(http-write)", "POST", target, body, "X-Odd: caf\xe9", "X-Request-Id: 1")
	if !strings.Contains(held.body, "git escrow approve "+held.id()) || len(api.seen())+len(w.lookups) > 0 {
		t.Fatalf("the answer lacks the next step, or something left: %q", held.body)
	}
	for _, id := range []string{"X-Request-Id: 1", "X-Request-Id: 2"} {
		if again := r.do("POST", target, body, "X-Odd: caf\xe9", id); again.id() != held.id() {
			t.Errorf("a retry became the action %s", again.id())
		}
	}
	w.approve(held.id(), ledger.Released)
	r.expect(200, "pong", "POST", target, body, "X-Odd: caf\xe9", "X-Request-Id: 3")
	r.expect(200, "pong", "POST", target, body, "X-Odd: caf\xe9")

	seen := api.seen()
	if len(seen) != 1 || seen[0].target != "/a%2Fb?to=x" || seen[0].body != body || seen[0].header.Get("X-Odd") != "caf\xe9" ||
		seen[0].header.Get("X-Request-Id") != "1" || !strings.Contains(w.shown(held.id()), seen[0].header.Get("Idempotency-Key")+" (escrow adds") {
		t.Errorf("the server saw %q", seen)
	}
	r.expect(403, "held", "POST", target, body+"!")
}

func TestAReplyGoesToTheNextTaskThatAsksAndNoFurther(t *testing.T) {
	w := newWorld(t)
	api := w.serve("http://api.test", nil)
	w.allowing("", api)
	w.approve(w.start(Session{}).do("POST", api.url, "hello").id(), ledger.Released)
	w.start(Session{}).expect(200, "pong", "POST", api.url, "hello")
	w.start(Session{}).expect(403, "held", "POST", api.url, "hello")
	if len(api.seen()) != 1 {
		t.Errorf("sent %d times", len(api.seen()))
	}
}

func TestAnAllowedWriteIsSentEachTimeAndOnRecord(t *testing.T) {
	w := newWorld(t)
	api := w.serve("https://api.test", func(rw http.ResponseWriter, _ *http.Request) {
		http.Error(rw, "no such channel", http.StatusUnprocessableEntity)
	})
	w.allowing(fmt.Sprintf("allow_writes = ['%s/hooks']", api.host), api)
	r := w.start(Session{})
	first, second := r.expect(422, "no such", "POST", api.url+"/hooks/1", "x"), r.expect(422, "no such", "POST", api.url+"/hooks/1", "x")
	seen := api.seen()
	if len(seen) != 2 || seen[0].header.Get("Idempotency-Key") == seen[1].header.Get("Idempotency-Key") ||
		w.record(first.id()).State != ledger.Released || first.id() == second.id() {
		t.Errorf("the server saw %q", seen)
	}
	r.expect(403, "held", "POST", api.url+"/hooks/../admin", "x")
}

func TestWhatAReplyProves(t *testing.T) {
	for status, want := range map[int]ledger.State{
		307: ledger.Released, 401: ledger.Failed, 504: ledger.Unknown, 0: ledger.Unknown,
	} {
		t.Run(fmt.Sprint(status), func(t *testing.T) {
			w := newWorld(t)
			api := w.serve("http://api.test", func(rw http.ResponseWriter, r *http.Request) {
				if status == 0 {
					panic(http.ErrAbortHandler)
				}
				http.Redirect(rw, r, "/elsewhere", status)
			})
			w.allowing("", api)
			r := w.start(Session{})
			id := r.do("PUT", api.url+"/a", "x").id()
			w.approve(id, want)
			_, err := w.boundary.Recover(t.Context())
			if w.must(err); r.do("PUT", api.url+"/a", "x").id() != id || len(api.seen()) != 1 || w.record(id).State != want {
				t.Fatalf("without a person, the server saw %q and it is %s", api.seen(), w.record(id).State)
			}
			if want == ledger.Released {
				return
			}
			w.approve(id, want)
			if seen := api.seen(); len(seen) != 2 || seen[0].header.Get("Idempotency-Key") != seen[1].header.Get("Idempotency-Key") {
				t.Errorf("after a second approval the server saw %q", seen)
			}
		})
	}
}

func TestAServerThatWasNeverReachedIsAFailure(t *testing.T) {
	w := newWorld(t)
	// It hangs up before TLS has begun, so no request can have reached it.
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	w.must(err)
	defer listener.Close()
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			conn.Close()
		}
	}()
	w.allowing("", &standIn{address: listener.Addr().String()})
	id := w.start(Session{}).do("POST", "https://"+listener.Addr().String(), "x").id()
	w.approve(id, ledger.Failed)
	if landed, err := w.door.Landed(t.Context(), boundary.Admission{Record: w.record(id)}); landed || err != nil {
		t.Errorf("landed = %v, %v", landed, err)
	}
}

func TestAChangedStageIsNotSent(t *testing.T) {
	w := newWorld(t)
	api := w.serve("http://api.test", nil)
	w.allowing("", api)
	record := w.record(w.start(Session{}).do("POST", api.url, "hello").id())
	dir, err := w.boundary.Stages().Dir(t.Context(), record.Stage)
	w.must(err)
	w.must(os.WriteFile(filepath.Join(dir, "body"), []byte("other"), 0o600))
	_, approveErr := w.tryApprove(record.ID)
	if releaseErr := w.door.release(t.Context(), record, nil); approveErr == nil || releaseErr == nil || len(api.seen()) > 0 {
		t.Errorf("approve: %v; release: %v; the server saw %q", approveErr, releaseErr, api.seen())
	}
}

func TestAnAtomicTaskSendsInOrderAndStopsAtAFailure(t *testing.T) {
	w := newWorld(t)
	api := w.serve("https://api.test", func(rw http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/3" {
			rw.WriteHeader(http.StatusConflict)
		}
	})
	w.allowing(fmt.Sprintf("allow_writes = ['%s']", api.host), api)
	r := w.start(Session{Atomic: true})
	var last string
	for _, path := range []string{"/9", "/1", "/3", "/2"} {
		last = r.expect(202, "staged", "POST", api.url+path, "x").id()
	}
	if r.end(); len(api.seen()) > 0 {
		t.Fatal("a request left before the end")
	}
	_, err := w.boundary.Settle(context.Background(), r.task)
	w.must(err)
	var sent string
	for _, c := range api.seen() {
		sent += c.target
	}
	if sent != "/9/1/3" || w.record(last).State != ledger.Failed {
		t.Errorf("sent %s, and the last is %s", sent, w.record(last).State)
	}
}

func TestAnAtomicTaskTellsARetryFromAChangeOfMind(t *testing.T) {
	w := newWorld(t)
	api := w.serve("https://api.test", nil)
	w.allowing(fmt.Sprintf("allow_writes = ['%s']", api.host), api)
	r := w.start(Session{Atomic: true})
	for i, c := range [][3]string{
		{"PUT", "/flag", "on"}, {"PUT", "/other", "x"}, {"PUT", "/flag", "on"}, {"DELETE", "/flag", "off"}, {"PUT", "/flag", "on"}, {"PUT", "/flag", "on"},
		{"POST", "/chat", "one"}, {"POST", "/chat", "two"}, {"POST", "/chat", "one"},
	} {
		r.expect(202, "staged", c[0], api.url+c[1], c[2], fmt.Sprint("X-Request-Id: ", i))
	}
	for _, body := range []string{"a", "b", "a", "b"} {
		r.expect(202, "staged", "PATCH", api.url+"/flag", body)
	}
	r.end()
	_, err := w.boundary.Settle(context.Background(), r.task)
	w.must(err)
	var sent []string
	for _, c := range api.seen() {
		sent = append(sent, c.body)
	}
	if got := strings.Join(sent, " "); got != "on x off on two one a b a b" {
		t.Errorf("sent %s", got)
	}
}

func TestShowMasksLogins(t *testing.T) {
	w := newWorld(t)
	api := w.serve("https://api.test", nil)
	w.allowing("", api)
	const login = "made-up-login"
	id := w.start(Session{}).do("POST", api.url+"/a?access_token="+login+"&to=ops", "hello", "Authorization: Bearer "+login).id()
	if shown := w.shown(id); strings.Contains(shown, login) || !strings.Contains(shown, "to=ops") || !strings.HasSuffix(shown, "\nhello\n") {
		t.Errorf("shown:\n%s", shown)
	}
	if files := w.stored(login); len(files) != 1 || files[0] != "request.json" {
		t.Errorf("the login is stored in %v", files)
	}
}
