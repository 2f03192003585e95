package shadowremote

import (
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"example.com/git-escrow/internal/git"
	"example.com/git-escrow/shadowremote/internal/smarthttp"
	"example.com/git-escrow/testrepos"
)

func TestFetchingIsAsFromTheRealRemote(t *testing.T) {
	t.Parallel()
	for _, format := range formats {
		for _, version := range []string{"0", "2"} {
			t.Run(format+" in protocol "+version, func(t *testing.T) {
				w := bareWorld(t, "", "--object-format="+format)
				w.mate.Env = append(w.mate.Env, "GIT_CONFIG_COUNT=1", "GIT_CONFIG_KEY_0=protocol.version", "GIT_CONFIG_VALUE_0="+version)
				w.teammate(testrepos.Files{"second.txt": "second\n"})
				w.mate.Git("tag", "--message", "One", "v1")
				w.mate.Git("notes", "add", "--message", "Reviewed")
				w.mate.Git("push", "--quiet", "origin", "v1", "main:develop", "main:gone", "refs/notes/commits")
				proposed := harmless(w.mate, "proposed")
				w.mate.Git("push", "--quiet", "origin", "HEAD:refs/pull/7/head")
				w.origin.Git("symbolic-ref", "HEAD", "refs/heads/develop")
				url := w.serve(w.session("bot"))
				w.equal("ls-remote", w.mate.Git("ls-remote", "--symref", url), w.mate.Git("ls-remote", "--symref", w.origin.Dir))

				clone := w.clone(url)
				w.equal("the default branch", clone.Git("symbolic-ref", "HEAD"), "refs/heads/develop")
				w.equal("the refs", clone.Git("for-each-ref"), w.clone(w.origin.Dir).Git("for-each-ref"))
				clone.Git("fetch", "--quiet", "origin", "pull/7/head")
				w.equal("a pull request", clone.Git("rev-parse", "FETCH_HEAD"), proposed)

				w.mate.Git("push", "--quiet", "origin", ":gone", "HEAD:refs/heads/gone/again")
				clone.Git("fetch", "--quiet", "--prune")
				w.equal("a pruned branch", clone.Tip("refs/remotes/origin/gone"), "")
				w.equal("a new branch", clone.Tip("refs/remotes/origin/gone/again"), proposed)

				shallow := w.clone(url, "--depth=1")
				w.equal("commits at depth 1", shallow.Git("rev-list", "--count", "HEAD"), "1")
				shallow.Git("fetch", "--quiet", "--unshallow")
				w.equal("commits in all", shallow.Git("rev-list", "--count", "HEAD"), "2")

				partial := w.clone(url, "--filter=blob:none", "--no-checkout")
				w.says(partial.Git("rev-list", "--objects", "--missing=print", "HEAD"), "?")
				w.equal("a file fetched on demand", partial.Git("show", "HEAD:second.txt"), "second")
			})
		}
	}
}

func TestADetachedRemoteHead(t *testing.T) {
	t.Parallel()
	w := bareWorld(t, "")
	id := harmless(w.mate, "loose")
	w.mate.Git("push", "--quiet", "origin", "HEAD:refs/heads/brief")
	w.origin.Git("update-ref", "--no-deref", "HEAD", id)
	w.origin.Git("update-ref", "-d", "refs/heads/brief")
	w.connect(w.session("bot"))
	w.equal("the clone's commit", w.agent.Tip(topic), id)
	w.hold("topic:main")
	w.equal("the mirror's branches", len(w.mirrorRefs("refs/heads/")), 1)
}

func (w *world) mirrorRefs(prefix string) map[string]string {
	refs, err := git.At(w.mirror()).Refs(w.Context(), prefix)
	w.check(err)
	return refs
}

func TestARemoteHeadThatNobodyPushed(t *testing.T) {
	t.Parallel()
	w := bareWorld(t, "")
	w.origin.Git("symbolic-ref", "HEAD", "refs/heads/master")
	w.connect(w.session("bot"), "--branch=main")
	harmless(w.agent, "one")
	w.push("topic")
	w.hold("topic:main")   // the branch that people use
	w.hold("topic:master") // the one that clones would check out
}

func TestLongWorkShowsProgress(t *testing.T) {
	t.Parallel()
	w := bareWorld(t, "")
	var slow sync.Once
	s := w.session("bot")
	s.URL = w.forge(func(_ http.ResponseWriter, r *http.Request) bool {
		if building, _ := filepath.Glob(filepath.Join(w.home().State, mirrorsDir, scratchPrefix+"*")); len(building) > 0 {
			slow.Do(func() { time.Sleep(patience + time.Second) })
		}
		return true
	})
	said, ok := w.mate.Try("clone", "--progress", w.serve(s), t.TempDir())
	w.equal("the clone succeeded", ok, true)
	w.says(said, "remote: escrow: bringing its mirror", "remote: Receiving objects")
}

func TestCompactingDropsWhatTheRemoteLostAndKeepsHolds(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "")
	lost := harmless(w.agent, "one")
	w.push("topic:brief")
	w.risky()
	record := w.hold("topic")
	w.push(":brief")
	mirrors, err := w.door.Compact(t.Context())
	w.check(err)
	w.equal("mirrors", mirrors, 1)
	w.cannotFetch(w.url, lost)
	w.approve(record)
	w.landed(topic)
}

// countingForge adds up the bytes of the packs that the real remote sends.
func (w *world) countingForge(sent *atomic.Int64) string {
	return w.forge(func(out http.ResponseWriter, r *http.Request) bool {
		reply := httptest.NewRecorder()
		w.backend(reply, r)
		if strings.Contains(reply.Body.String(), "packfile\n") {
			sent.Add(int64(reply.Body.Len()))
		}
		out.Header().Set("Content-Type", reply.Header().Get("Content-Type"))
		_, _ = reply.Body.WriteTo(out)
		return false
	})
}

func TestNothingIsDownloadedTwice(t *testing.T) {
	t.Parallel()
	w := bareWorld(t, "")
	var sent atomic.Int64
	unpushed := w.mate.Commit("Not for anybody", testrepos.Files{"private.txt": "private\n"})
	w.connect(w.checkoutSession(w.countingForge(&sent)))
	w.equal("bytes downloaded for a first mirror", sent.Load(), int64(0))
	w.cannotFetch(w.url, unpushed)

	w.check(os.RemoveAll(filepath.Join(w.mate.Dir, ".git", "objects")))
	w.mate = w.agent
	id := harmless(w.agent, "one")
	w.push("topic")
	w.equal("the pushed commit, in another clone", w.clone(w.url).Tip("refs/remotes/origin/topic"), id)
	w.equal("bytes downloaded after a push", sent.Load(), int64(0))
}

func TestACheckoutThatCannotLend(t *testing.T) {
	t.Parallel()
	spoil := map[string]func(*world){
		"shallow": func(w *world) { w.mate = w.clone("file://"+w.origin.Dir, "--depth=1") },
		"partial": func(w *world) { w.mate = w.clone("file://"+w.origin.Dir, "--filter=blob:none") },
		"with a forged object": func(w *world) {
			loose := func(path string) string {
				id := w.mate.Git("rev-parse", "HEAD:"+path)
				return filepath.Join(w.mate.Dir, ".git", "objects", id[:2], id[2:])
			}
			w.check(os.Rename(loose("package.json"), loose("README.md")))
			w.mate.Git("hash-object", "-w", "package.json")
		},
	}
	for name, prepare := range spoil {
		t.Run(name, func(t *testing.T) {
			w := bareWorld(t, "")
			w.origin.Git("config", "uploadpack.allowFilter", "true")
			w.teammate(testrepos.Files{"second.txt": "second\n"})
			prepare(w)
			w.connect(w.checkoutSession(w.origin.Dir))
			w.agent.Git("fsck", "--no-dangling")
			w.equal("commits", w.agent.Git("rev-list", "--count", "HEAD"), "2")
		})
	}
}

func TestAMirrorIsOnlyACache(t *testing.T) {
	t.Parallel()
	damage := map[string]func(mirror string) error{
		"deleted":   os.RemoveAll,
		"its packs": func(mirror string) error { return os.RemoveAll(filepath.Join(mirror, "objects", "pack")) },
		"a stale lock": func(mirror string) error {
			return os.WriteFile(filepath.Join(mirror, "refs/heads/main.lock"), nil, 0o600)
		},
	}
	for name, do := range damage {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, "")
			w.check(do(w.mirror()))
			id := w.teammate(testrepos.Files{"second.txt": "second\n"})
			w.agent.Git("pull", "--quiet", "origin", "main")
			w.equal("the pulled commit", w.agent.Tip(topic), id)
		})
	}
}

func TestAHeldStageIsWhole(t *testing.T) {
	t.Parallel()
	w := bareWorld(t, "")
	start := w.origin.Tip(mainRef)
	w.teammate(testrepos.Files{"second.txt": "second\n"})
	w.connect(w.session("bot"))
	w.risky()
	record := w.hold("topic")

	w.origin.Git("update-ref", mainRef, start)
	w.origin.Git("gc", "--quiet", "--prune=now")
	w.check(os.RemoveAll(w.mirror()))
	w.start()
	preview, err := w.door.Preview(t.Context(), record)
	w.check(err)
	id, err := preview.Repo.PatchID(t.Context(), preview.Base, preview.Tip)
	w.check(err)
	w.equal("the change that is shown", id, record.PatchID)
	w.approve(record)
	w.landed(topic)
	w.origin.Git("fsck", "--no-dangling")
}

func TestAKeptConnectionIsFreshAndMayBreak(t *testing.T) {
	t.Parallel()
	for _, format := range formats {
		w := bareWorld(t, "", "--object-format="+format)
		var greetings, breaks atomic.Int32
		s := w.session("bot")
		s.URL = w.forge(func(out http.ResponseWriter, r *http.Request) bool {
			if r.Method == http.MethodGet {
				greetings.Add(1)
			} else if breaks.Add(-1) >= 0 {
				_, _ = io.WriteString(out, smarthttp.Packet(strings.Repeat("1", 40)+" refs/heads/cut-short"))
				return false
			}
			return true
		})
		url := w.serve(s)
		same := func(tag string) {
			w.mate.Git("tag", "--message", tag, tag)
			w.mate.Git("push", "--quiet", "origin", tag)
			w.equal("ls-remote", w.mate.Git("ls-remote", "--symref", url), w.mate.Git("ls-remote", "--symref", w.origin.Dir))
		}
		same("v1")
		same("v2")
		greetings.Store(0)
		same("v3")
		w.equal("new connections", greetings.Load(), int32(0))
		breaks.Store(1)
		same("v4")
	}
}
