package main

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"

	"example.com/git-escrow/testrepos"
)

// serveRows answers "rows" on a Unix socket, and counts its requests.
func (w *taskWorld) serveRows(socket string) *atomic.Int32 {
	w.Helper()
	_ = os.MkdirAll(filepath.Dir(socket), 0o700)
	listener, err := net.Listen("unix", socket)
	if err != nil {
		w.Fatal(err)
	}
	asked := new(atomic.Int32)
	server := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { asked.Add(1); fmt.Fprint(w, "rows") })}
	go func() { _ = server.Serve(listener) }()
	w.Cleanup(func() { _ = server.Close() })
	return asked
}

// rowsAtAPort returns a port of the host's that answers "rows".
func (w *taskWorld) rowsAtAPort() string {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "rows") }))
	w.Cleanup(server.Close)
	_, port, _ := net.SplitHostPort(server.Listener.Addr().String())
	return port
}

// follow runs the one command that escrow has advised.
func (w *taskWorld) follow(said string) string {
	w.Helper()
	advised := regexp.MustCompile(`(?m)run outside: (git escrow allow .*)$`).FindAllStringSubmatch(said, -1)
	if len(advised) != 1 {
		w.Fatalf("want one line with a command to run, got:\n%s", said)
	}
	return w.exits(0, "sh", "-c", advised[0][1])
}

func (w *taskWorld) wantNoAdvice(said string) {
	w.Helper()
	if strings.Contains(said, "git escrow allow") {
		w.Errorf("the sandbox was not the cause:\n%s", said)
	}
}

func TestTheAdvisedCommandMendsWhatTheSandboxBroke(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		setUp  func(w *taskWorld) (script string)
		cause  string
		doctor bool
	}{
		"a port": {cause: "of this machine is not in the sandbox", doctor: true, setUp: func(w *taskWorld) string {
			w.work.Commit("Query", testrepos.Files{"query.sh": "curl -sS http://localhost:" + w.rowsAtAPort()})
			return "sh query.sh"
		}},
		"a socket": {cause: `.s.PGSQL.5432" is not in the sandbox`, doctor: true, setUp: func(w *taskWorld) string {
			w.env = append(w.env, "PGHOST="+w.root+"/run")
			w.serveRows(w.root + "/run/.s.PGSQL.5432")
			w.work.Commit("Query", testrepos.Files{"query.sh": "curl -sS --unix-socket " + w.root + "/run/.s.PGSQL.5432 http://localhost"})
			return "sh query.sh"
		}},
		"a variable": {cause: `SHOP_TABLE is set outside and not in the sandbox, and "query.sh" names it`, doctor: true, setUp: func(w *taskWorld) string {
			w.env = append(w.env, "SHOP_TABLE=rows", "UNNAMED_VARIABLE=1")
			w.work.Commit("Query", testrepos.Files{"query.sh": "echo ${SHOP_TABLE:?}"})
			return "sh query.sh"
		}},
		"a path": {cause: `data/it.csv" is not in the sandbox`, setUp: func(w *taskWorld) string {
			w.write(testrepos.Files{"home/data/it.csv": "rows"})
			return "cat ~/data/it.csv"
		}},
		"a sibling": {cause: `"app/package.json" names ../../lib, which is not in the sandbox`, doctor: true, setUp: func(w *taskWorld) string {
			w.write(testrepos.Files{"lib/index.js": "rows"})
			w.work.Commit("Use lib", testrepos.Files{"app/package.json": "\ufeff{\"dependencies\": {\"lib\": \"file:../../lib\"}}\r\n"})
			return "cat ../lib/index.js"
		}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newTaskWorld(t, "curl")
			script := "(" + c.setUp(w) + ") || exit 9"
			if c.doctor {
				w.wantAll(w.exits(0, "git-escrow", "doctor"), c.cause)
			}
			said := w.task(9, script)
			w.wantAll(said, c.cause)
			w.follow(said)
			said = w.task(9, script+"; exit 9")
			w.wantAll(said, "rows")
			w.wantNoAdvice(said)
			if said = w.exits(0, "git-escrow", "doctor"); strings.Contains(said, c.cause) {
				t.Errorf("doctor still says:\n%s", said)
			}
		})
	}
}

func TestEscrowIsSilentWhenTheSandboxIsNotTheCause(t *testing.T) {
	t.Parallel()
	w := newTaskWorld(t, "curl")
	_, unused, _ := net.SplitHostPort(testrepos.FreeAddress(t))
	w.env = append(w.env, "UNNAMED_VARIABLE=1", "DISPLAY=:0")
	w.write(testrepos.Files{"home/.ssh/config": "", "home/.aws/config": "", "home/shop/.env": "", "home/site.key": ""})
	w.work.Commit("Name things", testrepos.Files{"run.sh": "echo $DISPLAY", "go.mod": "replace a => ../home/.aws\nreplace b => ../home\nreplace c => ../absent\n"})
	w.wantNoAdvice(w.task(1, "curl -s http://localhost:"+unused+" || cat ~/.ssh/config ~/shop/.env ~/site.key ~/absent /usr/bin/absent README.md"))
}

func TestAnAgentsShellHearsTheCauseOnce(t *testing.T) {
	t.Parallel()
	w := newTaskWorld(t, "curl", "bash")
	query := "curl -s http://localhost:" + w.rowsAtAPort()
	w.task(0, `
		bash -c 'bash -c "`+query+`" 2>nested; exit 5' 2>first || test $? = 5
		bash -c '`+query+`' 2>second || test $? = 7
		git escrow status 2>status`, "--profile", "claude")
	for name, want := range map[string]bool{"nested": false, "first": true, "second": false, "status": true} {
		if heard := w.exits(0, "cat", name); strings.Contains(heard, "git escrow allow --host-port") != want {
			t.Errorf("%s has %q", name, heard)
		}
	}
}

func TestGrantsForOneRun(t *testing.T) {
	t.Parallel()
	w := newTaskWorld(t, "curl")
	token := testrepos.MadeUpToken()
	deep := w.root + "/" + strings.Repeat("deep/", 20)
	w.env = append(w.env, "SHOP_TABLE=orders", "ESCROW_HOME="+deep)
	w.serveRows(w.root + "/run/shop.sock")
	w.write(testrepos.Files{"lib/index.js": "library", "lib/.env": "TOKEN=" + token, "lib/keys/site.key": token, "lib/.git/config": token})
	said := w.task(0, "echo $SHOP_TABLE; curl -sS --unix-socket ../run/shop.sock http://localhost; grep -r '' ../lib; if touch ../lib/new; then exit 1; fi",
		"--env", "SHOP_TABLE", "--env", "UNSET_ONE", "--socket", "../run/shop.sock", "--sibling", "../lib")
	if w.wantAll(said, "orders", "rows", "library", "UNSET_ONE is not set"); strings.Contains(said, token) {
		t.Errorf("a sibling's secret was readable:\n%s", said)
	}
	w.task(0, `test -z "$SHOP_TABLE"; test ! -e ../lib; test ! -e ../run/shop.sock`)
}

func TestGrantsThatWouldUndoTheSandboxAreRefused(t *testing.T) {
	t.Parallel()
	w := newTaskWorld(t, "curl")
	engine := w.root + "/run/engine"
	asked := w.serveRows(engine)
	w.serveRows(w.root + "/run/agent")
	w.serveRows(w.work.Dir + "/own.sock")
	w.env = append(w.env, "DOCKER_HOST=unix://"+engine, "SSH_AUTH_SOCK="+w.root+"/run/agent")
	w.write(testrepos.Files{"home/.ssh/id": ""})
	w.exits(0, "ln", "-s", engine, w.root+"/harmless")
	for grant, why := range map[string]string{
		"--socket " + engine: "has the whole machine; start them outside", "--socket ../harmless": "the whole machine", "--read " + engine: "the whole machine",
		"--socket ../run/agent": "could use your keys", "--socket own.sock": "is in the checkout", "--socket ../run": "is not a socket",
		"--sibling ../home": "whole home folder", "--read ~/.ssh/id": "holds credentials", "--read ../escrow": "escrow's own", "--sibling ../absent": "no such file",
	} {
		w.wantAll(w.exits(1, append([]string{"git-escrow", "allow"}, strings.Fields(grant)...)...), why)
	}
	w.wantAll(w.task(1, "true", "--socket", engine), "the whole machine")
	w.exits(0, "test", "!", "-e", w.root+"/escrow/config.toml")
	said := w.task(0, "! curl -s --unix-socket ../run/engine http://localhost", "--read", "../run")
	if w.wantAll(said, "the whole machine", "--host-port"); asked.Load() != 0 {
		t.Error("the task reached the engine")
	}
}

func TestPortsAndSocketsOpenWhileATaskRuns(t *testing.T) {
	t.Parallel()
	w := newTaskWorld(t, "curl", "node")
	socket, port := w.root+"/run/.s.PGSQL.5432", w.rowsAtAPort()
	w.env = append(w.env, "PGHOST="+w.root+"/run")
	w.serveRows(socket)
	address := testrepos.FreeAddress(t)
	_, outer, _ := net.SplitHostPort(address)
	_, id, rest := w.started(`node -e "require('http').createServer((_, r) => r.end('page')).listen(3000, 'localhost', () => console.log('$ESCROW_TASK'))" &
		until curl -s http://localhost:` + port + `; do sleep 0.1; done; curl -sS --unix-socket ` + socket + ` http://localhost`)
	w.exits(0, "git-escrow", "allow", "--task", id[:8], "--publish", outer+":3000")
	w.wantAll(w.exits(0, "curl", "-sS", "http://"+address), "page")
	w.wantAll(w.exits(1, "git-escrow", "allow", "--task", id, "--publish", port+":3000"), "cannot publish port 3000")
	w.wantAll(w.exits(1, "git-escrow", "allow", "--task", id, "--env", "TERM"), "only ports and sockets")
	w.exits(0, "test", "!", "-e", w.root+"/escrow/config.toml")
	w.exits(0, "git-escrow", "allow", "--task", id, "--socket", socket)
	w.wantAll(w.exits(0, "git-escrow", "allow", "--host-port", port), "open for task "+id[:8])
	if said, _ := io.ReadAll(rest); string(said) != "rowsrows" {
		t.Errorf("the task got %q", said)
	}

	w.write(testrepos.Files{"escrow/config.toml": "[sandbox]\npublish = [" + port + ", '" + outer + ":3000']\n"})
	w.started(`node -e "require('http').createServer((_, r) => r.end('again')).listen(3000, 'localhost', () => console.log('up'))"`)
	w.wantAll(w.exits(0, "curl", "-sS", "http://"+address), "again")
}

func TestACheckoutIsReachedThroughItsLink(t *testing.T) {
	t.Parallel()
	w := newTaskWorld(t)
	link := w.home + "/shortcut"
	w.write(testrepos.Files{"private/tool": "#!/bin/sh\n"})
	w.work.Write(testrepos.Files{".git/info/exclude": "bin/\n", "bin/kept": ""})
	w.exits(0, "sh", "-ec", "chmod +x ../private/tool; ln -s "+w.root+"/private/tool bin/planted; ln -s "+w.work.Dir+" "+link)
	w.exits(0, "sh", "-ec", "cd "+link+`/bin; PATH=$PWD:$PATH git-escrow run -- sh -ec 'test "$PWD" = `+link+`/bin; test ! -e planted; echo new > ~/shortcut/new.txt'`)
	w.wantAll(w.exits(0, "cat", "new.txt"), "new")
}

func TestCachesLastForTheCheckoutsTasksAlone(t *testing.T) {
	t.Parallel()
	w := newTaskWorld(t)
	const fill, filled = "mkdir -p ~/.cache/go-build; echo 1 > ~/.cache/go-build/new; echo 1 > ~/.cache/pip/new; ", "test -e ~/.cache/go-build/new; test -e ~/.cache/pip/new; test -e ~/.cache/pip/users"
	const empty = "test ! -e ~/.cache/go-build/new; test ! -e ~/.cache/pip/new; "
	w.write(testrepos.Files{"home/.cache/pip/users": "", "home/.pyenv/version": ""})
	w.task(0, fill+"touch ~/.pyenv/installed")
	w.task(0, filled+"; test ! -e ~/.pyenv/installed")
	w.exits(0, "sh", "-ec", empty)
	w.write(testrepos.Files{"private/registry/key": ""})
	w.task(0, "ln -s "+w.root+"/private ~/.cargo; ln -s "+w.root+"/private ~/.cache/uv")
	w.task(0, "test ! -e ~/.cargo/registry/key; test ! -e ~/.cache/uv/registry")
	w.exits(0, "test", "-e", w.root+"/private/registry/key")
	w.work.Clone(w.origin.Dir, w.root+"/other")
	w.exits(0, "sh", "-ec", "cd ../other; git-escrow run -- sh -ec '"+empty+"'")
	w.wantAll(w.exits(0, "git-escrow", "gc"), "what tasks cached in 2 checkouts")
	w.task(exitDenied, empty+fill+"echo "+testrepos.MadeUpToken()+" > notes.txt")
	w.work.Write(testrepos.Files{"site.key": "key"})
	w.task(0, empty+fill+"cat site.key")
	w.task(0, empty)
}
