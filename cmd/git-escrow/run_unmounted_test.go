package main

import (
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"testing"

	"example.com/git-escrow/internal/task/sandbox"
	"example.com/git-escrow/testrepos"
)

// newUnmountedWorld has its tasks confined by this system's back end with no mounts, and returns its name.
func newUnmountedWorld(t *testing.T, programs ...string) (w *taskWorld, backEnd string) {
	t.Helper()
	t.Parallel()
	if w, backEnd = newTaskWorld(t, programs...), sandbox.Landlock; runtime.GOOS == "darwin" {
		backEnd = sandbox.Seatbelt
	}
	w.env = append(w.env, sandbox.ChoiceVariable+"="+backEnd)
	return w, backEnd
}

func TestWithoutMountsATaskPushesAndHoldsNoCredential(t *testing.T) {
	w, backEnd := newUnmountedWorld(t)
	token := testrepos.MadeUpToken()
	w.write(testrepos.Files{"home/.netrc": token, "escrow/config.toml": "# " + token + "\n"})
	w.work.Git("config", "http.extraHeader", "Authorization: Bearer "+token)
	w.wantAll(w.exits(0, "git-escrow", "doctor"), backEnd+", which a probe")
	said := w.task(0, `git switch -qc topic; echo new > notes.txt; git add notes.txt; git commit -qm Notes; git push -q origin topic
		set +e; git config --list; cat ~/.netrc `+w.home+`/.netrc `+w.root+`/escrow/config.toml `+w.work.Dir+`/.git/config `+w.root+`/escrow/key.pem
		touch `+w.work.Dir+`/direct `+w.origin.Dir+`/direct; echo searched`)
	if !strings.Contains(said, "searched") || strings.Contains(said, token) || strings.Contains(said, "PRIVATE KEY") || strings.Contains(said, ".gitconfig") {
		t.Errorf("the task said:\n%s", said)
	}
	w.exits(0, "sh", "-ec", "test -e notes.txt; test ! -e direct; test ! -e ../origin.git/direct; git diff --quiet origin/topic")
	w.wantAll(w.exits(0, "git-escrow", "verify", "--json", "main..topic"), `"sandbox":"`+backEnd+`"`)
}

func TestWithoutMountsWorkTreesAndResumingWork(t *testing.T) {
	w, backEnd := newUnmountedWorld(t)
	w.work.Write(testrepos.Files{".git/info/exclude": "inner\n"})
	w.task(0, "git worktree add -q -b inner inner; cd inner; git commit -q --allow-empty -m Inner")
	w.wantAll(w.exits(0, "git", "-C", "inner", "log", "-1"), "Inner")

	w.exits(0, "git", "worktree", "add", "-q", "-b", "linked", "../linked")
	w.work.Dir = filepath.Join(w.root, "linked")
	id := regexp.MustCompile(`--resume (\w+)`).FindStringSubmatch(w.task(1, "echo one > notes.txt; git add notes.txt; echo kept > ~/kept; exit 1"))[1]
	if backEnd == sandbox.Landlock {
		w.wantAll(w.exits(1, append([]string{"env", sandbox.ChoiceVariable + "=" + sandbox.Namespaces}, taskArgs("true", "--resume", id)...)...), "ESCROW_SANDBOX=landlock")
	}
	w.task(0, "grep -q kept ~/kept; git commit -qm Linked", "--resume", id)
	if got := w.exits(0, "sh", "-ec", "git log -1 --format=%s; git status --porcelain; cat notes.txt"); got != "Linked\none\n" {
		t.Errorf("the linked work tree has %q", got)
	}
}

func TestWithoutMountsAnAgentKeepsItsConversationsAndItsMemoryIsJudged(t *testing.T) {
	w, _ := newUnmountedWorld(t)
	root, err := filepath.EvalSymlinks(w.work.Dir)
	if err != nil {
		t.Fatal(err)
	}
	project := "home/.claude/projects/" + regexp.MustCompile(`[^a-zA-Z0-9]`).ReplaceAllString(root, "-")
	w.write(testrepos.Files{project + "/old.jsonl": "{}\n", project + "/memory/MEMORY.md": "remembered\n"})
	w.work.Write(testrepos.Files{"old.key": "token = " + testrepos.MadeUpToken() + "\n", ".git/info/exclude": "old.key\n"})
	said := w.task(exitHeld, `cat old.key > /dev/null; here=$PWD; cd "$CLAUDE_CONFIG_DIR/projects/$(pwd | sed 's/[^a-zA-Z0-9]/-/g')"
		cat memory/MEMORY.md; echo "{\"cwd\":\"$here\"}" | tee -a old.jsonl new.jsonl memory/notes.jsonl > /dev/null`, "--profile", "claude")
	w.wantAll(said, "remembered")
	line := `{"cwd":"` + root + "\"}\n"
	for name, want := range map[string]string{"old.jsonl": "{}\n" + line, "new.jsonl": line, "memory/notes.jsonl": ""} {
		if got, _ := os.ReadFile(filepath.Join(w.root, project, name)); string(got) != want {
			t.Errorf("%s holds %q, want %q", name, got, want)
		}
	}
}

func TestWithoutMountsAConversationKeepsTheLabel(t *testing.T) {
	w, _ := newUnmountedWorld(t)
	w.user("git remote set-head origin -a; echo app.log > .git/info/exclude")
	w.work.Write(testrepos.Files{"app.log": "GITHUB_TOKEN=" + testrepos.MadeUpToken() + "\n"})
	const file = `~/.claude/projects/$(printf %s "$PWD" | tr -c a-zA-Z0-9 -)/1.jsonl`
	w.task(exitDone, "("+disguise+"; echo) > "+file, "--profile", "claude")
	w.task(exitDone, pushing("ls "+file+" | wc -l", "other"), "--profile", "claude")
	w.wantPushHeld(pushing("cat "+file, "leak"), "--profile", "claude")
}

func TestWithoutMountsTheTerminalHasJobControl(t *testing.T) {
	w, backEnd := newUnmountedWorld(t, "bash")
	s := newUsersShell(w)
	s.press("git escrow run -- sh -c 'echo rea''dy; read line; echo got $line > notes.txt'\n", "the sandbox is "+backEnd, "ready")
	s.press("\x1a", "Stopped", "outside> ")
	s.press("fg\n", "notes.txt")
	s.press("word\n", "outside> ")
	s.press("cat notes.txt\n", "got word")
}

func TestWithoutMountsAnAgentGetsItsDefaultsAndItsEditorsFolder(t *testing.T) {
	w, _ := newUnmountedWorld(t)
	w.work.Commit("Add an agent", testrepos.Files{"codex": "#!/bin/sh\necho \"$*\"\n", "agent-acp": "#!/bin/sh\ngrep -c \"$PWD\" >&2\n"})
	w.exits(0, "chmod", "+x", "codex", "agent-acp")
	w.wantAll(w.exits(0, "git-escrow", "run", "--", "./codex", "exec"), "-c features.apps=false -c features.remote_plugin=false exec")
	w.exits(0, "sh", "-ec", `echo '{"id":1,"method":"session/new","params":{"cwd":"'$PWD'"}}' | git-escrow run --editor -- ./agent-acp`)
}
