package main

import (
	"encoding/base64"
	"net/http"
	"net/http/cgi"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"example.com/git-escrow/testrepos"
)

type releaseAction struct {
	Runs struct{ Steps []struct{ Run, Uses string } }
}

type releaseJobs map[string]struct {
	Script []string
	Hooks  map[string][]string
}

func readIntegration[T any](t *testing.T, path string) (into T) {
	file, err := os.ReadFile(filepath.Join("..", "..", "integrations", path))
	must(t, err)
	must(t, yaml.Unmarshal(file, &into))
	return into
}

// servePrivately serves a repository over HTTP to whoever sends the token, and no second one.
func servePrivately(t *testing.T, repo *testrepos.Repo, token string) (url string) {
	git, err := exec.LookPath("git")
	must(t, err)
	backend := &cgi.Handler{Path: git, Args: []string{"http-backend"}, Env: []string{"GIT_PROJECT_ROOT=" + repo.Dir, "GIT_HTTP_EXPORT_ALL=1"}}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, password, _ := r.BasicAuth(); password != token || len(r.Header["Authorization"]) != 1 {
			http.Error(w, "", http.StatusForbidden)
			return
		}
		backend.ServeHTTP(w, r)
	}))
	t.Cleanup(server.Close)
	return server.URL
}

// The action's and the job's own scripts run here, in a checkout as shallow as a runner's.
func TestReleaseJobs(t *testing.T) {
	t.Parallel()
	action, jobs := readIntegration[releaseAction](t, "action/action.yml"), readIntegration[releaseJobs](t, "gitlab.yml")
	origin, work := testrepos.NewProject(t, t.TempDir())
	reviewer := newInstallation(t, t.TempDir())
	work.Git("tag", "v1")
	reviewer.exits(t, 0, work.Dir, "attest", "--yes", "--tag", "v1")
	tip := work.Commit("Tag the release as latest", testrepos.Risky())
	work.Git("tag", "--annotate", "--message", "Second", "v2")
	work.Git("push", "--quiet", "--tags", "origin", "main")
	key := reviewer.exits(t, 0, "/", "key")

	token, verified := testrepos.MadeUpToken(), ""
	server := servePrivately(t, origin, token)

	given := []string{"ESCROW_KEY=" + key}
	runAction := func(status int) string {
		checkout := work.Clone("file://"+origin.Dir, t.TempDir(), "--depth=1", "--no-tags")
		checkout.Git("tag", "v2") // as a plain tag, which is how a runner may fetch it
		checkout.Git("remote", "set-url", "origin", server+"/")
		if status != 0 { // once with a login that the checkout has kept, and once without
			checkout.Git("config", "http."+server+"/.extraheader", "Authorization: Basic "+base64.StdEncoding.EncodeToString([]byte("x:"+token)))
		}
		job := exec.Command("sh", "-ec", action.Runs.Steps[1].Run)
		job.Dir, job.Env = checkout.Dir, append(slices.Concat(checkout.Env, given), "ESCROW_PROGRAM="+reviewer.program,
			"ESCROW_REPOSITORY="+origin.Dir, "GITHUB_REF=refs/tags/v2", "GITHUB_SHA="+tip, "GITHUB_SERVER_URL="+server, "ESCROW_TOKEN="+token)
		return exitsWith(t, status, job)
	}
	runJob := func(status int) string {
		checkout := work.Clone(origin.Dir, t.TempDir())
		job := exec.Command("sh", "-ec", jobs["escrow-verify"].Script[0])
		job.Dir, job.Env = checkout.Dir, append(slices.Concat(checkout.Env, given), "CI_PROJECT_URL="+origin.Dir, "CI_COMMIT_TAG=v2", "CI_COMMIT_SHA="+tip)
		said := exitsWith(t, status, job)
		written, _ := os.ReadFile(filepath.Join(job.Dir, "escrow-verified.env"))
		if verified = string(written); status != 0 && verified != "" {
			t.Errorf("a failed check left %q", verified)
		}
		return said
	}
	for _, run := range []func(int) string{runAction, runJob} {
		wantSaid(t, run(exitDenied), testrepos.ReleaseWorkflow, "attest --tag v2")
	}
	reviewer.exits(t, 0, work.Dir, "attest", "--yes", "--tag", "v2", "v1..v2")
	for _, run := range []func(int) string{runAction, runJob} {
		wantSaid(t, run(0), `verified: 1 commit since v1, with each guarded change attested, and the tag "v2"`)
	}

	// The operator's policy and a trust file reach the check.
	operator, trust := t.TempDir(), reviewer.exits(t, 0, "/", "key", "--trust")
	must(t, os.WriteFile(filepath.Join(operator, "config.toml"), []byte("no_such_setting = 1\n"), 0o600))
	must(t, os.WriteFile(filepath.Join(operator, "trust.toml"), []byte(trust), 0o600))
	for _, run := range []func(int) string{runAction, runJob} {
		given = []string{"ESCROW_TRUST=" + trust, "ESCROW_POLICY=" + operator}
		wantSaid(t, run(1), "no_such_setting")
		given = []string{"ESCROW_TRUST=" + strings.Replace(trust, "tag_quorum = 1", "tag_quorum = 2", 1)}
		wantSaid(t, run(exitDenied), `the tag "v2" takes 2 approvers`)
		given = []string{"ESCROW_TRUST=" + filepath.Join(operator, "trust.toml")}
		wantSaid(t, run(0), `the tag "v2", signed by`)
	}

	// A job that publishes gets the variable only by waiting for the check.
	for variable, status := range map[string]int{strings.TrimSpace(verified): 0, "ESCROW_VERIFIED=": 1} {
		guard := exec.Command("sh", "-ec", jobs[".escrow-verified"].Hooks["pre_get_sources_script"][0])
		guard.Env = []string{variable, "CI_COMMIT_SHA=" + tip}
		exitsWith(t, status, guard)
	}
}

func TestTheActionPinsWhatItUses(t *testing.T) {
	for _, step := range readIntegration[releaseAction](t, "action/action.yml").Runs.Steps {
		if step.Run == "" && !regexp.MustCompile(`@[0-9a-f]{40}$`).MatchString(step.Uses) {
			t.Errorf("%s is not pinned to a commit", step.Uses)
		}
	}
}

func TestTheGitLabJobBuildsTheVersionThatItIsGiven(t *testing.T) {
	t.Parallel()
	source := testrepos.NewRepo(t, t.TempDir())
	pinned := source.Commit("One", testrepos.Files{"go.mod": "module m\n", "cmd/git-escrow/main.go": `package main; func main() { println("built as pinned") }`})
	source.Commit("Two", testrepos.Files{"cmd/git-escrow/main.go": "broken"})
	goProgram, err := exec.LookPath("go")
	must(t, err)
	job := exec.Command("sh", "-ec", readIntegration[releaseJobs](t, "gitlab.yml")["escrow-verify"].Script[0])
	cache, err := exec.Command(goProgram, "env", "GOCACHE").Output()
	must(t, err)
	job.Dir, job.Env = source.Clone(source.Dir, t.TempDir()).Dir, append(source.Env, "PATH=/usr/bin:/bin:"+filepath.Dir(goProgram),
		"GOCACHE="+strings.TrimSpace(string(cache)), "GOFLAGS="+os.Getenv("GOFLAGS"), "ESCROW_SOURCE=file://"+source.Dir, "ESCROW_VERSION="+pinned, "ESCROW_KEY=any")
	wantSaid(t, exitsWith(t, 0, job), "built as pinned")
}
