package profile

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"example.com/git-escrow/internal/facts"
	"example.com/git-escrow/internal/ledger"
)

func rollout(id, folder, words string) string {
	return fmt.Sprintf("{\"type\": \"session_meta\", \"payload\": {\"id\": %q, \"cwd\": %q}}\n%q\n", id, folder, words)
}

func TestAnAgentSeesOnlyThisProject(t *testing.T) {
	long := "/" + strings.Repeat("a", 220)
	u := newUser(t, map[string]string{
		".codex/sessions/2026/01/01/a.jsonl": rollout("1", project+"/web", "our talk"), ".codex/sessions/2026/01/01/b.jsonl": rollout("2", project+"2", "theirs"),
		".codex/archived_sessions/c.jsonl": rollout("3", "/other", "theirs"), ".codex/sessions/d.jsonl": "theirs\n", ".codex/memories/MEMORY.md": "theirs",
		".codex/history.jsonl":       `{"session_id": "1", "text": "our prompt"}` + "\n" + `{"session_id": "2", "text": "theirs"}` + "\n",
		".codex/session_index.jsonl": `{"id": "2", "thread_name": "theirs"}` + "\n",

		".claude/projects/-src-app/a.jsonl": "our talk", ".claude/projects/-other/b.jsonl": "theirs", ".claude/file-history/2/a": "theirs", ".claude/plans/a.md": "theirs",
		".claude/history.jsonl": `{"project": "/src/app", "display": "our prompt"}` + "\n" + `{"project": "/other", "display": "theirs"}` + "\n",
		".claude.json":          `{"projects": {"/other": {"lastPrompt": "theirs"}}, "githubRepoPaths": {"theirs": []}}`,

		".gemini/projects.json": `{"projects": {"/theirs/app": "app", "/src/app": "app-1"}}`, ".gemini/tmp/app/chats/b.json": "theirs",
		".gemini/tmp/app-1/chats/a.json": "our talk", ".gemini/tmp/app-1/logs.json": "our prompt",

		".local/share/opencode/opencode.db": "theirs", ".local/state/opencode/prompt-history.jsonl": "theirs",
	})
	for _, agent := range Builtin() {
		if u.wantNone(u.enter(agent).all(), "theirs"); agent != "opencode" {
			u.want(u.enter(agent).all(), "our talk", "our prompt")
		}
		for _, elsewhere := range []string{"/new/app", long} {
			u.wantNone(u.enterAt(agent, elsewhere).all(), "theirs", "our talk", "our prompt")
		}
	}
	u.want(u.read(".gemini/tmp/app-2/.project_root"), "/new/app")
}

func TestConversationsAreKeptAndOtherProjectsAreLeftAlone(t *testing.T) {
	const resumed, theirs, prompts = ".codex/sessions/a.jsonl", ".codex/sessions/b.jsonl", ".codex/history.jsonl"
	u := newUser(t, map[string]string{resumed: rollout("1", project, "first"), theirs: rollout("2", "/other", "theirs"), prompts: `{"session_id": "2"}` + "\n"})
	s := u.enter("codex")
	s.write(resumed, s.read(resumed)+"\"second\"\n\"unfinished")
	s.write(".codex/sessions/2026/new.jsonl", rollout("3", project, "new"))
	s.write(prompts, `{"session_id": "3", "text": "asked"}`+"\n"+`{"session_id": "2", "text": "planted"}`+"\n")
	s.write(theirs, rollout("4", project, "planted"))
	s.write(".codex/sessions/forged.jsonl", rollout("5", "/other", "planted"))
	_, lost, err := s.Leave(t.Context(), facts.Actor{Name: "agent"}, "", "")
	u.must(err)
	u.want(fmt.Sprint(lost), "b.jsonl is not kept", "forged.jsonl is not kept")
	if u.read(resumed) != rollout("1", project, "first")+"\"second\"\n" || u.read(".codex/sessions/2026/new.jsonl") != rollout("3", project, "new") {
		t.Errorf("the resumed conversation is %q", u.read(resumed))
	}
	u.want(u.read(prompts), `{"session_id": "2"}`, "asked")
	u.wantNone(u.read(prompts)+u.read(theirs)+u.read(".codex/sessions/forged.jsonl"), "planted")
}

func TestMemoryServesLaterTasksAndWaitsForTheRest(t *testing.T) {
	for _, c := range [][2]string{
		{"claude", ".claude/projects/-src-app/memory/MEMORY.md"}, {"claude", ".claude/CLAUDE.md"},
		{"gemini", ".gemini/tmp/app/memory/MEMORY.md"}, {"gemini", ".gemini/GEMINI.md"},
	} {
		agent, name := c[0], c[1]
		u := newUser(t, map[string]string{name: "- old\n- wrong\n", ".gemini/tmp/app/.project_root": project})
		first, beside := u.enter(agent), u.enter(agent)
		first.edit(name, "- wrong\n", "- first\n")
		beside.edit(name, "- old\n", "- old\n- beside\n")
		first.leave()
		beside.leave()
		u.wantNone(u.read(name)+u.enterAt(agent, "/other").all(), "- first", "- beside")

		u.write(name, u.read(name)+"- outside\n")
		idle, later := u.enter(agent), u.enter(agent)
		if records, _ := idle.leave(); len(records) > 0 {
			t.Error("a task that wrote no memory is held")
		}
		later.edit(name, "- first\n", "- first\n- later\n")
		later.leave()
		held, err := u.door.boundary.Ledger().Records(t.Context(), ledger.Filter{States: []ledger.State{ledger.Held}})
		if u.must(err); len(held) != 1 {
			t.Fatalf("%d actions wait", len(held))
		}
		u.approve(held...)
		u.want(u.read(name), "- old\n", "- first\n", "- beside\n", "- outside\n", "- later\n")
		u.wantNone(u.read(name), "wrong", "git-escrow")
	}
}

func TestMemoryThatIsDiscardedOrTakenBackIsGone(t *testing.T) {
	const name = ".claude/projects/-src-app/memory/a.md"
	u := newUser(t, nil)
	for _, discarded := range []bool{true, false} {
		s := u.enter("claude")
		s.write(name, "planted")
		if records, _ := s.leave(); discarded {
			u.must(u.door.boundary.Discard(t.Context(), records[0].ID, "dev", ""))
		} else {
			s = u.enter("claude")
			u.must(os.Remove(s.path(name)))
			s.leave()
		}
		u.wantNone(u.enter("claude").all(), "planted")
	}
}

func TestCodexKeepsAMemoryForEachProject(t *testing.T) {
	u := newUser(t, nil)
	s := u.enter("codex")
	s.write(".codex/memories/MEMORY.md", "learned")
	s.leave()
	u.want(u.enter("codex").all(), "learned")
	u.wantNone(u.enterAt("codex", "/other").all()+u.read(".codex/memories/MEMORY.md"), "learned")
}
