package outbox

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"example.com/git-escrow/attest"
	"example.com/git-escrow/internal/approvers"
	"example.com/git-escrow/internal/ledger"
	"example.com/git-escrow/testrepos"
)

// remember approves an action with the local key, or another, and returns the grant.
func (w *world) remember(id string, span approvers.Span, keys ...attest.AnySigner) attest.Pass {
	w.Helper()
	unit, err := w.boundary.Examine(w.Context(), id)
	w.must(err)
	issuer, err := w.boundary.Approvers().IssuerFor(append(keys, w.boundary.Approvers().Keys.Current)[0])
	w.must(err)
	_, grants, err := w.boundary.Remember(w.Context(), unit, issuer, span)
	if w.must(err); len(grants) != 1 {
		w.Fatalf("it gave %d grants", len(grants))
	}
	return grants[0]
}

func TestAGrantCoversItsMethodAndPathAlone(t *testing.T) {
	w := newWorld(t)
	api := w.serve("https://api.test", nil)
	w.allowing("", api)
	r, builds := w.start(Session{}), api.url+"/builds"
	grant := w.remember(r.expect(403, "held", "POST", builds, "one").id(), approvers.ForTask)

	// Each request is admitted under a pass of its own, which names the grant.
	second, third := w.record(r.expect(200, "pong", "POST", builds, "two").id()), w.record(r.expect(200, "pong", "POST", builds+"?n=3", "two").id())
	if second.Receipt == third.Receipt || !slices.Equal(second.Origins, []string{grant.Nonce}) || !slices.Equal(second.Approvers, []string{grant.Issuer}) {
		t.Errorf("it was admitted as %+v", second)
	}
	r.expect(403, "held", "PUT", builds, "other method")
	r.expect(403, "held", "POST", builds+"/1", "longer path")
	r.expect(403, "held", "POST", builds+"/../admin", "dots")
	r.expect(403, "held", "POST", builds, "", "X-HTTP-Method-Override: DELETE")
	r.expect(403, "(request-secret)", "POST", builds, testrepos.MadeUpToken())
	r.expect(403, "denied", "POST", builds+"?service=git-receive-pack", "0000")
	w.start(Session{}).expect(403, "held", "POST", builds, "another task")
	r.end()
	r = w.resume(r)
	r.expect(200, "pong", "POST", builds, "resumed")
	w.must(w.boundary.Revoke(w.Context(), ledger.APass, grant.Nonce, "me"))
	r.expect(403, "held", "POST", builds, "revoked")
	if seen := api.seen(); len(seen) != 4 {
		t.Errorf("the server saw %q", seen)
	}
}

func TestAGrantTellsMutationsAndWebhooksApart(t *testing.T) {
	w := newWorld(t)
	api := w.serve("https://api.test", nil)
	w.allowing("", api)
	r := w.start(Session{})
	mutate := func(status int, call string) reply {
		return r.expect(status, "", "POST", api.url+"/graphql", `{"query": "mutation { `+call+` { id } }"}`, "Content-Type: application/json")
	}
	w.remember(mutate(403, "addNote(n: 1)").id(), approvers.ForCheckout)
	mutate(200, "addNote(n: 2)")
	mutate(403, "dropProject(n: 2)")
	mutate(403, "addNote(n: 3) { id } addNote: dropProject")

	token := testrepos.MadeUpToken()
	one, other := w.record(r.do("POST", api.url+"/hook/"+token, "x").id()), w.record(r.do("POST", api.url+"/hook/"+testrepos.MadeUpToken(), "x").id())
	if one.Scope.Name == other.Scope.Name || strings.Contains(one.Scope.Name, token) {
		t.Errorf("the scopes are %q and %q", one.Scope.Name, other.Scope.Name)
	}
}

func TestAGrantLiftsNoLabel(t *testing.T) {
	w := newWorld(t)
	api := w.serve("https://api.test", nil)
	w.allowing("", api)
	r := w.start(Session{})
	w.remember(r.do("POST", api.url, "one").id(), approvers.ForCheckout)
	w.must(w.boundary.Store().UpdateTask(w.Context(), r.task, func(t *ledger.Task) error { t.Labels = []string{"secret"}; return nil }))
	w.remember(r.expect(403, "(after-secret)", "POST", api.url, "two").id(), approvers.ForCheckout)
	r.expect(403, "(after-secret)", "POST", api.url, "three")
	w.start(Session{}).expect(200, "pong", "POST", api.url, "a task with no label")
}

func TestAGrantCountsAsOnePersonWhileTheyApprove(t *testing.T) {
	w := newWorld(t)
	api := w.serve("https://api.test", nil)
	var keys []attest.AnySigner
	settings := []string{"[approval.quorum]\nhttp-write = 2\n"}
	for _, name := range []string{"first", "second"} {
		key := attest.NewKey()
		keys, settings = append(keys, key), append(settings, fmt.Sprintf("[[approval.approvers]]\nname = %q\nkey = %q\n", name, key.Public().PEM()))
	}
	w.allowing(strings.Join(settings, ""), api)
	r := w.start(Session{})
	id := r.do("POST", api.url, "one").id()
	w.remember(id, approvers.ForCheckout, keys[0])
	w.remember(id, approvers.ForTask, keys[0])
	id = r.expect(403, "held", "POST", api.url, "two").id()
	if len(api.seen()) > 0 {
		t.Fatal("one person made up a quorum")
	}
	w.remember(id, approvers.ForCheckout, keys[1])
	r.expect(200, "pong", "POST", api.url, "three")

	written, err := os.ReadFile(w.home.File())
	w.must(err)
	w.write(w.home.File(), string(written)+"rules = [\"new-tag\"]\n") // of the second approver
	w.must(w.boundary.Reload(w.Context()))
	r.expect(403, "held", "POST", api.url, "four")
}

func TestGrantedReadsStreamAndAreLogged(t *testing.T) {
	w := newWorld(t)
	api, other := w.serve("https://api.test", nil), w.serve("https://other.test", nil)
	w.allowing("limit_reads = true\n", api, other)
	r := w.start(Session{})
	grant := w.remember(r.expect(403, "(unlisted-read)", "GET", api.url+"/a", "").id(), approvers.ForCheckout)
	fetch := "0032want " + strings.Repeat("a", 40) + "\n0000"
	for _, got := range []reply{r.expect(200, "pong", "GET", api.url+"/b", ""), r.expect(200, "pong", "POST", api.url+"/r/git-upload-pack", fetch)} {
		if got.id() != "" {
			t.Errorf("a read was staged as %s", got.id())
		}
	}
	r.expect(403, "(http-write)", "POST", api.url+"/b", fetch)
	r.expect(403, "(http-write)", "GET", api.url+"/b", "a body")
	r.expect(403, "(read-secret)", "GET", api.url+"/b?key="+testrepos.MadeUpToken(), "")
	r.expect(403, "(unlisted-read)", "GET", other.url+"/b", "")
	r.end()
	logged := 0
	w.must(w.boundary.Ledger().Entries(w.Context(), ledger.Span{}, func(e *ledger.Entry) error {
		if e.Event == eventRead && strings.Contains(e.Reason, grant.Nonce) {
			logged++
		}
		return nil
	}))
	if logged != 2 {
		t.Errorf("%d reads name the grant", logged)
	}
	w.checkout = filepath.Join(w.checkout, "another")
	w.must(os.Mkdir(w.checkout, 0o700))
	w.start(Session{}).expect(403, "(unlisted-read)", "GET", api.url+"/b", "")
}
