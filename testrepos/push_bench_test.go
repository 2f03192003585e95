package testrepos_test

import (
	"fmt"
	"math/rand/v2"
	"net/http/cgi"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"example.com/git-escrow/testrepos"
)

// The baseline is what people build today: one opa eval over the changed paths.
const (
	baselineHook = `#!/bin/sh
while read -r _ tip _; do
	git rev-list "$tip" --not --all |
		git diff-tree --stdin --root -c -r --name-only --no-commit-id --no-renames |
		sed -e 's/^/- "/' -e 's/$/"/' |
		opa eval --stdin-input --data gate.rego --format raw --fail-defined 'data.gate.guarded[_]' || exit
done
`
	baselinePolicy = `package gate

guarded contains name if {
	some name in input
	startswith(name, ".github/")
}
`
)

const topic = "refs/heads/topic"

// BenchmarkPush times git push to one loopback HTTP server, in each way once in
// a round and in a new order each round. It reports the median of each way's
// time as a multiple of the plain push of the same round.
func BenchmarkPush(b *testing.B) {
	testrepos.Need(b, "opa")
	f := newForge(b)
	ways := []*way{f.way("plain"), f.way("baseline"), f.way("hook"), f.way("hook+serve"), f.way("shadow")}
	ways[1].origin.Write(testrepos.Files{"hooks/pre-receive": baselineHook, "gate.rego": baselinePolicy})
	ways[2].escrow("hook", "install", ways[2].origin.Dir)
	ways[3].escrow("hook", "install", ways[3].origin.Dir)
	ways[3].serve()
	ways[4].goThroughShadow()
	for _, w := range ways {
		w.push(b, 1) // the first push makes the branch, and a mirror
	}
	for _, commits := range []int{1, 100} {
		b.Run(fmt.Sprintf("commits=%d", commits), func(b *testing.B) {
			times := make([][]float64, len(ways))
			for b.Loop() {
				for _, i := range rand.Perm(len(ways)) {
					times[i] = append(times[i], ways[i].push(b, commits).Seconds())
				}
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(1000*median(times[0]), "plain-ms")
			for i := 1; i < len(ways); i++ {
				b.ReportMetric(medianRatio(times[i], times[0]), ways[i].name+"/plain")
			}
		})
	}
	// A gate that lets everything through would be fast too.
	for _, w := range ways[1:] {
		w.work.Git("reset", "--quiet", "--hard")
		w.work.Commit("Change the release", testrepos.Risky())
		if said, ok := w.work.Try("push", "origin", topic); ok {
			b.Errorf("%s let a change to the release through:\n%s", w.name, said)
		}
	}
}

func median(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }

func medianRatio(values, to []float64) float64 {
	ratios := make([]float64, len(values))
	for i := range values {
		ratios[i] = values[i] / to[i]
	}
	return median(ratios)
}

// buildProgram builds git-escrow without cgo, as a release does.
func buildProgram(b *testing.B) string {
	program := filepath.Join(b.TempDir(), "git-escrow")
	build := exec.Command("go", "build", "-buildvcs=false", "-o", program, "example.com/git-escrow/cmd/git-escrow")
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	if said, err := build.CombinedOutput(); err != nil {
		b.Fatalf("%v\n%s", err, said)
	}
	return program
}

// A forge serves every repository below its root with git's own backend.
type forge struct {
	b                  *testing.B
	root, url, program string
}

func newForge(b *testing.B) *forge {
	git, err := exec.LookPath("git")
	if err != nil {
		b.Fatal(err)
	}
	f := &forge{b: b, root: b.TempDir(), program: buildProgram(b)}
	server := httptest.NewServer(&cgi.Handler{Path: git, Args: []string{"http-backend"}, Env: []string{
		"GIT_PROJECT_ROOT=" + f.root, "GIT_HTTP_EXPORT_ALL=1", "GIT_CONFIG_NOSYSTEM=1", "REMOTE_USER=dev", "HOME=" + f.root,
	}})
	b.Cleanup(server.Close)
	f.url = server.URL
	return f
}

// A way is one manner of gating pushes, with repositories and a state of its own.
type way struct {
	*forge
	name         string
	account      *testrepos.Account
	origin, work *testrepos.Repo
	made         int // commits
}

func (f *forge) way(name string) *way {
	w := &way{forge: f, name: name, account: testrepos.NewAccount(f.b, false)}
	w.account.Env = append(w.account.Env, "ESCROW_HOME="+filepath.Join(w.account.Home, "escrow"))
	w.origin, w.work = testrepos.NewProject(f.b, filepath.Join(f.root, name))
	w.origin.Git("config", "gc.auto", "0")
	w.work.Git("config", "gc.auto", "0")
	w.work.Git("remote", "set-url", "origin", w.address())
	w.work.Git("switch", "--quiet", "--create", "topic")
	return w
}

func (w *way) address() string { return w.url + "/" + w.name + "/origin.git" }

func (w *way) escrow(args ...string) string { return w.account.Run(w.b, w.program, args...) }

func (w *way) serve() (address string) {
	address = testrepos.FreeAddress(w.b)
	testrepos.StartService(w.b, w.account.Command(w.program, "serve", "--listen", address), testrepos.Listening(address))
	return address
}

func (w *way) goThroughShadow() {
	w.escrow("repo", "add", "lantern", w.address())
	token := w.escrow("token", "add", "agent", "--repo", "lantern")
	w.work.Git("remote", "set-url", "origin", fmt.Sprintf("http://agent:%s@%s/lantern.git", token, w.serve()))
}

// push makes commits that each add a line to three files, and times their push.
func (w *way) push(b *testing.B, commits int) time.Duration {
	var script strings.Builder
	for i := range commits {
		w.made++
		fmt.Fprintf(&script, "commit %s\ncommitter Dev <dev@example.com> %d +0000\ndata 4\nStep\n", topic, time.Now().Unix())
		if i == 0 {
			fmt.Fprintf(&script, "from %s^0\n", topic)
		}
		for _, name := range []string{"parse", "print", "store"} {
			var content strings.Builder
			for n := max(0, w.made-200); n < w.made; n++ {
				fmt.Fprintf(&content, "exports.%s%d = () => %[2]d;\n", name, n)
			}
			fmt.Fprintf(&script, "M 644 inline src/%s.js\ndata %d\n%s\n", name, content.Len(), &content)
		}
	}
	// Loose objects, as git commit leaves them.
	w.work.Feed(script.String(), "-c", "fastimport.unpackLimit=10000", "fast-import", "--quiet")

	start := time.Now()
	said, ok := w.work.Try("push", "--quiet", "origin", topic)
	took := time.Since(start)
	if !ok || w.origin.Tip(topic) != w.work.Tip(topic) {
		b.Fatalf("the %s push did not land:\n%s", w.name, said)
	}
	return took
}
