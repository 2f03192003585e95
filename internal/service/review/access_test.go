package review

import (
	"net/http"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"example.com/git-escrow/attest"
	"example.com/git-escrow/internal/ledger"
	"example.com/git-escrow/testrepos"
)

func TestOnlyASessionOpensARoute(t *testing.T) {
	w := newWorld(t, false)
	r := w.hold("topic", testrepos.Risky())
	person, agent := w.signIn(), w.stranger()
	form := person.get(r.ID).form()
	basic := &http.Request{Header: http.Header{}}
	basic.SetBasicAuth("bot", w.token)
	for pattern := range w.server.privateRoutes() {
		method, path, _ := strings.Cut(pattern, " "+Prefix)
		path = strings.NewReplacer("{$}", "", "{id}", r.ID).Replace(path) + "?id=" + r.ID
		for _, header := range [][]string{nil, {"Authorization", "Bearer " + w.token}, {"Authorization", basic.Header.Get("Authorization")}, {"Cookie", sessionCookie + "=" + w.token}} {
			agent.send(method, path, form, header...).want(http.StatusUnauthorized, "Sign in", "!topic")
			agent.send(method, person.base+path, form, header...).want(http.StatusUnauthorized)
		}
	}
	agent.post("link", url.Values{"link": {w.token}}).want(http.StatusForbidden)
	w.wantState(r, ledger.Held)
}

func TestALinkWorksOnceAndIsInNoLog(t *testing.T) {
	w := newWorld(t, true)
	link := w.link()
	w.stranger().get(link).want(http.StatusOK) // a preview does not use it up
	var signedIn atomic.Int32
	var base atomic.Value
	var racers sync.WaitGroup
	for range 6 {
		racers.Go(func() {
			if page := w.stranger().post("link", url.Values{"link": {link}}); page.status == http.StatusOK {
				signedIn.Add(1)
				base.Store(page.url)
			}
		})
	}
	if racers.Wait(); signedIn.Load() != 1 {
		t.Fatalf("one link signed %d browsers in", signedIn.Load())
	}
	_, secret, _ := strings.Cut(link, "#")
	_, key, _ := strings.Cut(base.Load().(string), "~")
	if log := w.stop(); strings.Contains(log, secret) || strings.Contains(log, key[:10]) || !strings.Contains(log, "/review/link") {
		t.Errorf("the log has the link or the session's path, or is empty:\n%s", log)
	}
}

func TestSessionsEnd(t *testing.T) {
	w := newWorld(t, false)
	key := w.b.Approvers().Keys.Current.Public()
	old, err := w.server.store(t.Context(), "link", session{Key: key[:]}, -time.Second)
	w.must(err)
	w.stranger().post("link", url.Values{"link": {old}}).want(http.StatusForbidden, "5 minutes")

	c := w.signIn()
	base, _ := url.Parse(c.base)
	cookie := c.web.Jar.Cookies(base)[0].String()
	w.stranger().get(c.base, "Cookie", sessionCookie+"=planted; "+cookie).want(http.StatusOK)

	node, _ := w.serve(New(w.b, Options{}))
	c.get(node+base.Path).want(http.StatusOK, "Queue")
	laptop, _ := w.serve(New(w.b, Options{Local: true, Signer: w.b.Approvers().Keys.Current}))
	c.get(laptop + base.Path).want(http.StatusUnauthorized)

	c.post("sign-out", c.get("").form()).want(http.StatusUnauthorized)
	w.stranger().get(c.base, "Cookie", cookie).want(http.StatusUnauthorized)

	c = w.signIn()
	w.configure("[review]\nsession_ttl = \"1ns\"\n")
	w.stranger().post("link", url.Values{"link": {w.link()}}).want(http.StatusUnauthorized)
	w.configure("[[approval.approvers]]\nname = \"reviewer\"\nkey = %q\n", attest.NewKey().Public().PEM())
	c.get("").want(http.StatusForbidden, "not an approver")
}

func TestAFormMustComeFromThePage(t *testing.T) {
	w := newWorld(t, true)
	r := w.hold("topic", testrepos.Risky())
	c := w.signIn()
	page := c.get(r.ID)
	for _, route := range []string{"approve", "discard"} {
		for _, csrf := range []string{"", w.signIn().get("").form().Get("csrf")} {
			form := page.form()
			form.Set("csrf", csrf)
			c.post(route, form).want(http.StatusForbidden, "nothing was done")
		}
		c.post(route, page.form(), "Origin", "http://127.0.0.1:1").want(http.StatusForbidden)
		c.post(route, page.form(), "Sec-Fetch-Site", "same-site").want(http.StatusForbidden)
		c.post(route, page.form(), "Host", "rebound.example.com").want(http.StatusMisdirectedRequest, "review.url")
		c.get(route + "?" + page.form().Encode()).want(http.StatusNotFound)
	}
	w.wantState(r, ledger.Held)
	if policy := page.header.Get("Content-Security-Policy"); !strings.Contains(policy, "default-src 'none'") || strings.Contains(policy, "unsafe") {
		t.Errorf("the content policy is %q", policy)
	}
}

func TestBehindATLSProxyTheCookieIsForTheHostAlone(t *testing.T) {
	w := newWorld(t, false)
	w.configure("[review]\nurl = \"https://Escrow.example.com/\"\n")
	c := w.stranger()
	c.web.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	answer := c.post("link", url.Values{"link": {w.link()}}, "Host", "escrow.example.com").want(http.StatusSeeOther)
	cookie, err := http.ParseSetCookie(answer.header.Get("Set-Cookie"))
	if w.must(err); !strings.HasPrefix(cookie.Name, "__Host-") || !cookie.Secure || !cookie.HttpOnly || answer.header.Get("Location") != Prefix {
		t.Errorf("the cookie is %v, for %s", cookie, answer.header.Get("Location"))
	}
	c.get("", "Host", "escrow.example.com:443", "Cookie", cookie.Name+"="+cookie.Value).want(http.StatusOK, "Queue")
	c.get("", "Host", "escrow.example.com:8443").want(http.StatusMisdirectedRequest)
}

func TestALinkApprovesOnlyWithAListedKey(t *testing.T) {
	w := newWorld(t, false)
	r := w.hold("topic", testrepos.Risky())
	reviewer, admin := attest.NewKey(), attest.NewKey()
	w.configure("[[approval.approvers]]\nname = \"reviewer\"\nkey = %q\n[[approval.approvers]]\nname = \"admin\"\nkey = %q\nrefs = [\"refs/tags/*\"]\n",
		reviewer.Public().PEM(), admin.Public().PEM())
	signIn := func(key *attest.Key) *client {
		path, err := w.server.LinkFor(t.Context(), key.Public())
		w.must(err)
		return w.signInWith(path)
	}
	approve := func(c *client) reply {
		form := c.get("").form()
		form.Set("id", r.ID)
		form.Set("shown", shownOf(r))
		return c.post("approve", form)
	}
	signIn(admin).get(r.ID).want(http.StatusForbidden, "outside the repositories and refs", "!dist-tag")
	approve(signIn(admin)).want(http.StatusForbidden)
	approve(signIn(reviewer)).want(http.StatusConflict, "no key of yours", "approve --server")

	for _, signer := range []attest.AnySigner{nil, reviewer} {
		w.wantState(r, ledger.Held)
		w.server = New(w.b, Options{Local: true, Signer: signer})
		w.url, _ = w.serve(w.server)
		if page := approve(w.signIn()); signer == nil {
			page.want(http.StatusConflict, "review --key FILE")
		}
	}
	if got := w.wantState(r, ledger.Released).Approvers; len(got) != 1 || got[0] != "reviewer" {
		t.Errorf("approved by %q", got)
	}
}
