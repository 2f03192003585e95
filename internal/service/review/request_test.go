package review

import (
	"context"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"

	"example.com/git-escrow/internal/facts"
	"example.com/git-escrow/internal/ledger"
	"example.com/git-escrow/internal/outbox"
	"example.com/git-escrow/internal/task/lineage"
)

// agentsWeb returns a client that reaches the network as a new task does.
func (w *world) agentsWeb() *http.Client {
	task := &ledger.Task{Task: facts.Task{ID: "5d1c0a7e90b3f211", Confined: true}}
	w.must(w.b.Store().SaveTask(w.Context(), task))
	tracker, err := lineage.Open(w.Context(), w.b.Store(), task.ID)
	w.must(err)
	proxy, err := outbox.NewDoor(w.b).Proxy(outbox.Session{Actor: facts.Actor{Name: "bot", Agent: true}, Task: task.ID, Lineage: tracker})
	w.must(err)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	w.must(err)
	go func() { _ = proxy.Serve(listener) }()
	w.Cleanup(func() {
		w.must(proxy.Close(context.Background()))
		w.must(tracker.Close(context.Background()))
	})
	return &http.Client{Transport: &http.Transport{Proxy: http.ProxyURL(&url.URL{Scheme: "http", Host: listener.Addr().String()})}}
}

func TestARequestIsShownAsTextAndSentAsShown(t *testing.T) {
	w, arrived := newWorld(t, true), make(chan string, 2)
	receiver := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		arrived <- string(body)
	}))
	defer receiver.Close()
	w.configure("[network]\nallow_private = [%q]\n", receiver.Listener.Addr())
	const body = "<script>window.ran=1</script>"
	response, err := w.agentsWeb().Post(receiver.URL+"/deploy", "text/html", strings.NewReader(body))
	w.must(err)
	response.Body.Close()
	held, err := w.b.Ledger().Records(t.Context(), ledger.Filter{States: ledger.Open})
	if w.must(err); len(held) != 1 || len(arrived) != 0 {
		t.Fatalf("%d requests are held, and %d have arrived", len(held), len(arrived))
	}

	c := w.signIn()
	page := c.get(held[0].ID).want(http.StatusOK, "Send POST "+receiver.URL+"/deploy", "Content-Type: text/html", body, "in the sandbox")
	if strings.Contains(page.body, body) {
		t.Error("the body is in the page as markup")
	}
	c.post("approve", page.form()).want(http.StatusOK, "It has landed", "The reply", "200 OK")
	if len(arrived) != 1 || <-arrived != body {
		t.Error("the request did not arrive once, as it was shown")
	}
}
