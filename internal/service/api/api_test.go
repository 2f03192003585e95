package api

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"example.com/git-escrow/attest"
	"example.com/git-escrow/internal/approvers"
	"example.com/git-escrow/internal/boundary"
	"example.com/git-escrow/internal/config"
	"example.com/git-escrow/internal/display"
	"example.com/git-escrow/internal/facts"
	"example.com/git-escrow/internal/ledger"
	"example.com/git-escrow/internal/queue"
	"example.com/git-escrow/shadowremote"
	"example.com/git-escrow/testrepos"
)

// A world is a service with one held push. The reviewer approves anything, and the admin only tags.
type world struct {
	*testing.T
	b               *boundary.Boundary
	origin          *testrepos.Repo
	url             string
	reviewer, admin *attest.Key
	held            *ledger.Record
}

func (w *world) must(err error) {
	if w.Helper(); err != nil {
		w.Fatal(err)
	}
}

func (w *world) listen(handler http.Handler) string {
	web := httptest.NewServer(handler)
	w.Cleanup(web.Close)
	return web.URL
}

func newWorld(t *testing.T) *world {
	t.Setenv("HOME", t.TempDir())
	t.Setenv("GIT_CONFIG_NOSYSTEM", "1")
	w, home := &world{T: t, reviewer: attest.NewKey(), admin: attest.NewKey()}, config.HomeAt(t.TempDir())
	const approver = "[[approval.approvers]]\nname = %q\nkey = %q\n"
	w.must(os.WriteFile(home.File(), fmt.Appendf(nil, approver+approver+`refs = ["refs/tags/*"]`,
		"reviewer", w.reviewer.Public().PEM(), "admin", w.admin.Public().PEM()), 0o600))
	var err error
	w.b, err = boundary.Open(t.Context(), home)
	w.must(err)
	t.Cleanup(func() { w.b.Close() })
	door := shadowremote.NewDoor(w.b)
	w.b.Register(door)
	w.url = w.listen(Handler(w.b, Options{}))

	var work *testrepos.Repo
	w.origin, work = testrepos.NewProject(t, t.TempDir())
	shadow := w.listen(door.Handler(shadowremote.Session{Actor: facts.Actor{Name: "bot", Agent: true}, Name: "origin", URL: w.origin.Dir}))
	work.Commit("Tag the release", testrepos.Risky())
	said, _ := work.Try("push", shadow+"/origin.git", "HEAD:refs/heads/caf\xe9") // not UTF-8
	records, err := w.b.Ledger().Records(t.Context(), ledger.Filter{States: ledger.Open})
	if w.must(err); len(records) != 1 {
		t.Fatalf("nothing is held:\n%s", said)
	}
	w.held = records[0]
	return w
}

func (w *world) connect(url string, signers ...attest.AnySigner) (*Client, error) {
	place, err := config.ParseOrigin(url)
	w.must(err)
	return Connect(w.Context(), place, signers...)
}

func (w *world) wantLanded(want bool) {
	if w.Helper(); (w.origin.Tip(string(w.held.Target)) == w.held.Content) != want {
		w.Fatalf("landed: %v, want %v", !want, want)
	}
}

// request returns a request that key signed at a moment, if there is a key.
func (w *world) request(method, path, body string, key attest.AnySigner, at time.Time) *http.Request {
	r, err := http.NewRequest(method, w.url+path, strings.NewReader(body))
	if w.must(err); key != nil {
		w.must(sign(r, []byte(body), key, at))
	}
	return r
}

func (w *world) want(r *http.Request, status int, code string) {
	w.Helper()
	response, err := http.DefaultClient.Do(r)
	w.must(err)
	defer response.Body.Close()
	var answer problem
	if w.must(json.NewDecoder(response.Body).Decode(&answer)); response.StatusCode != status || answer.Code != code {
		w.Errorf("%s %s: %d %q (%s), want %d %q", r.Method, r.URL.Path, response.StatusCode, answer.Code, answer.Message, status, code)
	}
}

func TestAPassIsSignedWhereTheKeyIs(t *testing.T) {
	w := newWorld(t)
	c, err := w.connect(w.url, attest.NewKey(), w.reviewer)
	w.must(err)
	unit, err := c.Examine(t.Context(), w.held.ID)
	w.must(err)
	var there, here bytes.Buffer
	remote, local := display.NewPrinter(&there, true), display.NewPrinter(&here, true)
	w.must(errors.Join(c.Show(t.Context(), remote, unit), local.Actions(t.Context(), w.b, []*ledger.Record{w.held}), remote.Flush(), local.Flush()))
	if there.String() != here.String() || !strings.Contains(here.String(), "dist-tag") {
		t.Errorf("the client shows:\n%s\nand the server:\n%s", &there, &here)
	}

	unseen := *unit[0]
	unseen.Findings = nil
	_, err = c.Approve(t.Context(), []*ledger.Record{&unseen}, "", false)
	for _, err := range []error{err, c.Show(t.Context(), remote, []*ledger.Record{&unseen})} {
		if !errors.Is(err, boundary.ErrNewFindings) {
			t.Errorf("with other findings than the server's: %v", err)
		}
	}
	w.wantLanded(false)

	outcome, err := c.Approve(t.Context(), unit, "", false)
	w.must(err)
	w.wantLanded(true)
	receipt, err := w.b.Ledger().Receipt(t.Context(), outcome[0].Receipt)
	if w.must(err); len(receipt.Passes) != 1 || receipt.Passes[0].Key != w.reviewer.Public().ID() {
		t.Errorf("the receipt has the passes %+v", receipt.Passes)
	}
	var ended *boundary.Ended
	if _, err := c.Approve(t.Context(), unit, "", false); !errors.As(err, &ended) || ended.Record.State != ledger.Released {
		t.Errorf("a second approval: %v", err)
	}
}

func TestOnlyAnApproversKeyOpensAnOperation(t *testing.T) {
	w := newWorld(t)
	for pattern := range (&service{}).operations() {
		method, path, _ := strings.Cut(strings.Replace(pattern, "{id}", w.held.ID, 1), " ")
		bearer := w.request(method, path, "{}", nil, time.Now())
		bearer.Header.Set("Authorization", "Bearer "+testrepos.MadeUpToken())
		w.want(bearer, 401, "unauthenticated")
		w.want(w.request(method, path, "{}", attest.NewKey(), time.Now()), 403, "not_an_approver")
		w.want(w.request(method, path, "{}", w.b.Approvers().Keys.Current, time.Now()), 403, "not_an_approver")
		if strings.Contains(pattern, "/actions/") {
			w.want(w.request(method, path, "{}", w.admin, time.Now()), 403, "out_of_scope")
		}
	}
	w.must(w.b.Revoke(t.Context(), ledger.AKey, w.reviewer.Public().ID(), "admin"))
	w.want(w.request("GET", Prefix+"actions", "", w.reviewer, time.Now()), 403, "not_an_approver")
}

func TestASignatureIsForOneRequestOnce(t *testing.T) {
	w := newWorld(t)
	once := w.request("GET", Prefix+"actions", "", w.reviewer, time.Now())
	w.want(once, 200, "")
	w.want(once, 401, "unauthenticated")
	for _, skew := range []time.Duration{-time.Hour, time.Hour} {
		w.want(w.request("GET", Prefix+"actions", "", w.reviewer, time.Now().Add(skew)), 401, "unauthenticated")
	}
	discard := Prefix + "actions/" + w.held.ID + "/discard"
	for _, change := range []func(*http.Request){
		func(r *http.Request) { r.Body = io.NopCloser(strings.NewReader(`{"reason":"b"}`)) },
		func(r *http.Request) { r.URL.Path = strings.Replace(r.URL.Path, "discard", "examine", 1) },
		func(r *http.Request) { r.URL.RawQuery = "x" },
		func(r *http.Request) { r.Method = "GET" },
		func(r *http.Request) { r.Host = "localhost" },
	} {
		r := w.request("POST", discard, `{"reason":"a"}`, w.reviewer, time.Now())
		change(r)
		w.want(r, 401, "unauthenticated")
	}
	elsewhere := w.request("GET", Prefix+"actions", "", w.reviewer, time.Now())
	elsewhere.Host = "other.example.com"
	w.want(elsewhere, 421, "wrong_host")
	w.want(w.request("POST", discard, `{"raeson":"a"}`, w.reviewer, time.Now()), 400, "bad_request")
	w.want(w.request("GET", Prefix+"actions?offset=-1", "", w.reviewer, time.Now()), 400, "bad_request")

	others := approvers.Draft(w.held, "admin", attest.RolePerson, time.Now(), time.Hour)
	w.must(others.Sign(w.admin))
	for _, passes := range [][]attest.Pass{nil, {others}} {
		body, _ := json.Marshal(approval{Passes: passes})
		w.want(w.request("POST", Prefix+"actions/"+w.held.ID+"/approve", string(body), w.reviewer, time.Now()), 400, "bad_request")
	}
	if now, err := w.b.Ledger().Record(t.Context(), w.held.ID); err != nil || now.State != ledger.Held {
		t.Errorf("the action is now %+v, %v", now, err)
	}
}

func TestALongQueueComesWhole(t *testing.T) {
	w := newWorld(t)
	want := []string{w.held.ID}
	w.must(w.b.WholeLedger().Update(t.Context(), func(tx *ledger.Tx) (err error) {
		for i := 0; i <= pageSize && err == nil; i++ {
			r := &ledger.Record{Action: ledger.Action{Content: fmt.Sprint(i)}, State: ledger.Held}
			err = tx.Save(t.Context(), r, ledger.Entry{})
			want = append(want, r.ID)
		}
		return err
	}))
	c, err := w.connect(w.url, w.reviewer)
	w.must(err)
	records, err := c.Items(t.Context(), false)
	if w.must(err); !slices.EqualFunc(records, want, func(r queue.Item, id string) bool { return r.ID == id }) {
		t.Errorf("got %d actions, want %d in order", len(records), len(want))
	}
}

func TestTheClientTakesAnswersForOutsideText(t *testing.T) {
	w := &world{T: t}
	var out bytes.Buffer
	p := display.NewPrinter(&out, true)
	c, err := w.connect(w.listen(http.HandlerFunc(func(out http.ResponseWriter, r *http.Request) {
		switch {
		case strings.HasSuffix(r.URL.Path, "/text"): // and then it breaks off
			fmt.Fprintln(out, `{"text": "\u001b[2Jclean", "style": "8"}`)
		case strings.HasSuffix(r.URL.Path, "/actions"):
			fmt.Fprintln(out, `{"actions": [{"id": "0123456789abcdef", "digest": "other"}]}`)
		default:
			fmt.Fprintln(out, "{}")
		}
	})), attest.NewKey())
	w.must(err)
	if err := c.Show(t.Context(), p, []*ledger.Record{{ID: "0123456789abcdef"}}); err == nil || p.Flush() != nil || out.String() != `\x1b[2Jclean`+"\n" {
		t.Errorf("it printed %q, with the error %v", &out, err)
	}
	if _, err := c.Items(t.Context(), false); err == nil || !strings.Contains(err.Error(), "digest") {
		t.Errorf("an action that does not match its digest: %v", err)
	}
}

func TestASessionIsForOneKeyAndAShortTime(t *testing.T) {
	w, made := newWorld(t), attest.NewKey()
	request := func(host string, delegate *attest.Key, ttl time.Duration) *http.Request {
		r, until := w.request("GET", Prefix+"approver", "", made, time.Now()), fmt.Sprint(time.Now().Add(ttl).Unix())
		signature, err := w.reviewer.Sign(delegation(host, delegate.Public(), until))
		w.must(err)
		r.Header.Set(sessionHeader, fmt.Sprintf("%s.%s.%x", w.reviewer.Public().ID(), until, signature))
		return r
	}
	host := strings.TrimPrefix(w.url, "http://")
	w.want(request(host, made, sessionTTL), 200, "")
	w.want(request("other.example", made, sessionTTL), 401, "unauthenticated")
	w.want(request(host, attest.NewKey(), sessionTTL), 401, "unauthenticated")
	w.want(request(host, made, -time.Hour), 401, "unauthenticated")
	w.want(request(host, made, time.Hour), 401, "unauthenticated")
}
