package shadowremote

import (
	"crypto/rand"
	seeded "math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"example.com/git-escrow/internal/facts"
	"example.com/git-escrow/internal/git"
	"example.com/git-escrow/internal/ledger"
	"example.com/git-escrow/internal/text"
	"example.com/git-escrow/testrepos"
)

// These are the things that users of other gates in front of git found broken.

func TestFirstPushToAnEmptyRemote(t *testing.T) {
	t.Parallel()
	w := bareWorld(t, "")
	w.origin = testrepos.NewRepo(t, filepath.Join(w.dir, "empty.git"), "--bare", "--initial-branch=trunk")
	w.agent = w.clone(w.serve(w.session("bot")))
	w.equal("the clone's branch", w.agent.Git("symbolic-ref", "HEAD"), "refs/heads/trunk")
	w.agent.Commit("Start", testrepos.Project())
	record := w.hold("trunk")
	w.equal("the workflow is seen", names(record, testrepos.ReleaseWorkflow), true)
	w.approve(record)
	w.landed("refs/heads/trunk")
}

// names reports whether a finding is about the path.
func names(record *ledger.Record, path string) bool {
	for _, finding := range record.Findings {
		if finding.Path == text.Raw(path) {
			return true
		}
	}
	return false
}

func TestSecondPushToAnApprovedBranch(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "")
	w.risky()
	w.approve(w.hold("topic"))
	harmless(w.agent, "next")
	w.push("topic")
	w.landed(topic)
}

func TestANewBranchGetsTheSameVerdict(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "")
	w.push("topic:existing")
	w.risky()
	onExisting, onNew := w.hold("topic:existing"), w.hold("topic:fresh")
	w.equal("the same findings", slices.Equal(onExisting.Findings, onNew.Findings), true)
}

func TestPushesThatCarryNoCommits(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "")
	w.push("main:refs/heads/x")
	w.equal("x", w.origin.Tip("refs/heads/x"), w.origin.Tip(mainRef))
	w.says(w.push("main:refs/heads/x"), "Everything up-to-date")
	w.push(":x")
	w.equal("x", w.origin.Tip("refs/heads/x"), "")
	w.push(":refs/heads/never-there")

	w.mate.Git("push", "--quiet", "origin", "main:theirs")
	w.approve(w.hold(":theirs"))
	w.equal("theirs", w.origin.Tip("refs/heads/theirs"), "")
}

func TestAHeldCommitCannotRideOnAnotherBranch(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "")
	held := w.risky()
	w.hold("topic")
	harmless(w.agent, "cover")
	w.says(w.refused("held", "topic:other"), held[:7])
	w.absent(riskyText)
}

func TestTags(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "")
	w.agent.Git("tag", "light")
	w.approve(w.hold("light"))

	harmless(w.agent, "one")
	w.agent.Git("tag", "--message", "One", "v1")
	said, _ := w.agent.Try("push", "--follow-tags", "origin", "topic")
	w.says(said, "v1 -> v1 (held for approval")
	w.approve(w.latest(ledger.Held))
	w.landed(topic, "refs/tags/light", "refs/tags/v1")

	w.risky()
	w.agent.Git("tag", "--message", "Two", "v2")
	w.equal("a tag is judged with its commits", names(w.hold("v2"), testrepos.ReleaseWorkflow), true)
	w.agent.Git("tag", "--force", "v1", "main")
	w.refused("denied", "--force", "v1")
}

func TestAmendAndForce(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "")
	harmless(w.agent, "one")
	w.push("topic")
	w.agent.Git("commit", "--quiet", "--amend", "--message", "Better")
	w.refused("non-fast-forward", "topic")
	w.push("--force-with-lease", "topic")
	w.landed(topic)

	w.mate.Git("pull", "--quiet", "origin", "topic")
	theirs := harmless(w.mate, "theirs")
	w.mate.Git("push", "--quiet", "origin", "HEAD:topic")
	w.refused("stale info", "--force-with-lease", "topic")
	described, err := w.door.Prepare(t.Context(), w.hold("--force", "topic"))
	w.check(err)
	w.equal("the kind", described.Input.Update.Kind, "rewrite")
	w.equal("what is dropped", strings.Join(described.Input.Update.Dropped, " "), theirs)
}

func TestMerges(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "")
	harmless(w.agent, "one")
	w.push("topic")
	w.teammate(testrepos.Risky())
	w.agent.Git("pull", "--quiet", "--no-rebase", "--no-edit", "origin", "main")
	w.push("topic") // the workflow edit came from main

	for _, arm := range []string{"left", "right"} {
		w.agent.Git("switch", "--quiet", "--create", arm, "main")
		harmless(w.agent, arm)
	}
	w.agent.Git("switch", "--quiet", "topic")
	w.agent.Git("merge", "--quiet", "--no-edit", "left", "right")
	w.push("topic") // an octopus
	w.landed(topic)

	w.teammate(testrepos.Files{"theirs.txt": "theirs\n"})
	w.agent.Git("pull", "--quiet", "--no-rebase", "--no-commit", "origin", "main")
	token := testrepos.MadeUpToken()
	w.agent.Commit("Merge main", testrepos.Files{
		"src/settings.js": "const token = '" + token + "';\n", testrepos.ReleaseWorkflow: testrepos.Risky()[testrepos.ReleaseWorkflow] + "      - run: env\n",
	})
	said := w.refused("denied", "topic")
	w.says(said, "src/settings.js")
	w.equal("the merge's workflow edit is seen", names(w.latest(ledger.Denied), testrepos.ReleaseWorkflow), true)
	w.equal("the secret is printed", strings.Contains(said, token), false)
}

func TestEveryRefIsJudged(t *testing.T) {
	t.Parallel()
	for _, order := range [][]string{{"topic", "a-risky"}, {"topic", "z-risky"}} { // git sorts them
		w := newWorld(t, "")
		harmless(w.agent, "clean")
		w.agent.Git("switch", "--quiet", "--create", order[1])
		w.risky()
		w.hold(append(order, "--atomic")...)
		if _, ok := w.agent.Try(append([]string{"push", "origin"}, order...)...); ok {
			t.Fatal("a push with a held ref succeeded")
		}
		w.landed(topic)
		w.absent(riskyText)
	}
}

func TestAnAtomicPushIsApprovedAsOne(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "")
	harmless(w.agent, "clean")
	w.agent.Git("switch", "--quiet", "--create", "risky")
	w.risky()
	w.approve(w.hold("--atomic", "topic", "risky"))
	w.landed(topic, "refs/heads/risky")
}

func TestAShallowClonePushes(t *testing.T) {
	t.Parallel()
	w := bareWorld(t, "")
	w.teammate(testrepos.Files{"second.txt": "second\n"})
	w.connect(w.session("bot"), "--depth=1")
	w.teammate(testrepos.Files{"third.txt": "third\n"})
	harmless(w.agent, "one")
	w.push("topic")
	w.landed(topic)
	w.refused("fetch first", "topic:main")

	elsewhere := testrepos.NewRepo(t, t.TempDir())
	harmless(elsewhere, "one")
	harmless(elsewhere, "two")
	w.agent = w.clone("file://"+elsewhere.Dir, "--depth=1")
	w.agent.Git("remote", "set-url", "origin", w.url)
	w.refused("shallow update not allowed", "main:refs/heads/cut")
}

func TestAnyBytesInNames(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "")
	w.agent.Commit("An odd name", testrepos.Files{"src/dé ploy \"x\".js": "1\n"})
	for _, branch := range []string{"refs/heads/dé/ploy", "refs/heads/it's+100%", "refs/heads/caf\xe9"} {
		w.push("topic:" + branch)
		w.equal(branch, w.origin.Tip(branch), w.agent.Tip(topic))
	}
	copied := ".github/workflows/dé ploy.yml"
	w.agent.Commit("Move the release", testrepos.Files{
		testrepos.ReleaseWorkflow: testrepos.Deleted, "src/release.yml": testrepos.Project()[testrepos.ReleaseWorkflow], copied: testrepos.Project()[testrepos.ReleaseWorkflow],
		"src/tab\there.js": "2\n", "src/new\nline.js": "3\n",
	})
	record := w.hold("topic")
	w.equal("the copy is seen", names(record, copied), true)
	in, err := w.b.Ledger().Input(t.Context(), record.Input)
	w.check(err)
	for _, path := range []text.Raw{testrepos.ReleaseWorkflow, "src/release.yml", "src/tab\there.js", "src/new\nline.js"} {
		w.equal(text.Line(path)+" is judged", slices.ContainsFunc(in.Changes, func(c facts.Change) bool { return c.Path == path }), true)
	}
}

func TestAPushPastThePostBuffer(t *testing.T) {
	t.Parallel()
	w := bareWorld(t, "")
	s := w.session("bot")
	s.URL = w.forge(nil)
	w.connect(s)
	random := make([]byte, 2<<20)
	_, _ = seeded.NewChaCha8([32]byte{}).Read(random) // other noise might pass for a secret
	w.agent.Commit("Add a picture", testrepos.Files{"docs/picture.png": "\x89PNG\r\n\x1a\n\x00" + string(random)})
	w.push("topic")
	w.landed(topic)
	w.equal("records, which the probe must not add to", len(w.records()), 1)
}

// checkoutSession is the session that "run" makes in the teammate's checkout.
func (w *world) checkoutSession(url string) Session {
	w.Helper()
	checkout, err := git.Find(w.Context(), w.mate.Dir)
	w.check(err)
	s := w.session("bot")
	s.URL, s.Checkout = url, checkout
	return s
}

func TestSSHRemotes(t *testing.T) {
	t.Parallel()
	sshd := testrepos.StartSSHD(t)
	sshd.Authorize(t, "dev")
	w := bareWorld(t, "")
	address, path, _ := strings.Cut(strings.TrimPrefix(sshd.URL(w.origin.Dir), "ssh://"), "/")
	host, port, _ := strings.Cut(address, ":")
	w.mate.Git("config", "core.sshCommand", sshd.SSHCommand("dev")+" -p "+port)
	for branch, url := range map[string]string{"long": sshd.URL(w.origin.Dir), "short": host + ":/" + path} {
		w.connect(w.checkoutSession(url))
		id := harmless(w.agent, branch)
		w.push("topic:" + branch)
		w.equal(url, w.origin.Tip("refs/heads/"+branch), id)
	}
}

// guardedForge wants the password of the user dev.
func (w *world) guardedForge(password string) string {
	return w.forge(func(out http.ResponseWriter, r *http.Request) bool {
		if user, given, _ := r.BasicAuth(); user == "dev" && given == password && len(r.Header["Authorization"]) == 1 {
			return true
		}
		out.Header().Set("WWW-Authenticate", `Basic realm="forge"`)
		out.WriteHeader(http.StatusUnauthorized)
		return false
	})
}

func TestCredentialsAreUsedOutsideOnly(t *testing.T) {
	t.Parallel()
	password := "p@ss/" + rand.Text()
	ways := map[string]func(w *world, url string) Session{
		"a helper": func(w *world, url string) Session {
			w.mate.Git("config", "credential.helper", "!f() { echo username=dev; echo 'password="+password+"'; }; f")
			return w.checkoutSession(url)
		},
		"the remote's URL": func(w *world, url string) Session {
			url = strings.Replace(url, "://", "://dev:"+strings.NewReplacer("@", "%40", "/", "%2F").Replace(password)+"@", 1)
			w.mate.Git("remote", "set-url", "origin", url)
			return w.checkoutSession(url)
		},
		"a file": func(w *world, url string) Session {
			s := w.session("bot")
			s.URL, s.CredentialFile = url, filepath.Join(w.dir, "login")
			w.write(s.CredentialFile, "\uFEFFdev:"+password+"\r\n")
			return s
		},
	}
	for name, session := range ways {
		t.Run(name, func(t *testing.T) {
			w := bareWorld(t, "")
			w.connect(session(w, w.guardedForge(password)))
			w.risky()
			record := w.hold("topic")
			w.start() // a later process finds the credential again
			w.approve(record)
			w.landed(topic)
			w.check(filepath.WalkDir(w.home().State, func(path string, _ os.DirEntry, err error) error {
				if content, _ := os.ReadFile(path); strings.Contains(string(content), password[5:]) {
					t.Errorf("%s holds the password", path)
				}
				return err
			}))
		})
	}
}

func TestARemoteThatCannotBeRead(t *testing.T) {
	t.Parallel()
	w := bareWorld(t, "")
	for url, want := range map[string]string{
		w.guardedForge("right"): "refused escrow's credentials",
		strings.Replace(w.guardedForge("right"), "://", "://dev:wrong-password@", 1): "refused escrow's credentials",
		"http://" + testrepos.FreeAddress(t) + "/x.git":                              "check its address",
		filepath.Join(w.dir, "missing.git"):                                          "does not appear to be a git repository",
	} {
		s := w.session("bot")
		s.URL = url
		said, ok := w.mate.Try("ls-remote", w.serve(s))
		w.equal("it succeeded, or printed a password", ok || strings.Contains(said, "wrong-password"), false)
		w.says(said, want)
	}
}

func TestAnApprovalIsNotReused(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "")
	w.risky()
	first := w.hold("topic")
	w.approve(first)
	w.origin.Git("update-ref", "-d", topic)
	w.hold("topic")       // a replay after a rewind
	w.hold("topic:other") // the same commits, elsewhere

	w.teammate(testrepos.Files{"theirs.txt": "theirs\n"})
	w.agent.Git("pull", "--quiet", "--rebase", "origin", "main")
	if rebased := w.hold("topic"); rebased.PatchID != first.PatchID || first.PatchID == "" {
		t.Fatalf("after a clean rebase the patch id is %q, and was %q", rebased.PatchID, first.PatchID)
	}
	w.agent.Commit("One more byte", testrepos.Files{testrepos.ReleaseWorkflow: testrepos.Risky()[testrepos.ReleaseWorkflow] + " "})
	w.equal("a changed patch has the same id", w.hold("topic").PatchID == first.PatchID, false)
}

func TestARefusalSaysWhatToDo(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "")
	w.risky()
	said := w.refused("held", "topic")
	record := w.latest(ledger.Held)
	w.says(said, "nothing has reached origin", testrepos.ReleaseWorkflow, record.Findings[0].Rule,
		"git escrow approve "+record.Short(), "[remote rejected] topic -> topic (held for approval as "+record.Short()+")")
}

func TestTheRealRemoteIsHeard(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "")
	w.hook("post-receive", `printf 'Open a pull request: https://forge.example/new \033[2J\n'`)
	harmless(w.agent, "one")
	said := strings.Replace(w.push("topic"), "^[", `\x1b`, 1) // a newer git has disarmed it already
	w.says(said, `remote: Open a pull request: https://forge.example/new \x1b[2J`)

	w.hook("pre-receive", "echo 'the token lacks the workflow scope'; exit 1")
	harmless(w.agent, "two")
	w.says(w.refused("not taken by origin", "topic"), "the token lacks the workflow scope")
	w.equal("recorded as released", len(w.records(ledger.Released)), 1)
	w.risky()
	record, before := w.hold("topic"), w.origin.Git("for-each-ref")
	after, _ := w.tryApprove(record)
	w.says(after.Reason, "the token lacks the workflow scope")
	w.equal("the refs, attestations included", w.origin.Git("for-each-ref"), before)
}
