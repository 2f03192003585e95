package review

import (
	"bytes"
	"io"
	"mime/multipart"
	"net/http"
	"net/http/httptest"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"example.com/git-escrow/attest"
	"example.com/git-escrow/internal/boundary"
	"example.com/git-escrow/internal/ledger"
	"example.com/git-escrow/testrepos"
)

// with returns the form with more fields, given as names and values.
func with(form url.Values, fields ...string) url.Values {
	for i := 0; i < len(fields); i += 2 {
		form.Add(fields[i], fields[i+1])
	}
	return form
}

// receiver starts a server that the agent may reach, and returns its URL and the paths that have arrived.
func (w *world) receiver(answer http.HandlerFunc) (string, chan string) {
	arrived := make(chan string, 10)
	server := httptest.NewServer(http.HandlerFunc(func(out http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		arrived <- r.URL.Path
		answer(out, r)
	}))
	w.Cleanup(server.Close)
	w.configure("[network]\nallow_private = [%q]\n", server.Listener.Addr())
	return server.URL, arrived
}

// holdRequest has the agent make a request, and returns its record.
func (w *world) holdRequest(web *http.Client, address, kind, body string) *ledger.Record {
	response, err := web.Post(address, kind, strings.NewReader(body))
	w.must(err)
	response.Body.Close()
	held, err := w.b.Ledger().Records(w.Context(), ledger.Filter{Newest: true, Limit: 1})
	w.must(err)
	return held[0]
}

func TestATasksRequestsGoOutInTheOrderTheyWereMade(t *testing.T) {
	w := newWorld(t, true)
	address, arrived := w.receiver(func(http.ResponseWriter, *http.Request) {})
	older, web, c := w.hold("older", testrepos.Risky()), w.agentsWeb(), w.signIn()
	var made []*ledger.Record
	for _, path := range []string{"/1", "/2", "/3", "/4", "/5"} {
		made = append(made, w.holdRequest(web, address+path, "text/plain", "x"))
	}
	page := c.post("approve", c.get(made[0].ID).form())
	page = c.post("approve", c.get(page.href("Next in the queue")).form())
	if next := page.href("Next in the queue"); next != made[2].ID {
		t.Errorf("next is %q, want the task's third request", next)
	}

	// A selection goes in that order too, however it is named, and names each digest.
	c.get("").want(http.StatusOK, "task 5d1c0a7e")
	c.get(made[0].Task).want(http.StatusOK, "3 things wait")
	both := c.get("select?id="+made[4].ID+"&id="+made[2].ID).want(http.StatusOK, "Approve all 2", made[4].Digest()[:16], made[2].Digest()[:16], "!/4")
	story := c.post("approve", with(both.form(), "reason", "these are  fine")).want(http.StatusOK, "1 thing waits", "approved it: these are fine")
	if story.href("Next in the queue") != older.ID {
		t.Errorf("after the task comes %q", story.href("Next in the queue"))
	}
	close(arrived)
	var order []string
	for path := range arrived {
		order = append(order, path)
	}
	if !slices.Equal(order, []string{"/1", "/2", "/3", "/5"}) {
		t.Errorf("they arrived as %q", order)
	}
	c.get("select?id="+made[3].ID+"&id="+older.ID).want(http.StatusBadRequest, "several tasks")
	c.get("select").want(http.StatusBadRequest, "Nothing is selected")
}

func TestAnApprovalCountsOnceAndOnlyWhileItIsGood(t *testing.T) {
	const people = "[approval]\npass_ttl = %q\n[approval.quorum]\n\"*\" = 2\n[[approval.approvers]]\nname = %q\nkey = %q\n[[approval.approvers]]\nname = \"reviewer\"\nkey = %q\n"
	w := newWorld(t, true)
	mine, theirs := w.b.Approvers().Keys.Current.Public().PEM(), attest.NewKey().Public().PEM()
	w.configure(people, "1h", "admin", mine, theirs)
	first, second, c := w.hold("first", testrepos.Risky()), w.hold("second", widened()), w.signIn()
	if next := c.post("approve", c.get(first.ID).form()).href("Next in the queue"); next != second.ID {
		t.Errorf("next is %q", next)
	}
	c.post("approve", c.get(second.ID).form()).want(http.StatusOK, "Approved so far by admin", "!Next in the queue")

	w.configure(people, "50ms", "successor", mine, theirs)
	c.get(first.ID).want(http.StatusOK, "no longer counts", "!admin")
	c.get("").want(http.StatusOK, "!has admin")

	c.post("approve", c.get(first.ID).form())
	time.Sleep(60 * time.Millisecond)
	c.get(first.ID).want(http.StatusOK, "has expired", "!Approved so far", "!has successor")
}

func TestRequestsAndRepliesAreShownReadably(t *testing.T) {
	w := newWorld(t, true)
	address, _ := w.receiver(func(out http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/lost" {
			panic(http.ErrAbortHandler)
		}
		_, _ = io.WriteString(out, `{"id":7,"tags":["a"]}`)
	})
	var body bytes.Buffer
	form := multipart.NewWriter(&body)
	w.must(form.WriteField("count", "7"))
	file, err := form.CreateFormFile("file", "logo.png")
	w.must(err)
	_, _ = file.Write([]byte("\x89PNG\x00\xff"))
	w.must(form.WriteField("force", "yes"))
	w.must(form.Close())
	web, c := w.agentsWeb(), w.signIn()
	page := c.get(w.holdRequest(web, address, form.FormDataContentType(), body.String()+"afterword").ID).want(http.StatusOK, "logo.png", "that is not text", "afterword")
	for _, value := range []string{"<code>7</code>", "<code>yes</code>"} {
		if !strings.Contains(regexp.MustCompile(`</?span[^>]*>`).ReplaceAllString(page.body, ""), value) {
			t.Errorf("no line %s in:\n%s", value, page.text())
		}
	}
	landed := c.post("approve", page.form())
	if !strings.Contains(landed.body, "<strong>The reply</strong>") || !strings.Contains(regexp.MustCompile(`</?span[^>]*>`).ReplaceAllString(landed.body, ""), "<code>  &#34;id&#34;: 7,</code>") {
		t.Errorf("the reply has no heading, or is not indented:\n%s", landed.body)
	}

	// Two people had its page open.
	lost := w.holdRequest(web, address+"/lost", "text/plain", "x")
	unknown := c.post("approve", c.get(lost.ID).form()).want(http.StatusOK, "may have arrived")
	c.post("discard", with(unknown.form(), "reason", "too risky")).want(http.StatusOK, "It was discarded", "may have arrived", "too risky")
	c.post("discard", with(unknown.form(), "reason", "wrong host")).want(http.StatusOK, "may have arrived", "too risky", "wrong host")
	c.get("history").want(http.StatusOK, "too risky", "wrong host")
}

func TestRenamesAndMessagesAreShown(t *testing.T) {
	w := newWorld(t, true)
	c := w.signIn()
	w.branch("moved")
	w.work.Git("mv", "tools/release.sh", "tools/ship.sh")
	w.work.Commit("Rename the script\n\nThe old name\nmisled people.", testrepos.Risky())
	c.get(w.push("HEAD").ID).want(http.StatusOK, "tools/release.sh → tools/ship.sh renamed", "The old name", "misled people.", "2 files")
	w.work.Git("tag", "-a", "-m", "Second release\n\nIt mends the build.", "v2", "main")
	c.get(w.push("v2").ID).want(http.StatusOK, "The tag's message", "Second release", "It mends the build.")

	// What becomes a workflow only by its new name is shown whole.
	w.work.Git("checkout", "--quiet", "main")
	w.work.Commit("Keep a draft", testrepos.Files{"draft.txt": widened()[testrepos.ReleaseWorkflow]})
	w.origin.Git("fetch", "--quiet", w.work.Dir, "main:main")
	w.branch("armed")
	w.work.Git("mv", "draft.txt", ".github/workflows/draft.yml")
	w.work.Commit("Move the draft", nil)
	c.get(w.push("HEAD").ID).want(http.StatusOK, "draft.txt → .github/workflows/draft.yml renamed", "DEPLOY_KEY: ${{ secrets.DEPLOY_KEY }}")
}

func TestPartsAreLeftOutOfAPush(t *testing.T) {
	w := newWorld(t, true)
	c := w.signIn()
	mixed := testrepos.Risky()
	mixed["b c.txt"] = "b\n"
	r := w.hold("files", testrepos.Files{"a.txt": "a\n"}, mixed, testrepos.Files{"d.txt": "d\n"})
	page, file := c.get(r.ID).want(http.StatusOK, "Leave out"), "file-"+r.ID
	c.post("approve", with(page.form(), file, "a.txt")).want(http.StatusConflict, "Nothing was approved")
	c.post("leave-out", page.form()).want(http.StatusConflict, "Nothing was left out")
	c.post("leave-out", with(page.form(), file, "other.txt")).want(http.StatusConflict, "does not change")
	// The rest is judged afresh, and is held for as long as it has the workflow.
	rest := c.post("leave-out", with(page.form(), file, "b+c.txt")).want(http.StatusOK, "Why it is held", "3 files", "!b c.txt")
	w.wantState(r, ledger.Stale)
	c.post("leave-out", with(rest.form(), "file-"+rest.form().Get("id"), url.QueryEscape(testrepos.ReleaseWorkflow))).want(http.StatusOK, "It has landed")
	if got := w.origin.Git("log", "--format=%s", "--name-only", "main..files"); strings.Join(strings.Fields(got), " ") != "Step 3 d.txt Step 1 a.txt" {
		t.Errorf("the remote has:\n%s", got)
	}
	if w.origin.Git("rev-parse", "files~1") != w.work.Git("rev-parse", "files~2") {
		t.Error("a commit before the first that changes has a new id")
	}

	r = w.hold("commits", testrepos.Files{"e.txt": "e\n"}, widened(), testrepos.Files{"e.txt": "f\n"})
	page, commit := c.get(r.ID), "commit-"+r.ID
	id := func(name string) string { return strings.TrimSpace(w.work.Git("rev-parse", name)) }
	c.post("leave-out", with(page.form(), commit, id("HEAD~2"))).want(http.StatusConflict, "builds on what is left out")
	c.post("leave-out", with(page.form(), commit, id("HEAD~2"), commit, id("HEAD~1"), commit, id("HEAD"))).want(http.StatusConflict, "Nothing would be left")
	w.wantState(r, ledger.Held)
	c.post("leave-out", with(page.form(), commit, id("HEAD~1"))).want(http.StatusOK, "It has landed")
	if got := w.origin.Git("diff", "--name-only", "main", "commits"); strings.TrimSpace(got) != "e.txt" {
		t.Errorf("the remote's branch changes:\n%s", got)
	}
}

func TestTheQueueFiltersAndMarksWhatIsStale(t *testing.T) {
	w := newWorld(t, true)
	address, _ := w.receiver(func(http.ResponseWriter, *http.Request) {})
	moved := w.hold("moved", testrepos.Risky())
	request := w.holdRequest(w.agentsWeb(), address+"/deploy", "text/plain", "x")
	c := w.signIn()
	for query, phrases := range map[string][]string{
		"":                {"Push moved", "/deploy", "!on the real remote"},
		"kind=push":       {"Push moved", "!/deploy"},
		"rule=HTTP-write": {"!Push moved", "/deploy"},
		"repo=origin.git": {"Push moved", "!/deploy"},
		"agent=nobody":    {"Nothing here"},
		"tab=denied":      {"Nothing here"},
	} {
		c.get("?"+query).want(http.StatusOK, phrases...)
	}

	// A word may be the task's alone, and may have signs that are stored escaped.
	w.must(w.b.Store().UpdateTask(t.Context(), request.Task, func(t *ledger.Task) error { t.Checkout = "/src/R&D/Kiln"; return nil }))
	for _, query := range []string{"repo=kiln&rule=http-write", "repo=r%26d"} {
		c.get("?"+query).want(http.StatusOK, "!Push moved", "/deploy")
	}

	other := w.hold("other", widened())
	w.origin.Git("branch", "other", "main")
	for deadline := time.Now().Add(2 * time.Minute); !strings.Contains(c.get("").text(), "stale Push other"); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("it is not marked:\n%s", c.get("").text())
		}
	}
	c.get(other.ID).want(http.StatusOK, "it would not land", "is now at")
	w.wantState(other, ledger.Held)
	w.wantState(moved, ledger.Held)
}

func TestSignInReturnsToThePageThatWasAskedFor(t *testing.T) {
	w := newWorld(t, true)
	r := w.hold("topic", testrepos.Risky())
	for asked, phrase := range map[string]string{r.ID + "?all=": "Why it is held", "?kind=files&tab=all": "Nothing here", "history": "Every decision"} {
		c := w.stranger()
		c.get(asked).want(http.StatusUnauthorized)
		if page := c.post("link", url.Values{"link": {w.link()}}).want(http.StatusOK, phrase); !strings.HasSuffix(page.url, "/"+asked) {
			t.Errorf("asked for %q, and got %s", asked, page.url)
		}
	}
	for _, elsewhere := range []string{"//example.com", "../x", "https://example.com", `\example.com`, "a?b#c"} {
		if got := pageOf(elsewhere); got != "" {
			t.Errorf("sign-in would go on to %q", got)
		}
	}
}

func TestNothingIsLeftOutOfADeniedPush(t *testing.T) {
	w := newWorld(t, true)
	w.branch("leaky", testrepos.Files{"note.txt": "a note\n", "token.txt": "token = " + testrepos.MadeUpToken() + "\n"})
	r := w.wantState(w.push("HEAD"), ledger.Denied)
	_, err := w.b.LeaveOut(t.Context(), r, boundary.Parts{Paths: []string{"token.txt"}}, "admin")
	if err == nil || w.origin.Tip("refs/heads/leaky") != "" {
		t.Errorf("the rest of a denied push was proposed: %v", err)
	}
}

func TestASelectionStopsAtAnActionThatGoesWrong(t *testing.T) {
	w := newWorld(t, true)
	address, arrived := w.receiver(func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) })
	web, c := w.agentsWeb(), w.signIn()
	first, second := w.holdRequest(web, address+"/1", "text/plain", "x"), w.holdRequest(web, address+"/2", "text/plain", "x")
	c.post("approve", c.get("select?id="+first.ID+"&id="+second.ID).form()).want(http.StatusConflict, "those after it were not approved")
	if len(arrived) != 1 {
		t.Errorf("%d requests have arrived, want the first alone", len(arrived))
	}
}

func TestAnAbridgedHoldStillShowsWhatTheNetDiffHides(t *testing.T) {
	w := newWorld(t, true)
	r := w.hold("large", manyFiles(250), testrepos.Files{"scratch.txt": "left in history\n"}, testrepos.Files{"scratch.txt": testrepos.Deleted})
	if r.Abridged == "" {
		t.Fatal("the input is not abridged")
	}
	c := w.signIn()
	c.get(r.ID).want(http.StatusOK, "250 files", "What CI can do", "npm dist-tag")
	c.get(c.get("files?id="+r.ID).href("scratch.txt")).want(http.StatusOK, "left in history")
}
