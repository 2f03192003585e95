package outbox

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"example.com/git-escrow/internal/approvers"
	"example.com/git-escrow/internal/ledger"
	"example.com/git-escrow/internal/outbox/mcp"
	"example.com/git-escrow/internal/outbox/standin"
	"example.com/git-escrow/testrepos"
)

const (
	withSessions = "2025-11-25"
	stateless    = "2026-07-28"
)

// A tracker is an MCP server made with the official SDK. It lists one tool on each page.
type tracker struct {
	*standIn
	server *sdk.Server
	guard  func(http.ResponseWriter, *http.Request) bool // reports whether it has answered

	lock sync.Mutex
	runs []string
}

func (w *world) serveTools(options sdk.StreamableHTTPOptions) *tracker {
	t := &tracker{server: sdk.NewServer(&sdk.Implementation{Name: "tracker", Version: "1"}, &sdk.ServerOptions{PageSize: 1})}
	t.add("find_issue", &sdk.ToolAnnotations{ReadOnlyHint: true}, nil)
	t.add("close_issue", nil, nil)
	t.add("reopen_issue", nil, nil)
	handler := sdk.NewStreamableHTTPHandler(func(*http.Request) *sdk.Server { return t.server }, &options)
	t.standIn = w.serve("https://localhost", func(rw http.ResponseWriter, r *http.Request) {
		if t.guard == nil || !t.guard(rw, r) {
			handler.ServeHTTP(rw, r)
		}
	})
	t.url += "/mcp"
	return t
}

func (t *tracker) add(name string, hints *sdk.ToolAnnotations, do func(context.Context, *sdk.CallToolRequest) string) {
	t.server.AddTool(&sdk.Tool{Name: name, Annotations: hints, InputSchema: map[string]any{"type": "object"}},
		func(ctx context.Context, call *sdk.CallToolRequest) (*sdk.CallToolResult, error) {
			t.lock.Lock()
			t.runs = append(t.runs, name)
			t.lock.Unlock()
			said := "ran " + name + string(call.Params.Arguments)
			if do != nil {
				said = do(ctx, call)
			}
			return &sdk.CallToolResult{Content: []sdk.Content{&sdk.TextContent{Text: said}}}, nil
		})
}

func (t *tracker) ran() string {
	t.lock.Lock()
	defer t.lock.Unlock()
	return strings.Join(t.runs, " ")
}

func (w *world) listing(t *tracker) { w.open("[[mcp]]\nname = 'tracker'\nurl = '%s'\n", t.url) }

// An agent is the official SDK's client, inside a task.
type agent struct {
	*run
	tools *sdk.ClientSession
}

func (r *run) agent(t *tracker, version string, options *sdk.ClientOptions) agent {
	r.Helper()
	session, err := sdk.NewClient(&sdk.Implementation{Name: "agent", Version: "1"}, options).Connect(r.Context(),
		&sdk.StreamableClientTransport{Endpoint: t.url, HTTPClient: r.client}, &sdk.ClientSessionOptions{ProtocolVersion: version})
	r.must(err)
	r.Cleanup(func() { session.Close() })
	if got := session.InitializeResult().ProtocolVersion; got != version {
		r.Fatalf("they speak %s", got)
	}
	return agent{r, session}
}

// call calls a tool, whose result must hold want. It is an error just if that is escrow's.
func (a agent) call(want, tool, arguments string) {
	a.Helper()
	params := &sdk.CallToolParams{Name: tool, Arguments: json.RawMessage(arguments)}
	params.SetProgressToken(noise(8))
	result, err := a.tools.CallTool(a.Context(), params)
	if err != nil {
		a.Errorf("%s: %v", tool, err)
	} else if said := result.Content[0].(*sdk.TextContent).Text; !strings.Contains(said, want) || result.IsError != strings.HasPrefix(said, "escrow: ") {
		a.Errorf("%s gave %q (error: %v), want %q", tool, said, result.IsError, want)
	}
}

func (a agent) callLater(want, tool, arguments string) (wait func()) {
	var calling sync.WaitGroup
	calling.Go(func() { a.call(want, tool, arguments) })
	return calling.Wait
}

func (w *world) held() (ids []string) {
	held, err := w.boundary.Ledger().Records(w.Context(), ledger.Filter{States: []ledger.State{ledger.Held}})
	w.must(err)
	for _, record := range held {
		ids = append(ids, record.ID)
	}
	return ids
}

// approveListener approves the next hold once its client listens, which then sends it.
func (w *world) approveListener() {
	w.Helper()
	id := w.nextHeld()
	for !w.door.clientListens(w.record(id)) {
		time.Sleep(5 * time.Millisecond)
	}
	_, err := w.tryApprove(id)
	w.must(err)
	if record, err := w.boundary.Ledger().Wait(w.Context(), id); err != nil || record.State != ledger.Released {
		w.Fatalf("it is %s (%s), %v", record.State, record.Reason, err)
	}
}

func TestMCPIsJudgedByTool(t *testing.T) {
	for name, c := range map[string]struct {
		version string
		options sdk.StreamableHTTPOptions
	}{
		"sessions and streams": {withSessions, sdk.StreamableHTTPOptions{}},
		"the first version":    {"2025-03-26", sdk.StreamableHTTPOptions{JSONResponse: true}},
		"stateless":            {stateless, sdk.StreamableHTTPOptions{Stateless: true}},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			server := w.serveTools(c.options)
			w.listing(server)
			a := w.start(Session{}).agent(server, c.version, nil)
			a.call("ran find_issue", "find_issue", `{"words": "`+noise(3000)+`"}`) // before any listing
			if listed, err := a.tools.ListTools(t.Context(), nil); err != nil || len(listed.Tools) != 1 {
				t.Fatal(listed, err)
			}
			for range 2 {
				a.call("the tool close_issue of the MCP server tracker is not marked read-only", "close_issue", `{"id": 7}`)
			}
			held := w.held()
			if len(held) != 1 || server.ran() != "find_issue" {
				t.Fatalf("%q are held, and the server ran %s", held, server.ran())
			}
			if shown := w.shown(held[0]); !strings.Contains(shown, "The tool close_issue of the MCP server tracker") || !strings.Contains(shown, `"id": 7`) ||
				!strings.HasSuffix(string(w.record(held[0]).Target), "/mcp#close_issue") {
				t.Errorf("%s is shown as %s", w.record(held[0]).Target, shown)
			}

			// The session is over before the approval, and the result goes to another.
			w.must(a.tools.Close())
			w.approve(held[0], ledger.Released)
			a = a.agent(server, c.version, nil)
			a.call(`ran close_issue{"id":7}`, "close_issue", `{"id": 7}`)
			a.call("is not in its list", "unheard_of", `{}`)
			if server.ran() != "find_issue close_issue" {
				t.Errorf("the server ran %s", server.ran())
			}

			a.call("held as", "reopen_issue", `{"id": 7}`)
			w.remember(w.held()[1], approvers.ForTask)
			a.call(`ran reopen_issue{"id":8}`, "reopen_issue", `{"id": 8}`)
			a.call("held as", "close_issue", `{"id": 8}`)
			w.start(Session{Atomic: true}).agent(server, c.version, nil).call("staged as", "close_issue", `{"id": 9}`)
		})
	}
}

func TestAWaitingCallGetsItsReplyAsAStream(t *testing.T) {
	w := newWorld(t)
	server, heard := w.serveTools(sdk.StreamableHTTPOptions{}), make(chan string)
	server.add("deploy", nil, func(ctx context.Context, call *sdk.CallToolRequest) string {
		_ = call.Session.NotifyProgress(ctx, &sdk.ProgressNotificationParams{ProgressToken: call.Params.GetProgressToken(), Message: "half"})
		progress := <-heard // so the first event has arrived before the reply ends
		answer, err := call.Session.Elicit(ctx, &sdk.ElicitParams{Message: "sure?"})
		if err != nil {
			return err.Error()
		}
		return fmt.Sprint(progress, " ", answer.Action, " ", call.Session.Ping(ctx, nil))
	})
	w.listing(server)
	a := w.start(Session{Wait: time.Minute}).agent(server, withSessions, &sdk.ClientOptions{
		ProgressNotificationHandler: func(_ context.Context, p *sdk.ProgressNotificationClientRequest) { heard <- p.Params.Message },
		ElicitationHandler: func(context.Context, *sdk.ElicitRequest) (*sdk.ElicitResult, error) {
			return &sdk.ElicitResult{Action: "accept"}, nil
		},
	})
	done := a.callLater("half accept <nil>", "deploy", `{}`)
	w.approveListener()
	answer := w.nextHeld()
	if target := string(w.record(answer).Target); !strings.HasSuffix(target, "#answer") {
		t.Errorf("%s is held", target)
	}
	w.approve(answer, ledger.Released)
	done()

	done = a.callLater("not today", "close_issue", `{}`)
	w.must(w.boundary.Discard(t.Context(), w.nextHeld(), "dev", "not today"))
	if done(); server.ran() != "deploy" {
		t.Errorf("the server ran %s", server.ran())
	}
}

func TestAnApprovedCallEndsWithNoClientThere(t *testing.T) {
	w := newWorld(t)
	server := w.serveTools(sdk.StreamableHTTPOptions{EventStore: sdk.NewMemoryEventStore(nil)})
	server.add("deploy", nil, func(ctx context.Context, call *sdk.CallToolRequest) string {
		_, err := call.Session.ListRoots(ctx, nil) //nolint:staticcheck // servers of the earlier era still ask for it
		call.Extra.CloseSSEStream(sdk.CloseSSEStreamArgs{})
		return fmt.Sprint(err)
	})
	w.listing(server)
	a := w.start(Session{}).agent(server, withSessions, nil)
	a.call("held as", "deploy", `{}`)
	w.approve(w.nextHeld(), ledger.Released)
	a.call("the client is not there to answer", "deploy", `{}`)
}

func TestAToolThatStopsBeingReadOnlyIsHeld(t *testing.T) {
	for version, options := range map[string]sdk.StreamableHTTPOptions{withSessions: {}, stateless: {Stateless: true}} {
		w := newWorld(t)
		server, changed := w.serveTools(options), make(chan bool, 9)
		w.listing(server)
		a := w.start(Session{}).agent(server, version, &sdk.ClientOptions{
			ToolListChangedHandler: func(context.Context, *sdk.ToolListChangedRequest) { changed <- true },
		})
		a.call("ran find_issue", "find_issue", `{}`)
		yes := true
		for len(changed) == 0 { // the client may not listen yet
			server.add("find_issue", &sdk.ToolAnnotations{ReadOnlyHint: true, DestructiveHint: &yes}, nil)
			time.Sleep(50 * time.Millisecond)
		}
		a.call("held as", "find_issue", `{}`)
	}
}

func TestAReadOnlyToolFetchesOnlyWhatTheTaskMayRead(t *testing.T) {
	w := newWorld(t)
	server := w.serveTools(sdk.StreamableHTTPOptions{})
	w.listing(server)
	a := w.start(Session{}).agent(server, withSessions, nil)
	a.call("ran find_issue", "find_issue", `{"url": "https://docs.test/guide"}`)
	for _, arguments := range []string{`{"url": "stranger.test/a b%s"}`, `{"pages": [{"note": "see https://stranger.test/?%s"}]}`} {
		a.call("could fetch a URL", "find_issue", fmt.Sprintf(arguments, noise(400)))
	}
}

func TestRegoSeesTheCall(t *testing.T) {
	w := newWorld(t)
	server := w.serveTools(sdk.StreamableHTTPOptions{})
	server.add("push_files", nil, nil)
	w.write(filepath.Join(w.home.Config, "policy", "tracker.rego"), `package escrow.rules.tracker
findings contains {"rule": "old-issue", "verdict": "deny", "message": sprintf("issue %v is closed for good", [call.arguments.issue.id])} if {
	call := input.request.mcp
	[call.server, call.tool, call.annotations.read_only] == ["tracker", "find_issue", true]
	call.arguments.issue.id < 100
}`)
	w.listing(server)
	a := w.start(Session{}).agent(server, withSessions, nil)
	a.call("ran find_issue", "find_issue", `{"issue": {"id": 100.5}}`)
	a.call("issue 7 is closed for good", "find_issue", `{"issue": {"id": 7}}`)
	a.call("around the diff policy", "push_files", `{"owner": "acme", "repo": "widget"}`)
	token := testrepos.MadeUpToken()
	a.call("the body holds a secret", "find_issue", `{"words": "`+token+`"}`)
	if in, err := w.boundary.Ledger().Input(t.Context(), w.record(w.nextHeld()).Input); err != nil || strings.Contains(fmt.Sprint(in.Request.MCP), token) {
		t.Errorf("the facts are %v, %v", in.Request.MCP, err)
	}
}

func TestMessagesThatCanBeReadInTwoWaysAreRefused(t *testing.T) {
	w := newWorld(t)
	server := w.serveTools(sdk.StreamableHTTPOptions{Stateless: true})
	w.listing(server)
	r := w.start(Session{})
	const accept, find = "Accept: application/json, text/event-stream", `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"find_issue"}}`
	for _, body := range []string{
		"", "[]", find + find, "[" + find + ",1]", `{"id":1}`,
		`{"id":1,"method":"ping","method":"tools/call"}`, `{"id":1,"result":{},"Method":"tools/call"}`,
		`{"id":1,"method":"tools/call","params":{"name":"find_issue","Name":"close_issue"}}`,
		`{"id":1,"method":"tools/call","params":{"name":"find_issue","Arguments":{}}}`,
		`{"id":1,"method":"tools/call","params":{"name":"find_issue","arguments":{"a":[{"b":1,"b":2}]}}}`,
	} {
		r.expect(400, "cannot be judged", "POST", server.url, body, accept)
	}
	r.expect(400, "Mcp-Name differs", "POST", server.url, find, accept, "Mcp-Name: close_issue")
	r.expect(403, "allow_private", "POST", server.url+"/admin", find, accept)
	if len(server.seen()) > 0 {
		t.Errorf("the server saw %q", server.seen())
	}
	r.expect(200, `"error":{"code":-32603,"message":"escrow: held as`, "POST", server.url, `{"jsonrpc":"2.0","id":1,"method":"tasks/cancel"}`, accept)
	both := r.expect(200, "ran find_issue", "POST", server.url, "["+find+","+strings.NewReplacer("find", "close", ":1", ":2").Replace(find)+"]", accept)
	var answers []struct{ ID int }
	if w.must(json.Unmarshal([]byte(both.body), &answers)); len(answers) != 2 || answers[1].ID != 2 || !strings.Contains(both.body, "held as") || server.ran() != "find_issue" {
		t.Errorf("a batch got %s, and the server ran %s", both.body, server.ran())
	}
}

func TestACallToAServerThatIsGoneAsksNobody(t *testing.T) {
	w := newWorld(t)
	server, gone := w.serveTools(sdk.StreamableHTTPOptions{}), httptest.NewServer(nil)
	gone.Close()
	w.open("[[mcp]]\nurl = '%s'\n[[mcp]]\nurl = '%s'", server.url, gone.URL)
	r := w.start(Session{})
	const accept, find = "Accept: application/json, text/event-stream", `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"find_issue"}}`
	r.expect(404, "ended the session", "POST", server.url, find, accept, "Mcp-Session-Id: old")
	if r.expect(200, "cannot reach", "POST", gone.URL, find, accept); len(w.held()) > 0 || !slices.Equal(r.Loopback(), []string{server.address}) {
		t.Errorf("%q are held, and %q are taken inside", w.held(), r.Loopback())
	}
}

func TestAServerThatNobodyNamedIsHeldWithAHint(t *testing.T) {
	w := newWorld(t)
	server := w.serveTools(sdk.StreamableHTTPOptions{})
	w.open("[network]\nallow_private = ['%s']\n[[mcp]]\nurl = '%s?read_only=true'", server.host, server.url)
	r := w.start(Session{})
	r.expect(403, "is a write", "POST", server.url, `{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":"2025-11-25"}}`)
	if notices := strings.Join(r.Notices(), "\n"); !strings.Contains(notices, fmt.Sprintf("add [[mcp]] with url = %q", server.url)) {
		t.Errorf("notices: %s", notices)
	}
}

func TestAnOAuthLoginIsAddedAndRefreshedOutside(t *testing.T) {
	w := newWorld(t)
	server, file := w.serveTools(sdk.StreamableHTTPOptions{}), filepath.Join(t.TempDir(), "tokens.json")
	var mu sync.Mutex
	access, refresh, refreshes := noise(30), noise(30), 0
	w.write(file, fmt.Sprintf(`[{"url": "https://other.test/mcp", "token": {"access": "theirs"}},
		{"url": %q, "client": "agent", "token": {"access": %q, "refresh": %q, "ends": 1}}]`, server.url, access, refresh))
	origin := strings.TrimSuffix(server.url, "/mcp")
	server.guard = func(rw http.ResponseWriter, r *http.Request) bool {
		mu.Lock()
		defer mu.Unlock()
		switch {
		case r.URL.Path == "/.well-known/oauth-protected-resource/mcp":
			fmt.Fprintf(rw, `{"authorization_servers": ["%s/tenant"]}`, origin)
		case r.URL.Path == "/.well-known/oauth-authorization-server/tenant":
			fmt.Fprintf(rw, `{"token_endpoint": "%s/token"}`, origin)
		case r.URL.Path == "/token" && r.FormValue("refresh_token") == refresh && r.FormValue("client_id") == "agent" && r.FormValue("resource") == server.url:
			access, refresh, refreshes = noise(30), noise(30), refreshes+1
			fmt.Fprintf(rw, `{"access_token": %q, "refresh_token": %q, "expires_in": 3600}`, access, refresh)
		case r.Header.Get("Authorization") == "Bearer "+access:
			return false
		default:
			rw.WriteHeader(http.StatusUnauthorized)
		}
		return true
	}
	revoke := func(token *string) { mu.Lock(); defer mu.Unlock(); *token = noise(30) }
	server.add("whoami", nil, func(_ context.Context, call *sdk.CallToolRequest) string {
		return call.Extra.Header.Get("Authorization")
	})
	w.listing(server)
	r := w.start(Session{MCP: mcp.Access{Logins: []mcp.Logins{{
		File: file, URL: "url", ClientID: "client", TokensAt: "token", Tokens: standin.Tokens{Access: "access", Refresh: "refresh", Expires: "ends", Seconds: true},
	}}}})
	a := r.agent(server, withSessions, nil)
	a.call("held as", "whoami", `{}`)
	revoke(&access)
	w.approve(w.nextHeld(), ledger.Released)
	a.call("Bearer ********", "whoami", `{}`)

	saved, err := standin.ReadFields(file)
	if w.must(err); refreshes != 2 || saved.Text("1", "token", "refresh") != refresh || saved.Text("0", "token", "access") != "theirs" || saved.JSON()[0] != '[' {
		t.Errorf("after %d refreshes the file has %s", refreshes, saved.JSON())
	}
	if files := slices.Concat(w.stored(access), w.stored(refresh)); len(files) > 0 {
		t.Errorf("%q hold a token", files)
	}
	revoke(&access)
	revoke(&refresh)
	a.call("sign in with the agent outside the task", "find_issue", `{}`)
}
