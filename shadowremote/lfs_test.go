package shadowremote

import (
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"example.com/git-escrow/internal/git"
	"example.com/git-escrow/testrepos"
)

// lfsWorld has one Git LFS file on main. Reach names the real remote, and may replace it.
func lfsWorld(t *testing.T, reach func(*world) string) *world {
	testrepos.Need(t, "git-lfs")
	w := bareWorld(t, "")
	w.mate.Env = append(w.mate.Env, "HOME="+t.TempDir())
	w.mate.Git("lfs", "install")
	w.mate.Git("config", "--global", "lfs.locksverify", "false")
	w.mate.Git("lfs", "track", "*.bin")
	s := w.session("bot")
	s.URL = reach(w)
	w.mate.Git("remote", "set-url", "origin", s.URL)
	w.teammate(testrepos.Files{"first.bin": "the first model\n"})
	w.connect(s)
	return w
}

func onDisk(w *world) string { return "file://" + w.origin.Dir }

func oidOf(content string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(content))) }

func (w *world) hasLFS(content string) bool { return exists(git.LFSPath(w.origin.Dir, oidOf(content))) }

func (w *world) reads(clone *testrepos.Repo, name, want string) {
	w.Helper()
	content, err := os.ReadFile(filepath.Join(clone.Dir, name))
	w.check(err)
	w.equal(name, string(content), want)
}

func (w *world) status(method, url, body string) int {
	w.Helper()
	request, err := http.NewRequest(method, url, strings.NewReader(body))
	w.check(err)
	reply, err := http.DefaultClient.Do(request)
	w.check(err)
	reply.Body.Close()
	return reply.StatusCode
}

func TestLFSUploadsWaitWithTheirPush(t *testing.T) {
	t.Parallel()
	w := lfsWorld(t, onDisk)
	w.reads(w.agent, "first.bin", "the first model\n")

	w.agent.Commit("Add a model", testrepos.Files{"clean.bin": "a clean model\n"})
	w.agent.Git("switch", "--quiet", "--create", "risky")
	const held = "a held model\n"
	w.agent.Write(testrepos.Files{"held.bin": held})
	w.risky()
	w.agent.Try("push", "origin", "topic", "risky")
	w.landed(topic)
	w.equal("the clean object is there", w.hasLFS("a clean model\n"), true)
	w.equal("the held object is there", w.hasLFS(held), false)
	address := fmt.Sprintf("%s/info/lfs/objects/%s/%d", w.serve(w.session("other")), oidOf(held), len(held))
	w.equal("another agent's download", w.status(http.MethodGet, address, ""), http.StatusNotFound)

	record := w.hold("risky")
	w.check(os.RemoveAll(filepath.Join(w.home().State, uploadsDir)))
	w.start()
	w.approve(record)
	w.equal("the approved object is there", w.hasLFS(held), true)
}

func TestNoPointerLandsWithoutItsObject(t *testing.T) {
	t.Parallel()
	w := lfsWorld(t, onDisk)
	w.agent.Git("mv", "first.bin", "moved.bin")
	w.agent.Commit("Move the model", nil)
	w.push("--no-verify", "topic")

	const content = "never uploaded\n"
	w.agent.Commit("Add a model", testrepos.Files{"second.bin": content})
	w.refused("second.bin", "--no-verify", "topic")
	address := fmt.Sprintf("%s/info/lfs/objects/%s/%d", w.url, oidOf(content), len(content))
	for _, wrong := range []string{strings.ToUpper(content), content[1:], content + "more"} {
		w.equal("an upload of other content", w.status(http.MethodPut, address, wrong), http.StatusUnprocessableEntity)
	}
	w.refused("second.bin", "--no-verify", "topic")
	w.push("topic")
	w.equal("the object is there", w.hasLFS(content), true)
}

func TestAnLFSObjectIsScanned(t *testing.T) {
	t.Parallel()
	w := lfsWorld(t, onDisk)
	content := "token = '" + testrepos.MadeUpToken() + "'\n"
	w.agent.Commit("Add a dump", testrepos.Files{"dump.bin": content})
	w.says(w.refused("denied", "topic"), "dump.bin")
	w.equal("the object is there", w.hasLFS(content), false)
}

func TestTheRealLFSConfigIsFollowed(t *testing.T) {
	t.Parallel()
	w := lfsWorld(t, onDisk)
	store := testrepos.NewRepo(t, t.TempDir(), "--bare")
	w.teammate(testrepos.Files{".lfsconfig": "[lfs]\n\turl = file://" + store.Dir + "\n", "second.bin": "kept elsewhere\n"})
	w.agent.Git("config", "lfs.url", w.url+"/info/lfs")
	w.agent.Git("pull", "--quiet", "origin", "main")
	w.reads(w.agent, "second.bin", "kept elsewhere\n")
	w.agent.Commit("Add a model", testrepos.Files{"third.bin": "the third model\n"})
	w.push("topic")
	w.equal("the object is in that store", exists(git.LFSPath(store.Dir, oidOf("the third model\n"))), true)
}

func TestLFSAtAForge(t *testing.T) {
	t.Parallel()
	gitea := testrepos.StartGitea(t)
	dev := gitea.User(t, "dev")
	repo := dev.CreateRepo(t, "models")
	real := dev.Remote(repo)
	w := lfsWorld(t, func(w *world) string {
		dev.Fill(t, repo, w.mate) // an empty repository offers no pull request
		return real
	})
	w.reads(w.agent, "first.bin", "the first model\n")
	content := "\x00" + rand.Text()
	w.agent.Commit("Add a model", testrepos.Files{"second.bin": content})
	w.agent.Env = append(w.agent.Env, "GIT_TRACE=1", "GIT_CURL_VERBOSE=1", "GIT_TRACE_REDACT=0")
	said := w.push("topic")
	w.says(said, "objects/batch", "pull request")
	w.equal("the agent saw the token", strings.Contains(said, dev.Token), false)
	w.reads(w.clone(real, "--branch=topic"), "second.bin", content)
}
