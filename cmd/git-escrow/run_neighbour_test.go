package main

import (
	"crypto/rand"
	"net/http"
	"net/http/cgi"
	"path/filepath"
	"strings"
	"testing"

	"example.com/git-escrow/testrepos"
)

// addLibrary makes a bare repository beside the remote, with a file that says its name.
func (w *taskWorld) addLibrary(name string) string {
	dir := filepath.Join(filepath.Dir(w.origin.Dir), name+".git")
	library := testrepos.NewRepo(w, dir, "--bare")
	library.Git("branch", "main", library.Import(false, testrepos.Files{"name": "this is " + name + "\n"})[0])
	return dir
}

func TestAnotherRepositoryIsFetchedOverSSHOnceApproved(t *testing.T) {
	t.Parallel()
	w, server := newTaskWorld(t), testrepos.StartSSHD(t)
	server.Authorize(t, "dev")
	w.env = append(w.env, "GIT_SSH_COMMAND="+server.SSHCommand("dev"))
	w.work.Git("remote", "set-url", "origin", server.URL(w.origin.Dir))
	// Its URL begins like the remote's own.
	library, other := server.URL(w.addLibrary("origin-kit")), server.URL(w.addLibrary("other"))
	clone := "git clone -q " + library + " /tmp/kit; cat /tmp/kit/name"
	w.wantAll(w.task(128, clone), "other-repository", "origin-kit with your login", "fetch it again")
	w.wantAll(w.exits(exitDone, "git-escrow", "show", w.theOnly("request", "held").ID), "git fetch ssh://")
	w.approveOnly("request")
	said := w.task(exitHeld, clone+"; ! git -C /tmp/kit push "+other+" HEAD:topic; ! git ls-remote "+other, "--atomic")
	w.wantAll(said, "this is origin-kit", "can only fetch", "/other with your login")
	w.approveOnly("request")
	name := strings.Fields(w.exits(exitDone, "git-escrow", "trusted"))[1]
	w.exits(exitDone, "git-escrow", "trusted", "--revoke", name)
	_, waiting := w.startSaying(taskArgs("git ls-remote "+other+" >&2; "+clone+" >&2", "--wait", "1m")...)
	w.await(waiting, func() bool { return len(w.held()) > 0 })
	w.approveOnly("request")
	w.awaitSaid(waiting, "this is origin-kit")
	w.wantAll(waiting(), "refs/heads/main")
}

func TestOnlyAPrivateRepositoryIsAskedForOverHTTPS(t *testing.T) {
	w, token := newNetworkWorld(t, ""), rand.Text()
	backend := &cgi.Handler{Path: testrepos.Need(t, "git"), Args: []string{"http-backend"}, Env: []string{"GIT_HTTP_EXPORT_ALL=1", "GIT_PROJECT_ROOT=" + filepath.Dir(w.origin.Dir)}}
	w.mux.HandleFunc("forge.test/", func(rw http.ResponseWriter, r *http.Request) {
		if !strings.HasPrefix(r.URL.Path, "/public") && r.Header.Get("Authorization") != basicAuth("dev", token) {
			rw.Header().Set("WWW-Authenticate", `Basic realm="test"`)
			rw.WriteHeader(http.StatusUnauthorized)
			return
		}
		backend.ServeHTTP(rw, r)
	})
	w.addLibrary("public")
	w.addLibrary("private")
	w.env = append(w.env, "GIT_SSL_CAINFO="+w.root+"/roots.pem")
	w.work.Git("remote", "set-url", "origin", "https://dev:"+token+"@forge.test/origin.git")
	w.wantAll(w.task(128, "git clone -q https://forge.test/public.git /tmp/a; cat /tmp/a/name; git ls-remote https://forge.test/private.git"), "this is public", "other-repository")
	w.approveOnly("request")
	said := w.task(exitDone, "git clone -q https://forge.test/private.git /tmp/a; git clone -q git@forge.test:private.git /tmp/b; cat /tmp/[ab]/name; git config -l")
	if strings.Count(said, "this is private") != 2 || strings.Contains(said, token) {
		t.Errorf("the task said:\n%s", said)
	}
}
