package shadowremote

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"example.com/git-escrow/internal/boundary"
	"example.com/git-escrow/internal/config"
	"example.com/git-escrow/internal/facts"
	"example.com/git-escrow/internal/ledger"
	"example.com/git-escrow/shadowremote/internal/smarthttp"
	"example.com/git-escrow/testrepos"
)

// The door reaches a real remote with the user's settings, so there must be none.
func TestMain(m *testing.M) {
	home, err := os.MkdirTemp("", "shadowremote-home-")
	if err != nil {
		panic(err)
	}
	defer os.RemoveAll(home)
	for name, value := range map[string]string{"HOME": home, "XDG_CONFIG_HOME": home, "GIT_CONFIG_NOSYSTEM": "1", "NO_PROXY": "127.0.0.1", "no_proxy": "127.0.0.1"} {
		os.Setenv(name, value)
	}
	testrepos.Short{M: m, Pattern: "DoorContract|Fuzz|ARaceEnds|OutlastsItsClient"}.Run()
}

const (
	topic     = "refs/heads/topic"
	mainRef   = "refs/heads/main"
	allowAll  = "[rules.\"*\"]\nverdict = \"off\"\n"
	riskyText = "dist-tag add" // what testrepos.Risky adds
)

// A world is a real remote, escrow in front of it, and an agent's clone.
type world struct {
	testing.TB
	dir    string
	origin *testrepos.Repo // the real remote
	mate   *testrepos.Repo // a teammate's checkout, which pushes straight to it
	agent  *testrepos.Repo // on the branch topic; its origin is the shadow remote
	b      *boundary.Boundary
	door   *Door
	url    string
}

// bareWorld has no shadow remote yet. The flags go to git init.
func bareWorld(t testing.TB, settings string, flags ...string) *world {
	t.Helper()
	w := &world{TB: t, dir: t.TempDir()}
	w.origin, w.mate = testrepos.NewProject(t, w.dir, flags...)
	w.write(w.home().File(), settings)
	w.start()
	return w
}

func newWorld(t testing.TB, settings string, flags ...string) *world {
	t.Helper()
	w := bareWorld(t, settings, flags...)
	w.connect(w.session("bot"))
	return w
}

func (w *world) home() config.Home { return config.HomeAt(filepath.Join(w.dir, "escrow")) }

// start opens the boundary as a new process would.
func (w *world) start() {
	w.Helper()
	b, err := boundary.Open(w.Context(), w.home())
	w.check(err)
	w.Cleanup(func() { b.Close() })
	door := DoorOf(b)
	w.Cleanup(func() { _ = door.Drain(context.Background()) })
	w.b, w.door = b, door
}

func (w *world) session(actor string) Session {
	return Session{Actor: facts.Actor{Name: actor, Agent: true}, Name: "origin", URL: w.origin.Dir}
}

func (w *world) listen(handler http.Handler) string {
	server := httptest.NewServer(handler)
	w.Cleanup(server.Close)
	return server.URL
}

func (w *world) serve(s Session) string {
	return w.listen(w.door.Handler(s)) + "/any/prefix/origin.git"
}

// connect gives the agent a clone through the session.
func (w *world) connect(s Session, flags ...string) {
	w.Helper()
	w.url = w.serve(s)
	w.agent = w.clone(w.url, flags...)
	w.agent.Git("switch", "--quiet", "--create", "topic")
}

func (w *world) clone(url string, flags ...string) *testrepos.Repo {
	w.Helper()
	return w.mate.Clone(url, w.TempDir(), flags...)
}

// forge serves the real remote over smart HTTP, as a host would, and returns its
// URL. Guard sees each request first, and returns false if it has answered.
func (w *world) forge(guard func(http.ResponseWriter, *http.Request) bool) string {
	return w.listen(http.HandlerFunc(func(out http.ResponseWriter, r *http.Request) {
		if guard == nil || guard(out, r) {
			w.backend(out, r)
		}
	})) + "/origin.git"
}

func (w *world) backend(out http.ResponseWriter, r *http.Request) {
	cmd := exec.Command("git", "http-backend")
	cmd.Stdin = r.Body
	cmd.Env = append(os.Environ(), "GIT_PROJECT_ROOT="+w.dir, "GIT_HTTP_EXPORT_ALL=1", "REMOTE_USER=dev",
		"REQUEST_METHOD="+r.Method, "PATH_INFO="+r.URL.Path, "QUERY_STRING="+r.URL.RawQuery, "CONTENT_TYPE="+r.Header.Get("Content-Type"),
		"HTTP_CONTENT_ENCODING="+r.Header.Get("Content-Encoding"), "GIT_PROTOCOL="+r.Header.Get("Git-Protocol"))
	reply, _ := cmd.Output()
	head, body, _ := bytes.Cut(reply, []byte("\r\n\r\n"))
	for line := range strings.SplitSeq(string(head), "\r\n") {
		name, value, _ := strings.Cut(line, ": ")
		out.Header().Set(name, value)
	}
	status := http.StatusOK
	_, _ = fmt.Sscan(out.Header().Get("Status"), &status)
	out.WriteHeader(status)
	_, _ = out.Write(body)
}

func (w *world) check(err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
}

func (w *world) write(path, content string) {
	w.Helper()
	w.check(os.MkdirAll(filepath.Dir(path), 0o700))
	w.check(os.WriteFile(path, []byte(content), 0o600))
}

// hook gives the real remote a hook.
func (w *world) hook(name, script string) {
	w.origin.Write(testrepos.Files{"hooks/" + name: "#!/bin/sh\n" + script + "\n"})
}

// harmless commits a new file, and returns the commit.
func harmless(r *testrepos.Repo, name string) string {
	return r.Commit("Add "+name, testrepos.Files{"src/" + name + ".js": "// " + name + "\n"})
}

func (w *world) risky() string { return w.agent.Commit("Tag the release", testrepos.Risky()) }

// teammate commits on main and pushes around escrow.
func (w *world) teammate(files testrepos.Files) string {
	id := w.mate.Commit("A teammate's work", files)
	w.mate.Git("push", "--quiet", "origin", "main")
	return id
}

// push has the agent push, which must succeed, and returns what git printed.
func (w *world) push(args ...string) string {
	w.Helper()
	said, ok := w.agent.Try(append([]string{"push", "origin"}, args...)...)
	if !ok {
		w.Fatalf("git push %q failed:\n%s", args, said)
	}
	return said
}

// refused has the agent push, which must fail, say want, and move no ref.
func (w *world) refused(want string, args ...string) string {
	w.Helper()
	before := w.origin.Git("for-each-ref")
	said, ok := w.agent.Try(append([]string{"push", "origin"}, args...)...)
	if ok || strings.Contains(said, "Everything up-to-date") {
		w.Fatalf("git push %q reads as a success:\n%s", args, said)
	}
	w.says(said, want)
	if after := w.origin.Git("for-each-ref"); after != before {
		w.Fatalf("a refused push changed the real remote from\n%s\nto\n%s", before, after)
	}
	return said
}

// hold has the agent push, and returns the record of the hold.
func (w *world) hold(args ...string) *ledger.Record {
	w.Helper()
	w.refused("held for approval as", args...)
	return w.latest(ledger.Held)
}

func (w *world) records(states ...ledger.State) []*ledger.Record {
	w.Helper()
	records, err := w.b.Ledger().Records(w.Context(), ledger.Filter{States: states})
	w.check(err)
	return records
}

// latest returns the newest record, which must be in that state.
func (w *world) latest(state ledger.State) *ledger.Record {
	w.Helper()
	records := w.records()
	if len(records) == 0 {
		w.Fatal("there is no record")
	}
	record := records[len(records)-1]
	if record.State != state {
		w.Fatalf("the push is %s (%s%s), want %s", record.State, record.Reason, record.Error, state)
	}
	return record
}

func (w *world) reread(record *ledger.Record) *ledger.Record {
	w.Helper()
	record, err := w.b.Ledger().Record(w.Context(), record.ID)
	w.check(err)
	return record
}

// tryApprove approves a push as a person would, and returns what became of it.
func (w *world) tryApprove(record *ledger.Record) (*ledger.Record, error) {
	person, err := w.b.Approvers().IssuerFor(w.b.Approvers().Keys.Current)
	w.check(err)
	unit, err := w.b.Examine(w.Context(), record.ID)
	if err == nil {
		_, err = w.b.Approve(w.Context(), unit, person)
	}
	return w.reread(record), err
}

func (w *world) discard(record *ledger.Record) {
	w.check(w.b.Discard(w.Context(), record.ID, "reviewer", "not now"))
}

// approve approves a push, which must land.
func (w *world) approve(record *ledger.Record) {
	w.Helper()
	if after, err := w.tryApprove(record); after.State != ledger.Released {
		w.Fatalf("after approval the push is %s (%s): %v", after.State, after.Reason, err)
	}
}

// landed checks that the real remote has the agent's refs.
func (w *world) landed(refs ...string) {
	w.Helper()
	for _, ref := range refs {
		if real, own := w.origin.Tip(ref), w.agent.Tip(ref); real != own || own == "" {
			w.Fatalf("%s is at %q on the real remote, want %q", ref, real, own)
		}
	}
}

// absent checks that no object of the real remote, reachable or not, holds the text.
func (w *world) absent(text string) {
	w.Helper()
	if strings.Contains(w.origin.Git("cat-file", "--batch-all-objects", "--batch"), text) {
		w.Fatalf("%q has reached the real remote", text)
	}
}

func (w *world) says(said string, wants ...string) {
	w.Helper()
	for _, want := range wants {
		if !strings.Contains(said, want) {
			w.Fatalf("%q is missing from:\n%s", want, said)
		}
	}
}

func (w *world) equal(what string, got, want any) {
	w.Helper()
	if got != want {
		w.Fatalf("%s: got %v, want %v", what, got, want)
	}
}

// cannotFetch checks that a fresh clone at url cannot get an object by its id.
func (w *world) cannotFetch(url, id string) {
	w.Helper()
	other := w.clone(url)
	for _, version := range []string{"0", "2"} {
		if said, ok := other.Try("-c", "protocol.version="+version, "fetch", "origin", id); ok {
			w.Fatalf("protocol %s served %s:\n%s", version, id, said)
		}
	}
}

// rawPush sends a request that the stock client would not, and returns the reply.
func (w *world) rawPush(body string) string {
	w.Helper()
	reply, err := http.Post(w.url+"/"+receivePack, "application/x-git-receive-pack-request", strings.NewReader(body))
	w.check(err)
	defer reply.Body.Close()
	said, err := io.ReadAll(reply.Body)
	w.check(err)
	return string(said)
}

// creation is the start of a request that creates ref.
func creation(ref, id string) string {
	return smarthttp.Packet(zeroID("sha1")+" "+id+" "+ref+"\x00 report-status side-band-64k") + smarthttp.Flush
}

// pack returns a pack of what the revisions lead to in the agent's clone, less main.
func (w *world) pack(revisions ...string) string {
	w.Helper()
	base := filepath.Join(w.TempDir(), "made")
	name := w.agent.Feed(strings.Join(revisions, "\n")+"\n^origin/main\n", "pack-objects", "--quiet", "--revs", base)
	content, err := os.ReadFile(base + "-" + name + ".pack")
	w.check(err)
	return string(content)
}

// stages lists the stage folders that are on disk.
func (w *world) stages() []string {
	found, _ := filepath.Glob(filepath.Join(w.b.Stages().Root(), "*"))
	return found
}

func (w *world) mirror() string { return w.door.remoteOf(w.session("bot")).mirror("sha1").Dir }
