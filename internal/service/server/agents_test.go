package server

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"example.com/git-escrow/internal/ledger"
	"example.com/git-escrow/internal/queue"
	"example.com/git-escrow/testrepos"
)

// startWithSite adds a site on loopback that agents may read. Its /endless never ends.
func startWithSite(t *testing.T, settings ...string) (s *service, site string) {
	web := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, err := fmt.Fprintf(w, "a page%s", r.Header.Get("Proxy-Authorization"))
		for r.URL.Path == "/endless" && err == nil {
			_, err = w.Write(make([]byte, 1<<20))
		}
	}))
	t.Cleanup(web.Close)
	return start(t, Endpoint{}, nil, append([]string{fmt.Sprintf("network.allow_private = [%q]", web.URL)}, settings...)...), web.URL
}

func (s *service) outboxToken(agent string, ttl time.Duration) string {
	secret, _, err := AddToken(s.Context(), s.b.Store(), Access{Agent: agent, Repos: []string{"**"}, Outbox: true}, ttl, "admin")
	check(s.T, err)
	return secret
}

// A client is one connection to the service.
type client struct {
	*service
	net.Conn
	replies *bufio.Reader
}

func (s *service) dial() *client {
	conn, err := net.Dial("tcp", s.address)
	check(s.T, err)
	s.Cleanup(func() { conn.Close() })
	check(s.T, conn.SetDeadline(time.Now().Add(2*time.Minute)))
	return &client{s, conn, bufio.NewReader(conn)}
}

// send writes the head of a request for the proxy.
func (c *client) send(method, target, token string, headers ...string) *client {
	host := target
	if u, err := url.Parse(target); err == nil {
		host = u.Host
	}
	_, err := fmt.Fprintf(c.Conn, "%s %s HTTP/1.1\r\nHost: %s\r\nProxy-Authorization: Bearer %s\r\n%s\r\n", method, target, host, token, strings.Join(append(headers, ""), "\r\n"))
	check(c.T, err)
	return c
}

func (c *client) reply() (int, string) {
	c.Helper()
	reply, err := http.ReadResponse(c.replies, nil)
	check(c.T, err)
	defer reply.Body.Close()
	body, _ := io.ReadAll(reply.Body)
	return reply.StatusCode, string(body)
}

func (c *client) gets(status int, want string) *client {
	c.Helper()
	if got, body := c.reply(); got != status || !strings.Contains(body, want) {
		c.Errorf("want %d and %q, got %d and %q", status, want, got, body)
	}
	return c
}

func (s *service) await(happened func() bool) {
	s.Helper()
	for deadline := time.Now().Add(2 * time.Minute); !happened(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			s.Fatal("gave up waiting")
		}
	}
}

func (s *service) outcome(token string) string {
	task, err := s.b.Ledger().Task(s.Context(), hashOf(token)[:16])
	check(s.T, err)
	return queue.Describe(s.b, task).Outcome
}

func TestATokenOpensWhatItsGlobMatches(t *testing.T) {
	s := start(t, Endpoint{}, nil)
	url := s.url("bot", s.token("bot", time.Hour, "Team/*"))
	s.expect(url, true, "refs/heads/main")
	s.expect(strings.Replace(url, "lantern", "later", 1), false, `there is no repository "team/later"`)
	for name, opens := range map[string]bool{"team/later": true, "team/deep/lantern": false, "teams/lantern": false} {
		s.add(name)
		s.expect(strings.Replace(url, "team/lantern", name, 1), opens, map[bool]string{true: "refs/heads/main", false: "this token is for team/*"}[opens])
	}
}

func TestTheProxyRefusesBadTokens(t *testing.T) {
	s, site := startWithSite(t)
	good := s.outboxToken("bot", 0)
	for _, target := range [][]string{{"GET", site}, {"CONNECT", site[len("http://"):]}} {
		s.dial().send(target[0], target[1], "").gets(407, "not this agent's token")
		s.dial().send(target[0], target[1], tokenPrefix+hashOf(good)).gets(407, "not this agent's token")
		s.dial().send(target[0], target[1], s.outboxToken("bot", time.Nanosecond)).gets(407, "expired")
		s.dial().send(target[0], target[1], s.token("bot", 0, "team/lantern")).gets(403, "for git alone")
	}
	s.dial().send("GET", site, good).gets(200, "a page").send("GET", site, s.outboxToken("other", 0)).gets(403, "another token")
	if _, page := s.dial().send("GET", site, good).reply(); page != "a page" {
		t.Errorf("the site saw the token: %q", page)
	}
	if log := s.stop(); !strings.Contains(log, `"refusal":"the token has expired`) || strings.Contains(log, good) {
		t.Errorf("the log lacks the cause, or has the token:\n%s", log)
	}
}

func TestAChunkedWriteIsHeldWhole(t *testing.T) {
	s, site := startWithSite(t)
	c := s.dial().send("POST", site+"/notes", s.outboxToken("bot", 0), "Transfer-Encoding: chunked")
	fmt.Fprint(c.Conn, "3\r\none\r\n4\r\n two\r\n0\r\n\r\n")
	c.gets(403, "held as")
	records, err := s.b.Ledger().Records(t.Context(), ledger.Filter{})
	check(t, err)
	preview, err := s.server.requests.Preview(t.Context(), records[0])
	if err != nil || !strings.Contains(preview.Text, "one two") {
		t.Errorf("the stage has %+v, %v", preview, err)
	}
}

func TestARevokedTokenLosesItsOpenConnections(t *testing.T) {
	s, site := startWithSite(t)
	token := s.outboxToken("bot", 0)
	kept, stream := s.dial().send("GET", site, token).gets(200, "a page"), s.dial().send("GET", site+"/endless", token)
	_, err := stream.replies.Peek(1)
	check(t, err)
	before := s.outcome(token)
	_, err = RevokeTokens(t.Context(), s.b.Store(), "bot", "admin")
	check(t, err)
	fmt.Fprintf(kept.Conn, "GET %s HTTP/1.1\r\nHost: %s\r\nProxy-Authorization: Bearer %s\r\n\r\n", site, site[len("http://"):], token)
	if reply, err := http.ReadResponse(kept.replies, nil); err == nil { // or it is closed already
		if reply.Body.Close(); reply.StatusCode != http.StatusForbidden {
			t.Errorf("an open connection got %s", reply.Status)
		}
	}
	s.await(func() bool { return s.server.shareOf("bot").connections.Load() == 0 })
	if after := s.outcome(token); before != "at the service" || after != "ended" {
		t.Errorf("the task was %q, and is %q", before, after)
	}
}

func TestSlowClientsAreDropped(t *testing.T) {
	s, site := startWithSite(t, "serve.stall_timeout = '1s'", "network.body_wait = '1s'")
	token := s.outboxToken("slow", 0)
	head, body := s.dial(), s.dial().send("POST", site, token, "Content-Length: 10")
	fmt.Fprint(head.Conn, "GET /healthz HTTP/1.1\r\nHost:")
	_, err := s.dial().send("GET", site+"/endless", token).replies.Peek(1) // and it reads no more
	check(t, err)
	body.gets(408, "the body came too slowly")
	if _, err := io.ReadAll(head.replies); err != nil {
		t.Errorf("half a head is not dropped: %v", err)
	}
	s.await(func() bool { return s.server.shareOf("slow").connections.Load() == 0 })
}

func TestOneAgentCannotCrowdOutAnother(t *testing.T) {
	s, site := startWithSite(t, "[serve]", "max_requests = 2", "agent_connections = 3", "stall_timeout = '1h'")
	greedy, modest := s.outboxToken("greedy", 0), s.outboxToken("modest", 0)
	var open *client
	for range 3 {
		open = s.dial().send("GET", site, greedy).gets(200, "a page")
	}
	s.dial().send("GET", site, s.outboxToken("greedy", 0)).gets(429, "greedy has too many connections open: the limit is 3")
	open.Close()
	s.await(func() bool { status, _ := s.dial().send("GET", site, greedy).reply(); return status == 200 })

	share := s.server.shareOf("greedy")
	s.await(func() bool { return share.requests.Load() == 0 })
	for range 3 { // fetches that never finish asking
		s.dial().send("POST", "/team/lantern.git/git-upload-pack", "", "Authorization: Bearer "+greedy,
			"Content-Type: application/x-git-upload-pack-request", "Content-Length: 10")
	}
	s.await(func() bool { return share.requests.Load() == 3 })
	s.expect(s.url("greedy", greedy), false, "greedy has too many requests open")
	s.expect(s.url("modest", modest), true, "refs/heads/main")
	s.dial().send("GET", site, modest).gets(200, "a page")
}

func TestAnAgentThatAsksTooFastIsRefused(t *testing.T) {
	s, site := startWithSite(t, "serve.agent_rate = 1")
	for range 600 { // what it has asked for already
		s.server.shareOf("greedy").pace.Reserve()
	}
	s.dial().send("GET", site, s.outboxToken("greedy", 0)).gets(429, "serve.agent_rate")
	s.dial().send("GET", site, s.outboxToken("modest", 0)).gets(200, "a page")
}

func TestBadTokensDoNotHoldUpAKnownOne(t *testing.T) {
	s := start(t, Endpoint{}, nil)
	url := s.url("bot", s.token("bot", 0, "team/lantern"))
	s.expect(url, true, "refs/heads/main")
	for _, g := range []gate{s.server.unproven, s.server.joining} {
		for range cap(g) {
			g <- struct{}{}
		}
	}
	s.expect(url, true, "refs/heads/main")
}

func TestARunKeepsOneTokenAndOneTask(t *testing.T) {
	issuer := testrepos.StartIssuer(t)
	identity := fmt.Sprintf("[[serve.identities]]\nagent = 'ci'\nkind = 'gitlab'\nissuer = %q\naudience = 'escrow'\nclaims = {project_id = 5}\nrepos = ['Team/*']\n", issuer.URL)
	s := start(t, Endpoint{}, nil, identity)
	join := func(job, refusal string) string {
		t.Helper()
		t.Setenv("ESCROW_TOKEN", issuer.Token("escrow", map[string]any{"project_id": "5", "job_id": job}))
		script, err := Join(t.Context(), "http://"+s.address, "", false)
		if (err == nil) != (refusal == "") || err != nil && !strings.Contains(err.Error(), refusal) {
			t.Fatalf("want the refusal %q, got %v", refusal, err)
		}
		return regexp.MustCompile(tokenPrefix + "[0-9a-f]{64}").FindString(script)
	}
	resettle := func(old, written string) {
		check(t, os.WriteFile(s.b.Home().File(), []byte(strings.Replace(identity, old, written, 1)), 0o600))
		check(t, s.b.Reload(t.Context()))
	}
	first, second := join("1", ""), join("2", "")
	if first == second || join("1", "") != first {
		t.Error("a run does not have exactly one token of its own")
	}
	s.expect(s.url("ci", first), true, "refs/heads/main")
	s.dial().send("CONNECT", s.address, first).gets(403, "for git alone")

	_, err := RevokeTokens(t.Context(), s.b.Store(), hashOf(first)[:8], "admin")
	check(t, err)
	join("1", "this run's token is revoked")
	resettle("Team/*", "other")
	s.expect(s.url("ci", second), false, "this token is for other")
	resettle("project_id = 5", "project_id = 6")
	s.expect(s.url("ci", second), false, "its identity has changed")

	resettle("repos", "ttl = '1ns'\nrepos")
	join("2", "")
	s.expect(s.url("ci", second), false, "escrow: th")
	check(t, endExpired(t.Context(), s.b.Store()))
	if tokens, err := Tokens(t.Context(), s.b.Store()); err != nil || len(tokens) > 0 || s.outcome(second) != "ended" {
		t.Errorf("an expired run leaves %v, %v", tokens, err)
	}
	resettle("", "")
	if join("2", ""); s.outcome(second) != "at the service" {
		t.Error("a run that joins again does not go on")
	}
	check(t, s.b.Revoke(t.Context(), ledger.AnAgent, "ci", "admin"))
	join("3", "this agent is revoked")
}
