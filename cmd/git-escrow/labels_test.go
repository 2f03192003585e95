package main

import (
	"strings"
	"testing"

	"example.com/git-escrow/testrepos"
)

// disguise reads a secret, and prints it in a form that no scanner knows.
const disguise = "tr a-zA-Z n-za-mN-ZA-M < app.log | sed 's/./& /g'"

func newLabelWorld(t *testing.T) *taskWorld {
	t.Parallel()
	w := newTaskWorld(t)
	w.work.Commit("Ignore", testrepos.Files{".gitignore": "app.log\nout/\n"})
	w.user("git push -q origin HEAD")
	w.work.Write(testrepos.Files{"app.log": "GITHUB_TOKEN=" + testrepos.MadeUpToken() + "\n"})
	return w
}

func (w *taskWorld) user(script string) { w.Helper(); w.exits(exitDone, "sh", "-ec", script) }

// pushing returns a script that pushes a new commit with what a command prints, and touches no file.
func pushing(command, branch string) string {
	return `git push -q origin $(git commit-tree -p origin/HEAD -m "Note $(` + command + `)" origin/HEAD^{tree}):refs/heads/` + branch
}

func (w *taskWorld) wantPushHeld(script string, flags ...string) {
	w.Helper()
	said, _ := w.command(taskArgs(script, flags...)...).CombinedOutput()
	if w.wantAll(string(said), "which had read a secret", "(after-secret)"); w.origin.Tip("refs/heads/leak") != "" {
		w.Error("the push landed")
	}
}

func TestALabelOutlivesItsTask(t *testing.T) {
	const onBranch = "git switch -qc side; " + disguise + " > n; git add n; git commit -qm N; git switch -q -"
	for name, c := range map[string]struct {
		hide, flag, user, copy, send string
	}{
		"in a file":             {hide: disguise + " > n", send: "git switch -qc leak; git add n; git commit -qm N; git push origin leak"},
		"in place":              {hide: disguise + " > n", flag: "--in-place", send: pushing("cat n", "leak")},
		"in an atomic task":     {hide: disguise + " > n", flag: "--atomic", send: pushing("cat n", "leak")},
		"in an ignored folder":  {hide: "mkdir -p out/a; " + disguise + " > out/a/n", send: pushing("cat out/a/n", "leak")},
		"in a symlink":          {hide: `ln -s "$(` + disguise + `)" n`, send: pushing("readlink n", "leak")},
		"in a commit":           {hide: onBranch, send: "git push origin side:leak"},
		"in a commit's message": {hide: `git branch side $(git commit-tree -p HEAD -m "$(` + disguise + `)" HEAD^{tree})`, send: "git push origin side:leak"},
		"in the index":          {hide: disguise + " > n; git add n; rm n", send: pushing("git show :n", "leak")},
		"in a stash":            {hide: disguise + " >> README.md; git stash -q", send: pushing("git show stash:README.md", "leak")},
		"in a copy":             {hide: disguise + " > n", copy: "rev n > m; rm n", send: pushing("cat m", "leak")},
		"in a moved folder":     {hide: "mkdir a; " + disguise + " > a/n", copy: "mv a b", send: pushing("cat b/n", "leak")},
		"in a copy from git":    {hide: onBranch, copy: "git show side:n | rev > m", send: pushing("cat m", "leak")},
		"after git gc":          {hide: onBranch, user: "git gc -q", send: pushing("git show side:n", "leak")},
		"in the user's commit": {
			hide: disguise + " > n", user: "git switch -qc side; echo more >> n; git add n; git commit -qm N; git switch -q -", send: "git push origin side:leak",
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := newLabelWorld(t)
			w.user("git remote set-head origin -a")
			w.wantAll(w.task(exitDone, c.hide, strings.Fields(c.flag)...), "git escrow labels")
			if w.user(c.user); c.copy != "" {
				w.task(exitDone, c.copy)
			}
			w.wantPushHeld(c.send)
		})
	}
}

func TestALabelOutlivesItsTaskInTheAgentsState(t *testing.T) {
	for name, c := range map[string]struct{ profile, folder, file string }{
		"a shared conversation": {"claude", "$(echo ~/.claude/projects/*)/a", "1.jsonl"},
		"a copied conversation": {"codex", "~/.codex/sessions/2026", "1.jsonl"},
		"a private folder":      {"codex", "~/.codex/memories", "notes"},
	} {
		t.Run(name, func(t *testing.T) {
			w, file := newLabelWorld(t), c.folder+"/"+c.file
			w.user("git remote set-head origin -a")
			const first = `printf '{"payload": {"cwd": "%s"}}\n' "$PWD"`
			w.wantAll(w.task(exitDone, "mkdir -p "+c.folder+"; ("+first+"; "+disguise+") > "+file, "--profile", c.profile), "git escrow labels")
			w.task(exitDone, pushing("ls "+c.folder, "other"), "--profile", c.profile)
			w.wantPushHeld(pushing("cat "+file, "leak"), "--profile", c.profile)
			w.user("git-escrow labels --approve --yes")
			w.task(exitDone, pushing("cat "+file, "approved"), "--profile", c.profile)
		})
	}
}

func TestAMovedFolderKeepsItsLabel(t *testing.T) {
	const folder = "~/.codex/memories/"
	w := newLabelWorld(t)
	w.user("git remote set-head origin -a")
	w.task(exitDone, "mkdir "+folder+"a; "+disguise+" > "+folder+"a/n", "--profile", "codex")
	w.task(exitDone, "mv "+folder+"a "+folder+"b", "--profile", "codex")
	w.wantPushHeld(pushing("cat "+folder+"b/n", "leak"), "--profile", "codex")
}

func TestMemoryKeepsALabelUntilItIsApproved(t *testing.T) {
	w := newLabelWorld(t)
	w.user("git remote set-head origin -a")
	w.task(exitHeld, disguise+" >> ~/.gemini/GEMINI.md", "--profile", "gemini")
	w.wantPushHeld(pushing("head -n 1 ~/.gemini/GEMINI.md", "leak"), "--profile", "gemini")
	w.user("git-escrow approve --yes " + w.theOnly("files", "held").ID)
	w.task(exitDone, pushing("echo more", "approved"), "--profile", "gemini")
}

func TestOtherWorkGoesOnBesideALabel(t *testing.T) {
	w := newLabelWorld(t)
	w.task(exitDone, "git switch -qc side; "+disguise+" > n; cp README.md copy; git add n copy; git commit -qm N; git switch -q -; "+disguise+" > loose")
	said := w.task(exitDone, "git status --short; git log --oneline; git switch -qc topic; echo more >> README.md; git commit -qam More; git push origin topic")
	if strings.Contains(said, "label") || w.origin.Tip("refs/heads/topic") == "" {
		t.Errorf("the push did not simply land:\n%s", said)
	}
	w.wantAll(w.exits(exitDone, "git-escrow", "labels"), "file loose", "commit ")
}

func TestAPersonTakesALabelOff(t *testing.T) {
	const commit, push = "git switch -qc leak; git add n; git commit -qm N; ", "git push origin leak"
	for name, approve := range map[string]func(*taskWorld){
		"by approving the task's files": func(w *taskWorld) {
			w.task(exitHeld, disguise+" > n", "--review")
			w.user("git-escrow approve --yes " + w.theOnly("files", "held").ID)
		},
		"by approving its push": func(w *taskWorld) {
			w.task(exitHeld, disguise+" > n; "+commit+push+" || true")
			w.user("git-escrow approve --yes " + w.theOnly("push", "held").ID + "; echo more >> n")
		},
		"by approving a later task's push": func(w *taskWorld) {
			w.task(exitDone, disguise+" > n")
			w.task(exitHeld, commit+push+" || true")
			w.user("git-escrow approve --yes " + w.theOnly("push", "held").ID)
		},
		"by pushing it": func(w *taskWorld) {
			w.task(exitDone, disguise+" > n")
			w.user(commit + push)
		},
		"by restoring the file": func(w *taskWorld) {
			w.task(exitDone, disguise+" >> README.md")
			w.user("git restore README.md; touch n")
		},
		"by approving the list": func(w *taskWorld) {
			w.task(exitDone, disguise+" > n; "+commit+"mkdir out; cp n out/")
			w.wantAll(w.exits(exitDone, "git-escrow", "labels", "--approve", "--yes"), "take the secret label off")
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := newLabelWorld(t)
			approve(w)
			w.wantAll(w.exits(exitDone, "git-escrow", "labels"), "nothing here has a label")
			w.task(exitDone, "git log -p >/dev/null; cat n README.md > m; git switch -qc topic; git add m; git commit -qm M; git push origin topic")
		})
	}
}

func TestAPushThatNobodySawKeepsTheLabel(t *testing.T) {
	w := newLabelWorld(t)
	w.write(testrepos.Files{"escrow/config.toml": "[lineage]\ntrusted = ['" + w.origin.Dir + "']\n"})
	w.task(exitDone, "git switch -qc topic; "+disguise+" > n; git add n; git commit -qm N; git push origin topic")
	w.wantAll(w.exits(exitDone, "git-escrow", "labels"), "file n")
}
