package main

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"example.com/git-escrow/testrepos"
)

func TestMain(m *testing.M) {
	testscript.Main(testrepos.Short{M: m, Pattern: "DocsName|DocsLinks|Reference"}, map[string]func(){"git-escrow": main, "with-route": withRoute, "sigstore-kms-file": kmsPlugin})
}

// TestScripts drives the real program and the real git client. Each folder of
// testdata/script is one topic.
func TestScripts(t *testing.T) {
	topics, err := filepath.Glob("testdata/script/*")
	if err != nil || len(topics) == 0 {
		t.Fatalf("no scripts: %v", err)
	}
	for _, topic := range topics {
		t.Run(filepath.Base(topic), func(t *testing.T) {
			t.Parallel()
			testscript.Run(t, testscript.Params{
				Dir:                 topic,
				RequireExplicitExec: true,
				Condition:           scriptCondition,
				Setup:               setUpScript,
				Cmds: map[string]func(*testscript.TestScript, bool, []string){
					"project": scriptProject,
					"risky":   scriptRisky,
					"api":     scriptAPI,
					"website": scriptWebsite,
					"exits":   scriptExits,
					"capture": scriptCapture,
				},
			})
		})
	}
}

// setUpScript gives a script a home, a state folder and a made-up $TOKEN.
func setUpScript(env *testscript.Env) error {
	home := filepath.Join(env.WorkDir, "home")
	env.Setenv("HOME", home)
	env.Setenv("ESCROW_HOME", filepath.Join(env.WorkDir, "escrow"))
	env.Setenv("GIT_CONFIG_NOSYSTEM", "1")
	env.Setenv("GIT_TERMINAL_PROMPT", "0")
	env.Setenv("GIT_CEILING_DIRECTORIES", filepath.Dir(env.WorkDir))
	env.Setenv("TOKEN", testrepos.MadeUpToken())
	docs, _ := filepath.Abs("../../docs")
	env.Setenv("DOCS", docs)
	const settings = "[user]\nname = Dev\nemail = dev@example.com\n[init]\ndefaultBranch = main\n"
	return errors.Join(os.MkdirAll(home, 0o700), os.WriteFile(filepath.Join(home, ".gitconfig"), []byte(settings), 0o600))
}

type scriptFailer struct{ *testscript.TestScript }

func (scriptFailer) Helper() {}

// "project [FLAG...]" makes $WORK/origin.git and its checkout $WORK/work, and enters that.
func scriptProject(ts *testscript.TestScript, _ bool, flags []string) {
	_, work := testrepos.NewProject(scriptFailer{ts}, ts.Getenv("WORK"), flags...)
	ts.Check(ts.Chdir(work.Dir))
}

// "risky" commits an edit of the release workflow.
func scriptRisky(ts *testscript.TestScript, _ bool, _ []string) {
	ts.Check(os.WriteFile(ts.MkAbs(testrepos.ReleaseWorkflow), []byte(testrepos.Risky()[testrepos.ReleaseWorkflow]), 0o644))
	ts.Check(ts.Exec("git", "commit", "--quiet", "--all", "--message", "Tag the release as latest"))
}

// "api" starts a server at $API that tasks may reach. It answers with the body that it got.
func scriptAPI(ts *testscript.TestScript, _ bool, _ []string) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		fmt.Fprintf(w, "got %q\n", body)
	}))
	ts.Defer(server.Close)
	ts.Setenv("API", server.URL)
	settings := fmt.Appendf(nil, "[network]\nallow_private = [%q]\n", server.Listener.Addr())
	ts.Check(errors.Join(os.MkdirAll(ts.Getenv("ESCROW_HOME"), 0o700), os.WriteFile(filepath.Join(ts.Getenv("ESCROW_HOME"), "config.toml"), settings, 0o600)))
}

// "website DIR" serves a folder at $SITE.
func scriptWebsite(ts *testscript.TestScript, _ bool, args []string) {
	server := httptest.NewServer(http.FileServer(http.Dir(ts.MkAbs(args[0]))))
	ts.Defer(server.Close)
	ts.Setenv("SITE", server.URL)
}

// "exits STATUS PROGRAM [ARG...]" is exec for one exact exit status.
func scriptExits(ts *testscript.TestScript, _ bool, args []string) {
	status := 0
	var exit *exec.ExitError
	if err := ts.Exec(args[1], args[2:]...); errors.As(err, &exit) {
		status = exit.ExitCode()
	} else {
		ts.Check(err)
	}
	if strconv.Itoa(status) != args[0] {
		ts.Fatalf("exit status %d, want %s", status, args[0])
	}
}

// "capture NAME stdout|stderr|FILE PATTERN" sets $NAME to the pattern's first group.
func scriptCapture(ts *testscript.TestScript, _ bool, args []string) {
	match := regexp.MustCompile("(?m)" + args[2]).FindStringSubmatch(ts.ReadFile(args[1]))
	if len(match) < 2 {
		ts.Check(fmt.Errorf("no match for %q in %s", args[2], args[1]))
	}
	ts.Setenv(args[0], match[1])
}
