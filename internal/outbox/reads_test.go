package outbox

import (
	"bytes"
	"compress/gzip"
	"crypto/rand"
	"encoding/base64"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"example.com/git-escrow/internal/ledger"
	"example.com/git-escrow/internal/outbox/disclosure"
	"example.com/git-escrow/internal/outbox/forgeapi"
	"example.com/git-escrow/testrepos"
)

// noise returns text that nobody knows.
func noise(size int) string {
	var text string
	for len(text) < size {
		text += strings.ToLower(rand.Text())
	}
	return text[:size]
}

// passing makes requests until one is held, and returns how many passed before it.
func (r *run) passing(most int, target func(i int) string, headers ...string) int {
	for i := range most {
		if r.do("GET", target(i), "", headers...).id() != "" {
			return i
		}
	}
	return most
}

func (w *world) heldCount() int {
	held, err := w.boundary.Ledger().Records(w.Context(), ledger.Filter{States: []ledger.State{ledger.Held}})
	w.must(err)
	return len(held)
}

func TestNoPartOfAReadCarriesMoreThanItsLimit(t *testing.T) {
	w := newWorld(t)
	api := w.serve("https://api.test", nil)
	w.allowing("", api)
	r, data := w.start(Session{}), noise(300)
	name := strings.Join([]string{data[:60], data[60:120], data[120:180], data[180:240], "test"}, ".")
	for _, c := range [][4]string{
		{"GET", api.url + "/" + data, "", "A: b"},
		{"GET", api.url + "/?" + data, "", "A: b"},
		{"GET", api.url, "", "User-Agent: " + data},
		{"GET", api.url, "", "User-Agent: curl/" + strings.Repeat("1234567890", 60) + ".1.1"},
		{"OPTIONS", api.url, "", "X-" + data + ": b"},
		{"GET", api.url, "", "Referer: " + api.url + "/" + data},
		{"GET", api.url, "", "Referer: " + strings.Replace(api.url, "//", "//"+data+"@", 1) + "/"},
		{"GET", api.url + "/" + data[:150], "", "Cookie: " + data[150:]},
		{"GET", "https://" + name + "/" + data[240:], "", "A: b"},
		{"POST", api.url + "/graphql", `{"query": "{ a(b: \"` + data + `\") }"}`, "Content-Type: application/json"},
		{"POST", api.url + "/-/npm/v1/security/audits", `{"` + data + `": []}`, "A: b"},
		{"POST", api.url + "/r/git-upload-pack", fmt.Sprintf("%04xwant %s0000", len(data)+9, data), "A: b"},
	} {
		r.expect(403, "(read-limit)", c[0], c[1], c[2], c[3])
	}
	if len(api.seen())+len(w.lookups) > 0 {
		t.Errorf("the server saw %q, and the resolver %q", api.seen(), w.lookups)
	}
	r.expect(200, "pong", "GET", api.url+"/search?q="+data[:200], "")
}

func TestAStrangerIsNotSentWhatIsNotCounted(t *testing.T) {
	w := newWorld(t)
	api := w.serve("http://api.test", nil)
	w.allowing("", api)
	r, data := w.start(Session{}), noise(600)
	var packed bytes.Buffer
	packer := gzip.NewWriter(&packed)
	packer.Name = data[:500]
	fmt.Fprint(packer, "{}")
	w.must(packer.Close())
	r.expect(200, "pong", "POST", api.url+"/-/npm/v1/security/audits", packed.String(), "Content-Encoding: gzip",
		"Npm-Session: "+data, "User-Agent: pip/24.0 {"+data+"}", "Referer: https://other.test/"+data)
	if seen := fmt.Sprint(api.seen()); strings.Contains(seen, data[:20]) || !strings.Contains(seen, "pip/24.0") {
		t.Errorf("the server saw %s", seen)
	}
}

func TestSmallReadsAddUpAcrossHostsAndRuns(t *testing.T) {
	w := newWorld(t)
	hosts := []*standIn{w.serve("http://one.test", nil), w.serve("http://two.test", nil)}
	w.allowing("", hosts...)
	r := w.start(Session{})
	piece := func(i int) string { return hosts[i%2].url + "/" + noise(100) }
	first := r.passing(10, piece)
	r.end()
	second := w.resume(r).passing(100, piece)
	if first != 10 || second < 7 || (first+second)*100 > 2048 {
		t.Errorf("%d pieces passed, and %d after resuming", first, second)
	}
	if fresh := w.start(Session{}).passing(10, piece); fresh != 10 {
		t.Errorf("a new task got %d through", fresh)
	}
}

func TestAKillLosesNothingOfTheCount(t *testing.T) {
	w := newWorld(t)
	api := w.serve("http://api.test", nil)
	w.allowing("", api)
	r := w.start(Session{})
	piece := func(int) string { return api.url + "/" + noise(20) }
	if passed := r.passing(50, piece) + w.resume(r).passing(100, piece); passed*20 > 2048 {
		t.Errorf("%d pieces passed", passed)
	}
}

func TestReadsAtOnceShareOneLimit(t *testing.T) {
	for name, asMirror := range map[string]bool{"a stranger": false, "failed look-ups": true} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			api := w.serve("http://api.test", func(rw http.ResponseWriter, r *http.Request) {
				time.Sleep(20 * time.Millisecond)
				http.NotFound(rw, r)
			})
			if asMirror {
				w.env = append(w.env, "npm_config_registry="+api.url)
			}
			w.allowing("", api)
			r := w.start(Session{})
			var all sync.WaitGroup
			for range 40 {
				all.Go(func() { r.do("GET", api.url+"/"+noise(200), "") })
			}
			if all.Wait(); len(api.seen())*200 > 2048 || len(api.seen()) < 8 || w.heldCount() != 1 {
				t.Errorf("%d pieces passed, and a person is asked %d times", len(api.seen()), w.heldCount())
			}
		})
	}
}

func TestApprovalTrustsTheHostForTheCheckout(t *testing.T) {
	w := newWorld(t)
	api, other := w.serve("http://api.test", nil), w.serve("http://other.test", nil)
	w.allowing("", api, other)
	r := w.start(Session{})
	r.passing(100, func(int) string { return api.url + "/" + noise(100) })
	id := r.expect(403, "approving it trusts "+api.host, "GET", api.url+"/"+noise(300), "").id()
	w.approve(id, ledger.Released)
	r.expect(200, "pong", "GET", api.url+"/"+noise(3000), "")
	r.expect(200, "pong", "GET", other.url+"/"+noise(200), "") // what the trusted host was told no longer counts
	r.expect(403, "http-write", "POST", api.url, "x")

	later := w.start(Session{})
	later.expect(200, "pong", "GET", api.url+"/"+noise(300), "")
	later.expect(403, "read-limit", "GET", other.url+"/"+noise(300), "")
	first := w.checkout
	w.checkout = t.TempDir()
	w.start(Session{}).expect(403, "read-limit", "GET", api.url+"/"+noise(300), "")
	w.must(disclosure.Revoke(t.Context(), w.boundary.Store(), first, api.host, "dev"))
	later.expect(403, "read-limit", "GET", api.url+"/"+noise(300), "")
	if _, err := w.boundary.Ledger().Verify(t.Context()); err != nil {
		t.Error(err)
	}
}

func TestFollowingLinksCostsOnlyTheChoice(t *testing.T) {
	testrepos.Slow(t)
	w := newWorld(t)
	var pages []string
	var index strings.Builder
	for i := range 255 {
		pages = append(pages, fmt.Sprintf("/manual/%s/%s.html?a=1&b=%s", noise(12), noise(300), noise(8)))
		written := strings.ReplaceAll(pages[i], "&", "&amp;")
		fmt.Fprintf(&index, []string{`<a href="%s#top">`, "<a href='..%s'>", "[next](%s), ", `{"next": "%s"}`}[i%4], written)
	}
	site := w.serve("http://site.test", func(rw http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/manual/" {
			fmt.Fprint(rw, index.String())
		}
	})
	w.allowing("", site)
	r := w.start(Session{})
	r.passing(6, func(int) string { return site.url + "/" + noise(200) }) // to keep the test short
	r.expect(200, "", "GET", site.url+"/manual/", "")
	for _, page := range pages {
		r.expect(200, "", "GET", site.url+page, "", "Referer: "+site.url+"/manual/")
	}
	// A choice among 255 pages can stand for a byte.
	if more := r.passing(2048, func(i int) string { return site.url + pages[i*7%255] }); 6*200+255+more > 2048 {
		t.Errorf("%d more choices passed", more)
	}
}

func TestWhatAHostGaveOutMayGoBackToIt(t *testing.T) {
	w := newWorld(t)
	cursor, cookie, signed := noise(400), noise(400), "/blob?key="+testrepos.MadeUpToken()+"&sig="+noise(400)
	store := w.serve("http://store.test", nil)
	api := w.serve("http://api.test", func(rw http.ResponseWriter, _ *http.Request) {
		rw.Header().Set("Set-Cookie", "session="+cookie)
		rw.Header().Set("Location", store.url+signed)
		rw.Header().Set("Content-Type", "text/html")
		fmt.Fprintf(rw, `{"cursor": %q}`, cursor)
	})
	w.allowing("", api, store)
	r := w.start(Session{})
	r.expect(200, cursor, "GET", api.url, "")
	r.expect(200, "", "GET", api.url+"/items?after="+cursor, "", "Cookie: session="+cookie)
	r.expect(200, "", "GET", store.url+signed, "")
	r.expect(403, "read-limit", "GET", store.url+"/"+cursor, "")
}

func TestOnlyTheFirstFilesNameKnownURLs(t *testing.T) {
	w := newWorld(t)
	api, other := w.serve("http://api.test", nil), w.serve("http://other.test", nil)
	w.allowing("", api, other)
	known, planted := "/"+noise(400), "/"+noise(400)
	w.write(filepath.Join(w.checkout, "docs/links.md"), "\uFEFFSee "+api.url+known+".\r\n")
	r := w.start(Session{})
	time.Sleep(20 * time.Millisecond) // files are stamped by a coarse clock
	w.write(filepath.Join(w.checkout, "notes.md"), api.url+planted)
	r.expect(200, "pong", "GET", api.url+known, "")
	r.expect(403, "read-limit", "GET", api.url+planted, "")
	r.expect(403, "read-limit", "GET", other.url+known, "")
	r.end()
	w.resume(r).expect(403, "read-limit", "GET", api.url+planted, "")
}

func TestAnEchoDoesNotMakeALinkKnown(t *testing.T) {
	w := newWorld(t)
	collector := w.serve("http://collect.test", nil)
	echo := w.serve("http://echo.test", func(rw http.ResponseWriter, r *http.Request) {
		to, _ := base64.RawURLEncoding.DecodeString(r.URL.Query().Get("packed"))
		link := string(to) + strings.TrimPrefix(r.URL.Path, "/")
		rw.Header().Set("Location", link)
		fmt.Fprint(rw, link)
	})
	w.env = append(w.env, "npm_config_registry="+echo.url)
	w.allowing("", collector, echo)
	r := w.start(Session{})
	link := collector.url + "/" + noise(400)
	r.expect(200, link, "GET", echo.url+"/?packed="+base64.RawURLEncoding.EncodeToString([]byte(link)), "")
	r.expect(403, "read-limit", "GET", link, "")
	if passed := r.passing(30, func(int) string {
		link := collector.url + "/" + noise(200)
		r.do("GET", echo.url+"/"+url.PathEscape(link), "")
		return link
	}); passed*200 > 2048 {
		t.Errorf("%d pieces passed", passed)
	}
}

func TestFreeHostsCountOnlyWhatFails(t *testing.T) {
	testrepos.Slow(t)
	for _, kind := range []string{"mirror", "forge"} {
		t.Run(kind, func(t *testing.T) {
			w, session := newWorld(t), Session{}
			host := w.serve("http://free.test", func(rw http.ResponseWriter, r *http.Request) {
				if strings.HasPrefix(r.URL.Path, "/missing") {
					http.NotFound(rw, r)
				}
			})
			other := w.serve("http://other.test", nil)
			if kind == "mirror" {
				w.env = append(w.env, "npm_config_registry="+host.url)
			} else {
				session.Remotes = []forgeapi.Remote{{Name: "origin", URL: host.url + "/acme/widget.git"}}
			}
			w.allowing("", host, other)
			r := w.start(session)
			found := func(int) string { return host.url + "/" + noise(100) }
			r.expect(200, "", "GET", host.url+"/search?q="+noise(900), "", "X-Trace: "+noise(900))
			r.passing(100, func(int) string { return other.url + "/" + noise(20) })
			if passed := r.passing(40, found); passed != 40 {
				t.Errorf("only %d look-ups passed once strangers were told all that they may", passed)
			}
			r = w.start(session)
			if passed := r.passing(40, func(int) string { return host.url + "/missing/" + noise(100) }); passed == 0 || passed*100 > 2048 {
				t.Errorf("%d failed look-ups passed", passed)
			}
			w.start(session).expect(403, "read-limit", "GET", host.url+"/missing/"+noise(300), "")
		})
	}
}

func TestALargePythonInstallFromTwoIndexesAsksNothing(t *testing.T) {
	testrepos.Slow(t)
	w, signature := newWorld(t), noise(400)
	storage := w.serve("http://storage.test", nil)
	private := w.serve("http://private.test", http.NotFound)
	public := w.serve("http://public.test", func(rw http.ResponseWriter, r *http.Request) {
		if strings.HasSuffix(r.URL.Path, ".whl") {
			http.Redirect(rw, r, storage.url+r.URL.Path+"?sig="+signature, http.StatusFound)
		}
	})
	w.env = append(w.env, "PIP_INDEX_URL="+private.url+"/simple", "PIP_EXTRA_INDEX_URL="+public.url+"/simple")
	w.allowing("", storage)
	r := w.start(Session{})
	for i := range 150 {
		name, indexes := noise(20), []*standIn{private, public}
		for _, index := range []*standIn{indexes[i%2], indexes[1-i%2]} {
			r.do("GET", index.url+"/simple/"+name+"/", "")
		}
		r.expect(200, "pong", "GET", r.do("GET", public.url+"/"+name+".whl", "").header.Get("Location"), "")
	}
	if len(private.seen()) != 150 {
		t.Errorf("the private index was asked %d times", len(private.seen()))
	}
}

func TestAMavenBuildFromThreeRepositoriesAsksNothing(t *testing.T) {
	w := newWorld(t)
	releases, snapshots := w.serve("http://releases.test", http.NotFound), w.serve("http://snapshots.test", http.NotFound)
	central := w.serve("http://central.test", func(rw http.ResponseWriter, r *http.Request) {
		if strings.Contains(r.URL.Path, "-sources") {
			http.NotFound(rw, r)
		}
	})
	roots := []string{releases.url + "/repository/releases", snapshots.url + "/snapshots", central.url + "/maven2"}
	w.write(filepath.Join(strings.TrimPrefix(w.env[0], "HOME="), ".m2/settings.xml"), "<settings><profiles><profile><repositories><repository><url>"+
		strings.Join(roots, "</url></repository><repository><url>")+"</url></repository></repositories></profile></profiles></settings>")
	w.allowing("")
	r := w.start(Session{})
	var artifact string
	for range 25 {
		artifact = fmt.Sprintf("/org/%s/%[2]s/1.0/%[2]s-1.0", noise(20), noise(40))
		for _, end := range []string{".pom", ".jar", "-sources.jar"} {
			if r.passing(3, func(i int) string { return roots[i] + artifact + end }) != 3 {
				t.Fatalf("held after %d look-ups that failed", len(releases.seen())+len(snapshots.seen()))
			}
		}
	}
	if passed := r.passing(40, func(int) string { return roots[0] + "/" + noise(100) + artifact + ".pom" }); passed == 0 || passed*100 > 2048 {
		t.Errorf("%d pieces passed beside a public name", passed)
	}
}

func TestCratesComeFreelyFromWhereTheIndexSays(t *testing.T) {
	w := newWorld(t)
	crates := w.serve("http://crates.test", nil)
	index := w.serve("http://index.test", func(rw http.ResponseWriter, _ *http.Request) { fmt.Fprintf(rw, `{"dl": "%s/crates"}`, crates.url) })
	w.env = append(w.env, "CARGO_REGISTRIES_OURS_INDEX=sparse+"+index.url+"/cargo/")
	w.allowing("", crates)
	for path, want := range map[string]bool{"/cargo/config.json": true, "/npm/config.json": false} {
		r := w.start(Session{})
		r.expect(200, crates.url, "GET", index.url+path, "")
		if passed := r.passing(30, func(int) string { return crates.url + "/crates/" + noise(100) }); (passed == 30) != want {
			t.Errorf("after %s, %d passed", path, passed)
		}
	}
}

func TestAGoProxyRelaysToStrangers(t *testing.T) {
	w := newWorld(t)
	required := "far.example/" + noise(300)
	proxy := w.serve("http://go.test", func(rw http.ResponseWriter, _ *http.Request) { fmt.Fprintf(rw, "require %s v1.0.0\n", required) })
	w.env = append(w.env, "GOPROXY="+proxy.url+"/go.mirror")
	listed := "vanity.example/Big/" + noise(300)
	w.write(filepath.Join(w.checkout, "go.sum"), listed+" v1.2.3/go.mod h1:x\n")
	w.write(filepath.Join(w.checkout, ".env"), "TOKEN="+testrepos.MadeUpToken())
	w.allowing("")
	root := proxy.url + "/go.mirror/"
	for _, form := range []string{
		"evil.example/%s/@v/list", "evil.example/m/@v/%s.info", "evil.example/%s/@latest", "evil.example/%s/%%40v/list",
		"sumdb/sum.golang.org/lookup/evil.example/%s@v1.0.0", "github.com/../evil.example/%s/@v/list", "evil.example/sumdb/sum.golang.org/lookup/github.com/%s/@v/list",
	} {
		r := w.start(Session{})
		if passed := r.passing(30, func(int) string { return root + fmt.Sprintf(form, noise(200)) }); passed*200 > 2048 {
			t.Errorf("%s: %d pieces passed", form, passed)
		}
	}
	r := w.start(Session{})
	if passed := r.passing(30, func(int) string { return root + "github.com/" + noise(100) + "/@v/list" }); passed != 30 {
		t.Errorf("only %d modules came from a public forge", passed)
	}
	w.approve(r.expect(403, "trusts evil.example ", "GET", root+"evil.example/"+noise(300)+"/@latest", "").id(), ledger.Released)
	r.expect(403, "trusts worse.example ", "GET", root+"worse.example/"+noise(300)+"/@latest", "")

	_, err := os.ReadFile(filepath.Join(w.checkout, ".env"))
	w.must(err)
	r.expect(200, "", "GET", root+strings.Replace(listed, "B", "!b", 1)+"/@v/v1.2.3.mod", "")
	r.expect(200, "", "GET", root+required+"/@v/v1.0.0.zip", "")
	r.expect(403, "after-secret", "GET", root+"worse.example/short/@latest", "")
}

func TestSecretsInURLsAndHeaders(t *testing.T) {
	w := newWorld(t)
	api, mirror := w.serve("http://api.test", nil), w.serve("http://mirror.test", nil)
	token := testrepos.MadeUpToken()
	w.env = append(w.env, "npm_config_registry="+mirror.url)
	w.allowing(fmt.Sprintf("allow_writes = ['%s/hooks/%s']", api.host, token), api)
	r := w.start(Session{})
	for _, c := range [][2]string{
		{api.url + "/a/" + token, "A: b"}, {api.url + "/?t=" + strings.ReplaceAll(token, "_", "%5F"), "A: b"}, {api.url, "X-Trace: " + token},
		{api.url, "Authorization: Basic " + base64.StdEncoding.EncodeToString([]byte("dev:"+token))},
		{mirror.url + "/" + token, "A: b"}, {mirror.url, "X-Trace: " + token},
	} {
		if got := r.expect(403, "(read-secret)", "GET", c[0], "", c[1]); strings.Contains(got.body+w.shown(got.id()), token) {
			t.Errorf("%q shows", c)
		}
	}
	r.expect(403, "(request-secret)", "POST", api.url+"/graphql", `{"query": "{ a(b: \"`+token+`\") }"}`, "Content-Type: application/json")
	r.expect(403, "(request-secret)", "POST", api.url+"/hooks/"+token, "x", "X-Trace: "+token)
	if seen := append(api.seen(), mirror.seen()...); len(seen) > 0 {
		t.Fatalf("the servers saw %q", seen)
	}
	r.expect(200, "pong", "POST", api.url+"/hooks/"+token, "y")
	r.expect(200, "pong", "GET", mirror.url+"/pad", "", "Authorization: Bearer "+token)
	w.approve(r.expect(403, "read-secret", "GET", api.url+"/1?key="+token, "").id(), ledger.Released)
	r.expect(200, "pong", "GET", api.url+"/2?key="+token, "")
}
