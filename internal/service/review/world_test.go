package review

import (
	"bytes"
	"context"
	"fmt"
	"html"
	"io"
	"log/slog"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"

	"example.com/git-escrow/internal/boundary"
	"example.com/git-escrow/internal/config"
	"example.com/git-escrow/internal/ledger"
	"example.com/git-escrow/internal/outbox"
	"example.com/git-escrow/internal/service/server"
	"example.com/git-escrow/shadowremote"
	"example.com/git-escrow/testrepos"
)

// A world is a running service with the pages, one real remote, and an agent's checkout.
type world struct {
	testing.TB
	b            *boundary.Boundary
	server       *Server
	dir          string
	origin, work *testrepos.Repo
	url, token   string
	stop         func() string // returns the service's log
}

func (w *world) must(err error) {
	if w.Helper(); err != nil {
		w.Fatal(err)
	}
}

// newWorld's pages are the local person's, or else a service's.
func newWorld(t testing.TB, local bool) *world { return newWorldAt(t, local, t.TempDir()) }

func newWorldAt(t testing.TB, local bool, home string) *world {
	t.Setenv("HOME", t.TempDir())
	t.Setenv("GIT_CONFIG_NOSYSTEM", "1")
	w := &world{TB: t, dir: t.TempDir()}
	w.origin, w.work = testrepos.NewProject(t, w.dir)
	w.b = w.open(home)
	repo, err := server.NewRepo("lantern", w.origin.Dir, "", "")
	w.must(err)
	w.must(server.AddRepo(t.Context(), w.b.Store(), repo, "admin"))
	w.token, _, err = server.AddToken(t.Context(), w.b.Store(), server.Access{Agent: "bot", Repos: []string{"lantern"}}, 0, "admin")
	w.must(err)

	if w.server = New(w.b, Options{}); local {
		w.server = New(w.b, Options{Local: true, Signer: w.b.Approvers().Keys.Current})
	}
	w.url, w.stop = w.serve(w.server)
	w.work.Git("remote", "set-url", "origin", strings.Replace(w.url, "://", "://bot:"+w.token+"@", 1)+"/lantern.git")
	return w
}

func (w *world) open(home string) *boundary.Boundary {
	b, err := boundary.Open(w.Context(), config.HomeAt(home))
	w.must(err)
	w.Cleanup(func() { b.Close() })
	b.Register(shadowremote.NewDoor(b), outbox.NewDoor(b))
	return b
}

// serve starts one more node.
func (w *world) serve(site *Server) (url string, stop func() string) {
	return w.serveAt(site, server.Endpoint{})
}

func (w *world) serveAt(site *Server, endpoint server.Endpoint) (url string, stop func() string) {
	var log bytes.Buffer
	service := server.New(site.b, shadowremote.DoorOf(site.b), slog.New(slog.NewTextHandler(&log, nil)))
	service.Handle(Prefix, site)
	endpoint.Address = "127.0.0.1:0"
	listener, err := endpoint.Listen()
	w.must(err)
	ctx, cancel := context.WithCancel(context.Background())
	ended := make(chan error, 1)
	go func() { ended <- service.Serve(ctx, listener) }()
	stop = sync.OnceValue(func() string {
		cancel()
		w.must(<-ended)
		return log.String()
	})
	w.Cleanup(func() { stop() })
	if endpoint.TLSCert != "" {
		return "https://" + listener.Addr().String(), stop
	}
	return "http://" + listener.Addr().String(), stop
}

func (w *world) write(name, content string) {
	path := filepath.Join(w.b.Home().Config, name)
	w.must(os.MkdirAll(filepath.Dir(path), 0o700))
	w.must(os.WriteFile(path, []byte(content), 0o600))
}

func (w *world) configure(settings string, args ...any) {
	w.write("config.toml", fmt.Sprintf(settings, args...))
	w.must(w.b.Reload(w.Context()))
}

// branch makes a branch off main, with a commit for each set of files.
func (w *world) branch(name string, commits ...testrepos.Files) {
	w.work.Git("checkout", "--quiet", "-B", name, "main")
	for i, files := range commits {
		w.work.Commit(fmt.Sprint("Step ", i+1), files)
	}
}

// push pushes as the agent, and returns the newest action.
func (w *world) push(args ...string) *ledger.Record {
	said, _ := w.work.Try(append([]string{"push", "origin"}, args...)...)
	records, err := w.b.Ledger().Records(w.Context(), ledger.Filter{Newest: true, Limit: 1})
	if w.must(err); len(records) == 0 {
		w.Fatalf("the push is not on record:\n%s", said)
	}
	return records[0]
}

// hold has the agent push a branch that the policy holds.
func (w *world) hold(name string, commits ...testrepos.Files) *ledger.Record {
	w.Helper()
	w.branch(name, commits...)
	r := w.push("HEAD")
	w.wantState(r, ledger.Held)
	return r
}

// wantState checks an action's record, and that the real remote agrees with it.
func (w *world) wantState(r *ledger.Record, state ledger.State) *ledger.Record {
	w.Helper()
	now, err := w.b.Ledger().Record(w.Context(), r.ID)
	if w.must(err); now.State != state {
		w.Fatalf("%s is %s (%s), want %s; findings: %v", r.Target, now.State, now.Reason+now.Error, state, now.Findings)
	}
	if landed := w.origin.Tip(string(r.Target)) == r.Content; landed != (state == ledger.Released) {
		w.Fatalf("%s is %s, and on the real remote: %v", r.Target, state, landed)
	}
	return now
}

func (w *world) link() string {
	path, err := w.server.Link(w.Context())
	if !w.server.Local {
		path, err = w.server.LinkFor(w.Context(), w.b.Approvers().Keys.Current.Public())
	}
	w.must(err)
	return w.url + path
}

// A client is a browser with no scripts.
type client struct {
	*world
	web  *http.Client
	base string // the URL of its queue
}

// A reply is where a request ended.
type reply struct {
	testing.TB
	status    int
	header    http.Header
	url, body string
}

func (w *world) stranger() *client {
	jar, _ := cookiejar.New(nil)
	c := &client{world: w, web: &http.Client{Jar: jar, Transport: &http.Transport{}}, base: w.url + Prefix}
	w.Cleanup(c.web.CloseIdleConnections)
	return c
}

func (w *world) signInWith(link string) *client {
	w.Helper()
	c := w.stranger()
	c.base = c.post("link", url.Values{"link": {link}}).want(http.StatusOK, "Queue").url
	return c
}

func (w *world) signIn() *client { return w.signInWith(w.link()) }

// send takes a URL or a page's name, and then the names and values of headers.
func (c *client) send(method, to string, form url.Values, headers ...string) reply {
	c.Helper()
	if !strings.HasPrefix(to, "http") {
		to = c.base + to
	}
	request, err := http.NewRequest(method, to, strings.NewReader(form.Encode()))
	c.must(err)
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	for i := 0; i < len(headers); i += 2 {
		if request.Header.Set(headers[i], headers[i+1]); headers[i] == "Host" {
			request.Host = headers[i+1]
		}
	}
	response, err := c.web.Do(request)
	c.must(err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	c.must(err)
	return reply{c.TB, response.StatusCode, response.Header, response.Request.URL.String(), string(body)}
}

func (c *client) get(to string, headers ...string) reply { return c.send("GET", to, nil, headers...) }

func (c *client) post(to string, form url.Values, headers ...string) reply {
	return c.send("POST", to, form, headers...)
}

// text is what a person reads of the page.
func (r reply) text() string {
	return strings.Join(strings.Fields(html.UnescapeString(regexp.MustCompile(`<[^>]*>`).ReplaceAllString(r.body, ""))), " ")
}

// want checks the status and the page's text. A phrase after "!" must be absent.
func (r reply) want(status int, phrases ...string) reply {
	r.Helper()
	text := r.text()
	if r.status != status {
		r.Fatalf("%s: status %d, want %d: %.2000s", r.url, r.status, status, text)
	}
	for _, phrase := range phrases {
		if phrase, absent := strings.CutPrefix(phrase, "!"); strings.Contains(text, phrase) == absent {
			r.Errorf("%s: has %q: %v, in: %.3000s", r.url, phrase, absent, text)
		}
	}
	return r
}

// form returns the hidden fields of the page.
func (r reply) form() url.Values {
	fields := url.Values{}
	for _, match := range regexp.MustCompile(`type="hidden" name="([^"]+)" value="([^"]*)"`).FindAllStringSubmatch(r.body, -1) {
		fields.Set(match[1], html.UnescapeString(match[2]))
	}
	return fields
}

// href returns where the first link with that text leads, or "".
func (r reply) href(label string) string {
	match := regexp.MustCompile(`<a [^>]*href="([^"]*)"[^>]*>(?:<code>)?` + regexp.QuoteMeta(label)).FindStringSubmatch(r.body)
	if match == nil {
		return ""
	}
	return html.UnescapeString(match[1])
}

// widened is the release workflow with a wider trigger, a write token and another secret.
func widened() testrepos.Files {
	return testrepos.Files{testrepos.ReleaseWorkflow: strings.NewReplacer(
		"    tags: [\"v*\"]\n", "    tags: [\"v*\"]\n  workflow_dispatch:\n",
		"contents: read", "contents: write",
		"secrets.NPM_TOKEN }}\n", "secrets.NPM_TOKEN }}\n          DEPLOY_KEY: ${{ secrets.DEPLOY_KEY }}\n",
	).Replace(testrepos.Project()[testrepos.ReleaseWorkflow])}
}
