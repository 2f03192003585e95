package main

import (
	"bufio"
	"html"
	"io"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"example.com/git-escrow/testrepos"
)

// pages is a browser, with no scripts, that is signed in to "git escrow review".
type pages struct {
	*taskWorld
	web        *http.Client
	base, html string
}

func (w *taskWorld) openPages() *pages {
	w.Helper()
	cmd := w.command("git-escrow", "review", "--no-browser")
	out, err := cmd.StdoutPipe()
	must(w, err)
	must(w, cmd.Start())
	w.Cleanup(func() { _, _ = cmd.Process.Kill(), cmd.Wait() })
	link, err := bufio.NewReader(out).ReadString('\n')
	must(w, err)
	jar, _ := cookiejar.New(nil)
	p := &pages{taskWorld: w, web: &http.Client{Jar: jar, Transport: &http.Transport{DisableKeepAlives: true}}}
	address, _, _ := strings.Cut(link, "#")
	p.read(p.web.PostForm(address, url.Values{"link": {strings.TrimSpace(link)}}))
	return p
}

// read returns what a person reads of a page.
func (p *pages) read(reply *http.Response, err error) string {
	p.Helper()
	must(p, err)
	defer reply.Body.Close()
	body, err := io.ReadAll(reply.Body)
	must(p, err)
	if p.html = string(body); p.base == "" {
		p.base = reply.Request.URL.String()
	}
	return strings.Join(strings.Fields(html.UnescapeString(regexp.MustCompile(`<[^>]*>`).ReplaceAllString(p.html, ""))), " ")
}

func (p *pages) open(id string) string { return p.read(p.web.Get(p.base + id)) }

// press sends a form of the open page, with the named boxes ticked.
func (p *pages) press(button string, ticked ...string) string {
	p.Helper()
	form := url.Values{}
	for _, field := range regexp.MustCompile(`type="hidden" name="([^"]+)" value="([^"]*)"`).FindAllStringSubmatch(p.html, -1) {
		form.Set(field[1], html.UnescapeString(field[2]))
	}
	for _, box := range ticked {
		p.wantAll(p.html, `type="checkbox" name="`+box+`"`)
		form.Set(box, "on")
	}
	return p.read(p.web.PostForm(p.base+button, form))
}

func TestThePagesDecideOnFileChanges(t *testing.T) {
	t.Parallel()
	w := newTaskWorld(t)
	const edit = "echo '      - run: npm dist-tag ls' >>" + testrepos.ReleaseWorkflow + "; echo kept >notes.txt"
	wantCheckout := func(changes int) {
		t.Helper()
		if status := w.work.Git("status", "--porcelain"); len(strings.Fields(status)) != 2*changes {
			t.Fatalf("want %d changes in the checkout, got:\n%s", changes, status)
		}
	}
	p := w.openPages()

	w.task(exitHeld, edit)
	w.wantAll(p.open(w.theOnly("files", "held").ID), "privileged-job", "npm dist-tag ls", "notes.txt")
	w.wantAll(p.press("discard"), "It was discarded")
	wantCheckout(0)

	// What the person writes while the page is open is not overwritten.
	w.task(exitHeld, edit)
	held, notes := w.theOnly("files", "held"), filepath.Join(w.work.Dir, "notes.txt")
	p.open(held.ID)
	must(t, os.WriteFile(notes, []byte("mine\n"), 0o644))
	w.wantAll(p.press("approve"), "edit-conflict")
	wantCheckout(1)

	must(t, os.Remove(notes))
	p.open(held.ID)
	w.wantAll(p.press("approve"), "It has landed")
	wantCheckout(2)
	w.exits(0, "git-escrow", "undo", held.Task)
	wantCheckout(0)
}

func TestADestinationIsAllowedFromAfar(t *testing.T) {
	t.Parallel()
	byServer := func(flags ...string) func(*taskWorld, string) {
		return func(w *taskWorld, id string) {
			address := testrepos.FreeAddress(w)
			testrepos.StartService(w, w.command("git-escrow", "serve", "--listen", address), testrepos.Listening(address))
			w.exits(0, append([]string{"git-escrow", "approve", "--yes", "--server", "http://" + address, id}, flags...)...)
		}
	}
	byPage := func(ticked ...string) func(*taskWorld, string) {
		return func(w *taskWorld, id string) {
			p := w.openPages()
			w.wantAll(p.open(id), "after-secret", "app.log", "For the rest of the task, do not hold what goes to")
			w.wantAll(p.press("approve", ticked...), "It has landed")
		}
	}
	for name, way := range map[string]struct {
		approve func(*taskWorld, string)
		allows  bool
	}{
		"page":              {byPage("allow-destination"), true},
		"page, not ticked":  {byPage(), false},
		"server":            {byServer("--allow-destination"), true},
		"server, not asked": {byServer(), false},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newTaskWorld(t)
			w.work.Write(testrepos.Files{"app.log": "TOKEN=" + testrepos.MadeUpToken() + "\n"})
			w.task(1, "cat app.log >/dev/null; echo note >note.txt; git push origin HEAD:one")
			held := w.theOnly("push", "held")
			way.approve(w, held.ID)
			w.task(1, "git push origin HEAD:two; false", "--resume", held.Task)
			if w.origin.Tip("refs/heads/one") == "" || (w.origin.Tip("refs/heads/two") != "") != way.allows {
				t.Errorf("the remote has:\n%s", w.origin.Git("branch"))
			}
		})
	}
}
