package outbox

import (
	"crypto/rand"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"example.com/git-escrow/internal/outbox/model"
	"example.com/git-escrow/internal/outbox/standin"
)

// expiredLogin returns a login that is due for a refresh, and the body with which a task asks for one.
func (w *world) expiredLogin(server *standIn, token string) (Session, *standin.Login, string) {
	login := &standin.Login{
		File: filepath.Join(w.TempDir(), "login.json"), Endpoint: w.place(server.url + "/token"),
		Tokens: standin.Tokens{Access: "access", Refresh: "refresh", Expires: "expires"},
	}
	login.Lock = login.File + ".lock"
	w.write(login.File, fmt.Sprintf("\uFEFF{\"access\": \"old\", \"refresh\": %q,\r\n\"expires\": 1000, \"plan\": \"kept\"}", token))
	return Session{Agent: model.Access{Logins: []*standin.Login{login}}}, login,
		fmt.Sprintf(`{"grant_type": "refresh_token", "scope": "wider", "refresh_token": %q}`, login.Source("refresh").StandIn(token))
}

func TestTasksThatRefreshAtOnceSpendTheTokenOnce(t *testing.T) {
	t.Parallel()
	w, first, access, next := newWorld(t), rand.Text(), rand.Text(), rand.Text()
	server := w.serve("https://login.test", func(rw http.ResponseWriter, _ *http.Request) {
		fmt.Fprintf(rw, `{"access_token": %q, "refresh_token": %q, "expires_in": 3600}`, access, next)
	})
	w.allowing("")
	session, login, body := w.expiredLogin(server, first)
	var tasks sync.WaitGroup
	for _, r := range []*run{w.start(session), w.start(session), w.start(session)} {
		tasks.Go(func() {
			got := r.do("POST", server.url+"/token", body, "Content-Type: application/json")
			if !login.Source("access").StandsIn(got.body) || strings.Contains(got.body, access) || strings.Contains(got.body, next) {
				t.Errorf("a task got %d %s", got.status, got.body)
			}
		})
	}
	tasks.Wait()
	if got := server.seen(); len(got) != 1 || !strings.Contains(got[0].body, first) || strings.Contains(got[0].body, "wider") {
		t.Errorf("the server got %v", got)
	}
	saved, err := standin.ReadFields(login.File)
	w.must(err)
	info, err := os.Stat(login.File)
	if w.must(err); saved.Text("access") != access || saved.Text("refresh") != next || saved.Text("plan") != "kept" || info.Mode() != 0o600 {
		t.Errorf("the user's file has %v, and the mode %v", saved, info.Mode())
	}
}

func TestAFailedRefreshLeavesTheLoginAsItWas(t *testing.T) {
	t.Parallel()
	w, token := newWorld(t), rand.Text()
	server := w.serve("https://login.test", func(rw http.ResponseWriter, _ *http.Request) {
		http.Error(rw, `{"error": "invalid_grant", "token": "`+token+`"}`, http.StatusBadRequest)
	})
	w.allowing("")
	session, login, body := w.expiredLogin(server, token)
	r := w.start(session)
	r.expect(http.StatusForbidden, "cannot sign in", "POST", server.url+"/token", `{"refresh_token": "theirs"}`, "Content-Type: application/json")
	got := r.expect(http.StatusBadRequest, "invalid_grant", "POST", server.url+"/token", body, "Content-Type: application/json")
	saved, err := standin.ReadFields(login.File)
	if w.must(err); strings.Contains(got.body, token) || saved.Text("refresh") != token || len(server.seen()) != 1 {
		t.Errorf("the task got %s, the server %v, and the file has %v", got.body, server.seen(), saved)
	}
}

func TestALoginThatTheAgentOutsideSavesMeanwhileIsKeptAndUsed(t *testing.T) {
	t.Parallel()
	for _, status := range []int{http.StatusOK, http.StatusBadRequest} {
		w, theirs := newWorld(t), `{"access": "theirs", "refresh": "newer", "expires": 99999999999999}`
		file := make(chan string, 1)
		server := w.serve("https://login.test", func(rw http.ResponseWriter, _ *http.Request) {
			w.write(<-file, theirs)
			rw.WriteHeader(status)
			fmt.Fprint(rw, `{"access_token": "ours", "refresh_token": "ours"}`)
		})
		w.allowing("")
		session, login, body := w.expiredLogin(server, rand.Text())
		file <- login.File
		w.start(session).expect(http.StatusOK, login.Source("access").StandIn("theirs"), "POST", server.url+"/token", body, "Content-Type: application/json")
		if saved, _ := os.ReadFile(login.File); string(saved) != theirs {
			t.Errorf("after %d the file has %s", status, saved)
		}
	}
}
