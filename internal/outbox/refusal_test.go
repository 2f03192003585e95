package outbox

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"example.com/git-escrow/internal/ledger"
	"example.com/git-escrow/internal/outbox/proxy"
)

func TestBadRequestsAreRefusedAndNothingIsSent(t *testing.T) {
	w := newWorld(t)
	api := w.serve("http://api.test", nil)
	w.allowing(fmt.Sprintf("allow_writes = ['%s']\nbody_wait = '1s'\n[limits]\nrequest_size = '100 kB'", api.host), api)
	r := w.start(Session{})
	post := "POST " + api.url + "/a HTTP/1.1\r\nHost: " + api.host + "\r\n"
	chunked := post + "Transfer-Encoding: chunked\r\n"
	bomb := gzipped(strings.Repeat("0", 20<<20))
	for name, c := range map[string]struct {
		status  int
		request string
	}{
		"declared too large":  {413, post + "Content-Length: 100001\r\n\r\n"},
		"a bomb":              {413, fmt.Sprintf("%sContent-Encoding: gzip\r\nContent-Length: %d\r\n\r\n%s", post, len(bomb), bomb)},
		"stalled":             {408, post + "Content-Length: 10\r\n\r\nhalf"},
		"two framings":        {400, chunked + "content-LENGTH: 3\r\n\r\n1\r\nx\r\n0\r\n\r\n"},
		"two lengths":         {400, post + "Content-Length: 1\r\nContent-Length: 2\r\n\r\nxy"},
		"chunks in HTTP/1.0":  {400, strings.Replace(chunked, "1.1", "1.0", 1) + "\r\n1\r\nx\r\n0\r\n\r\n"},
		"a broken chunk":      {400, chunked + "\r\nzz\r\n"},
		"an unknown framing":  {501, post + "Transfer-Encoding: gzip, chunked\r\n\r\n"},
		"two hosts":           {421, "GET " + api.url + "/ HTTP/1.1\r\nHost: other.test\r\n\r\n"},
		"a number for a host": {400, "GET " + strings.Replace(api.url, "api.test", "2130706433", 1) + "/ HTTP/1.0\r\n\r\n"},
		"another scheme":      {400, "GET ftp://" + api.host + "/ HTTP/1.0\r\n\r\n"},
		"no URL":              {400, "GET / HTTP/1.1\r\nHost: " + api.host + "\r\n\r\n"},
	} {
		if _, reader := r.dial("%s", c.request); r.statusFrom(reader) != c.status {
			t.Errorf("%s: the status is not %d", name, c.status)
		}
	}
	for name, c := range map[string]struct {
		status, size int
		pause        time.Duration
	}{"endless": {413, 8192, 0}, "dripping": {408, 1, 50 * time.Millisecond}} {
		conn, reader := r.dial("%s\r\n", chunked)
		go func() {
			for err := error(nil); err == nil; time.Sleep(c.pause) {
				_, err = fmt.Fprintf(conn, "%x\r\n%s\r\n", c.size, strings.Repeat("x", c.size))
			}
		}()
		if got := r.statusFrom(reader); got != c.status {
			t.Errorf("%s: got %d", name, got)
		}
	}
	records, err := w.boundary.Ledger().Records(t.Context(), ledger.Filter{})
	if w.must(err); len(api.seen())+len(records) > 0 {
		t.Errorf("the server saw %q, and there are %d records", api.seen(), len(records))
	}
	if _, reader := r.dial("%s\r\n1\r\nx\r\n0\r\n\r\n", chunked); r.statusFrom(reader) != 200 {
		t.Error("a sound request was refused too")
	}
}

func TestAHostThatDiffersFromTheTunnelsIsRefused(t *testing.T) {
	w := newWorld(t)
	api, other := w.serve("https://api.test", nil), w.serve("https://other.test", nil)
	w.allowing("", api, other)
	request, _ := http.NewRequest("GET", api.url, nil)
	request.Host = other.host
	response, err := w.start(Session{}).client.Do(request)
	w.must(err)
	defer response.Body.Close()
	if response.StatusCode != 421 || len(api.seen())+len(other.seen()) > 0 {
		t.Errorf("got %d", response.StatusCode)
	}
}

func TestTheAddressThatIsDialledIsGuarded(t *testing.T) {
	w := newWorld(t)
	byName, mirror, unlisted := w.serve("https://named.test", nil), w.serve("http://mirror.test", nil), w.serve("http://public-looking.test", nil)
	w.write(proxy.Environment(w.env).First("HOME")+"/.npmrc", "\uFEFFregistry = "+mirror.url+"/npm/\r\n")
	w.write(w.checkout+"/.npmrc", "registry="+unlisted.url)
	w.open("[network]\nallow_private = ['%s']", byName.host)
	r := w.start(Session{})
	r.expect(200, "pong", "GET", byName.url, "")
	r.expect(200, "pong", "GET", mirror.url, "")
	_, port, _ := net.SplitHostPort(unlisted.address)
	for _, host := range []string{"public-looking.test", "named.test", "127.0.0.1", "localhost", "[::ffff:127.0.0.1]"} {
		r.expect(403, "allow_private", "GET", "http://"+host+":"+port, "")
	}
	r.expect(403, "allow_private", "POST", "https://"+unlisted.address, "x")
	w.approve(r.expect(403, "held", "POST", unlisted.url, "x").id(), ledger.Failed)
	w.approve(r.expect(403, "held", "PUT", mirror.url+"/npm/widget", "a package").id(), ledger.Released)
	if len(unlisted.seen()) > 0 || !strings.Contains(strings.Join(r.Notices(), "\n"), unlisted.host) {
		t.Errorf("the server saw %q, and the notices are %q", unlisted.seen(), r.Notices())
	}
}

// plainProxy starts a proxy that sends every tunnel and request to one address.
func (w *world) plainProxy(to string) *standIn {
	return w.serve("http://127.0.0.1", func(rw http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodConnect {
			fmt.Fprint(rw, "answered upstream")
			return
		}
		outside, err := net.Dial("tcp", to)
		if err != nil {
			panic(http.ErrAbortHandler)
		}
		defer outside.Close()
		inside, _, _ := http.NewResponseController(rw).Hijack()
		defer inside.Close()
		fmt.Fprint(inside, "HTTP/1.1 200 OK\r\n\r\n")
		go func() { _, _ = io.Copy(outside, inside); outside.Close() }()
		_, _ = io.Copy(inside, outside)
	})
}

func TestAnUpstreamProxyIsHonoured(t *testing.T) {
	w := newWorld(t)
	api := w.serve("https://api.test", nil)
	upstream := w.plainProxy(api.address)
	w.env = append(w.env, "HTTPS_PROXY=http://dev:made-up@"+upstream.address, "http_proxy="+upstream.url)
	w.open("[network]\nallow_private = ['%s']", api.host)
	model := strings.Replace(api.host, "api", "model", 1)
	r := w.start(Session{Models: []string{model}})
	r.expect(200, "pong", "GET", api.url, "")
	r.expect(200, "answered upstream", "GET", "http://"+api.host, "")
	w.approve(r.do("POST", api.url, "x").id(), ledger.Released)
	if _, reader := r.dial("CONNECT %[1]s HTTP/1.1\r\nHost: %[1]s\r\n\r\n", model); r.statusFrom(reader) != 200 {
		t.Error("the model was not reached")
	}
	r.expect(403, "allow_private", "GET", strings.Replace(api.url, "api", "inner", 1), "")
	r.expect(403, "allow_private", "GET", upstream.url, "")
	if seen := upstream.seen(); len(seen) != 4 || seen[3].target != model || seen[3].header.Get("Proxy-Authorization") == "" {
		t.Errorf("the upstream proxy saw %q", seen)
	}
}

func TestAServersCertificateIsChecked(t *testing.T) {
	w := newWorld(t)
	api := w.serve("https://api.test", nil)
	w.allowing("", api)
	w.start(Session{}).expect(502, "certificate", "GET", strings.Replace(api.url, "api.test", "other.test", 1), "")
}
