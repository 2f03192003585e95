package outbox

import (
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"path/filepath"
	"strings"
	"testing"
	"testing/iotest"

	"example.com/git-escrow/internal/ledger"
	"example.com/git-escrow/internal/outbox/forgeapi"
	"example.com/git-escrow/internal/outbox/proxy"
	"example.com/git-escrow/testrepos"
)

func TestTheCredentialGoesToItsHostAloneAndNeverComesBack(t *testing.T) {
	w := newWorld(t)
	token, other := testrepos.MadeUpToken(), w.serve("https://other.test", nil)
	api := w.serve("https://api.test", func(rw http.ResponseWriter, r *http.Request) {
		login := r.Header.Get("Authorization")
		rw.Header().Set("X-Echo", login)
		rw.Header().Set("Set-Cookie", "session=1")
		rw.Header().Set("Content-Encoding", strings.TrimPrefix(r.URL.Path, "/"))
		if body := "got " + login + " " + base64.StdEncoding.EncodeToString([]byte(login)); r.URL.Path == "/gzip" {
			fmt.Fprint(rw, gzipped(body))
		} else {
			fmt.Fprint(rw, body)
		}
	})
	w.env = append(w.env, "API_TOKEN="+token)
	w.allowing(fmt.Sprintf("[[credentials]]\nhost = '%s'\nenv = 'API_TOKEN'", api.host), api, other)
	r := w.start(Session{})
	login := "Authorization: token " + forgeapi.Placeholder

	id := r.expect(403, "held", "POST", api.url+"/identity", "x", login).id()
	w.approve(id, ledger.Released)
	for _, got := range []reply{
		r.expect(200, "got Bearer ****", "GET", api.url+"/identity", "", login),
		r.expect(200, "got Bearer ****", "GET", api.url+"/gzip", "", "Accept-Encoding: br"),
		r.expect(502, "cannot look for its credential", "GET", api.url+"/br", ""),
		r.expect(200, "got Bearer ****", "POST", api.url+"/identity", "x", login),
		{body: w.shown(id)},
	} {
		all := fmt.Sprint(got)
		if strings.Contains(all, token) || strings.Contains(all, base64.StdEncoding.EncodeToString([]byte(token[2:20]))) || strings.Contains(all, "session=1") {
			t.Errorf("the task got %s", all)
		}
	}
	for _, c := range api.seen() {
		if got := c.header.Values("Authorization"); len(got) != 1 || got[0] != "Bearer "+token {
			t.Errorf("%s %s came with %q", c.method, c.target, got)
		}
	}
	r.expect(200, "pong", "GET", other.url, "", login)
	r.end()
	if got := other.seen()[0].header.Get("Authorization"); got != "" || len(w.stored(token)) > 0 {
		t.Errorf("another host got %q; the token is stored in %v", got, w.stored(token))
	}
	if notices := fmt.Sprint(r.Notices()); !strings.Contains(notices, "credential add "+other.host) || strings.Contains(notices, api.host) {
		t.Errorf("notices: %s", notices)
	}
}

func TestWhereACredentialComesFrom(t *testing.T) {
	const secret = "made-up-secret"
	for settings, want := range map[string]string{
		"file = '~/token'":                           "Authorization: Bearer " + secret,
		"file = '~/token'\nheader = 'Private-Token'": "Private-Token: " + secret,
		"file = '~/token'\nuser = 'dev'":             "Authorization: Basic " + base64.StdEncoding.EncodeToString([]byte("dev:"+secret)),
		"command = ['sh', '-c', 'echo $TOKEN']":      "Authorization: Bearer " + secret,

		"env = 'UNSET'":    "the variable UNSET is empty",
		"file = 'missing'": "its file cannot be read",
		"command = ['sh', '-c', 'echo $TOKEN >&2; exit 4']": `"sh" failed`,
	} {
		w := newWorld(t)
		api := w.serve("http://127.0.0.1", nil)
		w.env = append(w.env, "TOKEN="+secret)
		w.write(filepath.Join(proxy.Environment(w.env).First("HOME"), "token"), "\uFEFF"+secret+"\r\n")
		w.allowing(fmt.Sprintf("[[credentials]]\nhost = '%s'\n%s", api.host, settings), api)
		got := w.start(Session{}).do("GET", api.url, "")
		if name, value, sent := strings.Cut(want, ": "); sent && (got.status != 200 || api.seen()[0].header.Get(name) != value) ||
			!sent && (!strings.Contains(got.body, want) || strings.Contains(got.body, secret) || len(api.seen()) > 0) {
			t.Errorf("%s: got %v; the server saw %q", settings, got, api.seen())
		}
	}
}

func TestTheCredentialIsScrubbedHoweverAReplyIsCut(t *testing.T) {
	const secret = "abab-made-up-abab"
	reply := "ab" + secret + secret + " abab-made"
	want := strings.ReplaceAll(reply, secret, strings.Repeat("*", len(secret)))
	for cut := range len(reply) {
		for _, source := range []io.Reader{
			io.MultiReader(strings.NewReader(reply[:cut]), strings.NewReader(reply[cut:])), iotest.OneByteReader(strings.NewReader(reply)),
		} {
			if got, err := io.ReadAll(&scrubber{source: source, credential: &credential{spellings: spellings(secret)}}); string(got) != want || err != nil {
				t.Fatalf("cut at %d: got %q, %v", cut, got, err)
			}
		}
	}
}
