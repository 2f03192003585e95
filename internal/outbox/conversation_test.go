package outbox

import (
	"bufio"
	"crypto/rand"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"example.com/git-escrow/internal/config"
	"example.com/git-escrow/internal/ledger"
	"example.com/git-escrow/internal/outbox/model"
	"example.com/git-escrow/internal/outbox/standin"
)

// A provider is a model's host, with the user's key for it in a variable.
type provider struct {
	*standIn
	access     model.Access
	key, login string // login is the header as the task sends it
}

func (w *world) place(written string) config.Place {
	place, err := config.ParsePlace(written)
	w.must(err)
	return place
}

func (w *world) provider(handler http.HandlerFunc) *provider {
	p := &provider{standIn: w.serve("https://model.test", handler), key: "sk-ant-api03-" + rand.Text() + rand.Text()}
	routes := make([]model.Route, 3)
	for i, route := range []string{"{GET,POST} /v1/messages", "GET /v1/models/*", "POST /events"} {
		w.must(routes[i].UnmarshalText([]byte(route)))
	}
	source := standin.Source{Variable: "MODEL_KEY"}
	w.env, p.login = append(w.env, "MODEL_KEY="+p.key), "X-Api-Key: "+source.StandIn(p.key)
	p.access = model.Access{
		Hosts:   model.Hosts{{Base: w.place(p.url), Routes: routes[:2], Dropped: routes[2:]}},
		Secrets: standin.Set{{Source: source, Places: config.Places{w.place(p.url)}}},
	}
	return p
}

func echoHeaders(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, "pong ", r.Header) }

func TestOnlyTheModelsHostGetsTheKey(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	p, other := w.provider(echoHeaders), w.serve("https://other.test", nil)
	w.allowing(fmt.Sprintf("allow_tunnels = [%q]", p.host), other)
	r, made := w.start(Session{Agent: p.access}), strings.TrimPrefix(p.login, "X-Api-Key: ")
	body := `{"text": "` + made + `"}`
	if got := r.expect(http.StatusOK, "pong", "POST", p.url+"/v1/messages?key="+made, body, p.login, "X-Title: "+made); strings.Contains(got.body, p.key) {
		t.Error("the reply gave the key away")
	}
	if got := p.seen()[0]; got.header.Get("X-Api-Key") != p.key || got.target != "/v1/messages?key="+p.key || got.body != body || got.header.Get("X-Title") != made {
		t.Errorf("want the key in the logins alone, got %v", got)
	}
	r.do("GET", other.url+"/v1/messages", "", p.login)
	if r.end(); strings.Contains(fmt.Sprint(other.seen()), p.key) || len(w.stored(p.key)) > 0 {
		t.Errorf("the key is in %v or %v", other.seen(), w.stored(p.key))
	}
}

func TestWhatIsNoConversationDoesNotReachTheModelsHost(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	p := w.provider(nil)
	w.allowing("")
	r, messages := w.start(Session{Agent: p.access}), p.url+"/v1/messages"
	r.expect(http.StatusOK, "{}", "POST", p.url+"/events", "{}", p.login)
	r.expect(http.StatusNotFound, "no part of a conversation", "GET", p.url+"/v1/files", "", p.login)
	r.expect(http.StatusNotFound, "no part of a conversation", "GET", p.url+"/v1/models/..%2ffiles", "", p.login)
	r.expect(http.StatusUpgradeRequired, "use HTTP", "GET", messages, "", p.login, "Connection: Upgrade", "Upgrade: websocket")
	r.expect(http.StatusBadRequest, "fetch them from here", "POST", messages, `{"tools": [{"url_context": {}}]}`, p.login)
	r.expect(http.StatusForbidden, "another account", "POST", messages, "{}", "X-Api-Key: theirs")
	r.expect(http.StatusForbidden, "another account", "POST", messages, "{}", p.login, "Authorization: Bearer theirs")
	r.expect(http.StatusForbidden, "another account", "POST", messages+"?key=theirs", "{}", p.login)
	for _, path := range []string{"/v1/files", "/ps/mcp", "/v1/messages/batches", "/v1/messages/../files", "/v1/messages?_method=DELETE", "/graphql"} {
		r.expect(http.StatusForbidden, "no part of a conversation", "POST", p.url+path, `{"query": "{a}"}`, p.login, "Content-Type: application/json")
	}
	for body, why := range map[string]string{
		`{"mcp_servers": [{"url": "https://other.test"}]}`:                     "call another server",
		`{"tools": [], "TOOLS": [{"type": "mcp"}]}`:                            "call another server",
		`{"tools": [{"t\u0079pe": "web_fetch_20250910"}]}`:                     "call another server",
		`{"content": [{"source": {"url": "http://` + p.address + `/a.png"}}]}`: "fetch a URL",
		`{"input": [{"image_url": "gs://bucket/a.png"}]}`:                      "fetch a URL",
		`{"messages": []} {"mcp_servers": [{"url": "https://other.test/b"}]}`:  "cannot be read",
	} {
		r.expect(http.StatusForbidden, why, "POST", messages, body, p.login)
	}
	if len(p.seen()) > 0 {
		t.Errorf("the host got %v", p.seen())
	}
}

func TestAnApprovedUploadGetsTheKey(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	p := w.provider(echoHeaders)
	w.allowing("")
	id := w.start(Session{Agent: p.access}).expect(http.StatusForbidden, "held as", "POST", p.url+"/v1/files", "notes", p.login).id()
	if shown := w.shown(id); !strings.Contains(shown, "escrow puts in the real value of MODEL_KEY") || len(w.record(id).Findings) != 1 {
		t.Errorf("held for %v, and shown as:\n%s", w.record(id).Findings, shown)
	}
	if w.approve(id, ledger.Released); p.seen()[0].header.Get("X-Api-Key") != p.key || len(w.stored(p.key)) > 0 {
		t.Errorf("the host got %v, and the key is stored in %v", p.seen(), w.stored(p.key))
	}
}

func TestTheProviderMayFetchWhatTheTaskCould(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	p, pages := w.provider(nil), w.serve("https://pages.test", nil)
	w.allowing("", pages)
	r, messages := w.start(Session{Agent: p.access}), p.url+"/v1/messages"
	image := func(name string) string {
		return `{"content": [{"source": {"url": "` + pages.url + "/" + name + `"}}]}`
	}
	for _, body := range []string{
		image("a.png"), `{"input": [{"image_url": "data:image/png;base64,AAAA"}]}`,
		`{"content": [{"type": "tool_use", "input": {"server_url": "https://other.test"}}]}`,
	} {
		r.expect(http.StatusOK, "pong", "POST", messages, body, p.login)
	}
	var long strings.Builder
	for range 20 {
		long.WriteString(rand.Text())
	}
	r.expect(http.StatusForbidden, "fetch a URL", "POST", messages, image(long.String()), p.login)
	r.expect(http.StatusOK, "pong", "POST", messages, `{"tools": [{"type": "web_search", "external_web_access": true}]}`, p.login)
	if got := p.seen()[3].body; got != `{"tools": [{"external_web_access":false,"type":"web_search"}]}` {
		t.Errorf("the search tool went out as %s", got)
	}
}

func TestAModelsReplyIsNotBuffered(t *testing.T) {
	t.Parallel()
	w, heard := newWorld(t), make(chan struct{})
	p := w.provider(func(rw http.ResponseWriter, r *http.Request) {
		fmt.Fprint(rw, "data: first\n\n")
		_ = http.NewResponseController(rw).Flush()
		<-heard
	})
	defer close(heard)
	w.allowing("")
	if line := p.firstLine(w.start(Session{Agent: p.access}).client, w, "{}"); line != "data: first\n" {
		t.Errorf("got %q", line)
	}
}

// firstLine returns as soon as the reply to a conversation has begun.
func (p *provider) firstLine(client *http.Client, w *world, body string) string {
	request, err := http.NewRequest(http.MethodPost, p.url+"/v1/messages", strings.NewReader(body))
	w.must(err)
	request.Header.Set("X-Api-Key", strings.TrimPrefix(p.login, "X-Api-Key: "))
	response, err := client.Do(request)
	w.must(err)
	defer response.Body.Close()
	line, err := bufio.NewReader(response.Body).ReadString('\n')
	w.must(err)
	return line
}

func TestModelHostsTakeAnyRouteButNoKeyBesideAnothers(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	p := w.provider(nil)
	w.allowing("")
	r := w.start(Session{Agent: model.Access{Secrets: p.access.Secrets}, Models: []string{p.host}})
	r.expect(http.StatusOK, "pong", "POST", p.url+"/own/route", "text", p.login)
	r.expect(http.StatusOK, "pong", "POST", p.url+"/own/route", "text", "Authorization: Bearer own")
	r.expect(http.StatusForbidden, "another account", "POST", p.url+"/own/route", "text", p.login, "Authorization: Bearer theirs")
	if got := p.seen(); len(got) != 2 || got[0].header.Get("X-Api-Key") != p.key || got[0].body != "text" || got[1].header.Get("Authorization") != "Bearer own" {
		t.Errorf("the host got %v", got)
	}
}

func TestAStandInServesReadsAndWritesAtAnyHost(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	p := w.provider(echoHeaders)
	w.allowing("", p.standIn)
	r := w.start(Session{StandIns: p.access.Secrets})
	read := r.expect(http.StatusOK, "pong", "GET", p.url+"/left-pad", "", p.login)
	w.approve(r.expect(http.StatusForbidden, "held as", "PUT", p.url+"/left-pad", "new", p.login).id(), ledger.Released)
	if got := p.seen(); strings.Contains(read.body, p.key) || got[0].header.Get("X-Api-Key") != p.key || got[1].header.Get("X-Api-Key") != p.key {
		t.Errorf("the task got %q, and the host %v", read.body, got)
	}
}
