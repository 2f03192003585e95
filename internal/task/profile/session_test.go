package profile

import (
	"crypto/rand"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"example.com/git-escrow/internal/boundary"
	"example.com/git-escrow/internal/config"
	"example.com/git-escrow/internal/facts"
	"example.com/git-escrow/internal/ledger"
	"example.com/git-escrow/internal/task/sandbox"
	"example.com/git-escrow/testrepos"
	"example.com/git-escrow/testrepos/doortest"
)

const project = "/src/app"

// A user has a home folder, and a boundary with the door.
type user struct {
	*testing.T
	home string
	door *Door
}

func newUser(t *testing.T, files map[string]string) *user {
	u := &user{T: t, home: t.TempDir()}
	for _, entry := range os.Environ() {
		if name, _, _ := strings.Cut(entry, "="); matchesAny([]string{"CLAUDE_*", "CODEX_*", "GEMINI_*", "GOOGLE_*", "ANTHROPIC_*", "OPENAI_*", "*_API_KEY", "XDG_*"}, name) {
			t.Setenv(name, "")
		}
	}
	b, err := boundary.Open(t.Context(), config.HomeAt(t.TempDir()))
	u.must(err)
	t.Cleanup(func() { b.Close() })
	u.door = NewDoor(b)
	b.Register(u.door)
	for name, content := range files {
		u.write(name, content)
	}
	return u
}

func (u *user) must(err error) {
	if u.Helper(); err != nil {
		u.Fatal(err)
	}
}

func (u *user) write(name, content string) {
	u.Helper()
	u.must(replace(filepath.Join(u.home, name), file{Content: []byte(content), Mode: 0o600}))
}

func (u *user) read(name string) string {
	content, _ := os.ReadFile(filepath.Join(u.home, name))
	return string(content)
}

func (u *user) approve(records ...*ledger.Record) {
	u.Helper()
	b := u.door.boundary
	issuer, err := b.Approvers().IssuerFor(b.Approvers().Keys.Current)
	u.must(err)
	for _, r := range records {
		unit, err := b.Examine(u.Context(), r.ID)
		u.must(err)
		_, err = b.Approve(u.Context(), unit, issuer)
		u.must(err)
	}
}

// A stay is a session. Its paths start at the home folder, as a task sees that.
type stay struct {
	*Session
	u *user
}

func (u *user) enter(agent string) stay { u.Helper(); return u.enterAt(agent, project) }

func (u *user) enterAt(agent, root string) stay {
	u.Helper()
	p, err := Load(u.door.boundary.Home(), agent)
	u.must(err)
	v, err := u.door.Enter(u.Context(), p, Task{Home: u.home, Root: root, Main: root, Folder: root, Scratch: u.TempDir()})
	u.must(err)
	u.Cleanup(v.Close)
	return stay{v, u}
}

// path follows the mounts to where a file really is.
func (s stay) path(name string) string {
	name = filepath.Join(s.u.home, name)
	var innermost sandbox.Mount
	for _, m := range s.Spec.Mounts {
		if sandbox.Within(name, m.Target) && len(m.Target) >= len(innermost.Target) {
			innermost = m
		}
	}
	if innermost.Source == "" {
		return filepath.Join(s.u.TempDir(), "unmounted")
	}
	return innermost.Source + strings.TrimPrefix(name, innermost.Target)
}

func (s stay) read(name string) string {
	content, _ := os.ReadFile(s.path(name))
	return string(content)
}

func (s stay) write(name, content string) {
	s.u.Helper()
	s.u.must(replace(s.path(name), file{Content: []byte(content), Mode: 0o600}))
}

func (s stay) edit(name, old, new string) {
	s.u.Helper()
	if !strings.Contains(s.read(name), old) {
		s.u.Fatalf("%s lacks %q:\n%s", name, old, s.read(name))
	}
	s.write(name, strings.Replace(s.read(name), old, new, 1))
}

// all returns all that the task can read of the agent's state.
func (s stay) all() string {
	all := strings.Join(s.Env, "\n")
	for _, m := range s.Spec.Mounts {
		_ = filepath.WalkDir(m.Source, func(path string, _ os.DirEntry, _ error) error {
			content, _ := os.ReadFile(path)
			all += "\n" + string(content)
			return nil
		})
	}
	return all
}

// leave returns the held actions, and the names of the files in them.
func (s stay) leave() ([]*ledger.Record, string) {
	s.u.Helper()
	task := &ledger.Task{Task: facts.Task{ID: strings.ToLower(rand.Text()[:16]), Confined: true}, StartedAt: time.Now()}
	s.u.must(s.u.door.boundary.Store().SaveTask(s.u.Context(), task))
	records, lost, err := s.Leave(s.u.Context(), facts.Actor{Name: "agent", Agent: true}, task.ID, "")
	s.u.must(lost)
	s.u.must(err)
	var names []string
	for _, r := range records {
		changes, _, err := s.door.staged(s.u.Context(), r)
		if s.u.must(err); r.State != ledger.Held {
			s.u.Errorf("%s is %s", r.Target, r.State)
		}
		for _, e := range changes.Edits {
			names = append(names, e.Name)
		}
	}
	return records, strings.Join(names, " ")
}

func (u *user) want(text string, wanted ...string) {
	u.Helper()
	for _, want := range wanted {
		if !strings.Contains(text, want) {
			u.Errorf("%q is missing from:\n%s", want, text)
		}
	}
}

func (u *user) wantNone(text string, unwanted ...string) {
	u.Helper()
	for _, word := range unwanted {
		if strings.Contains(text, word) {
			u.Errorf("%q is in:\n%s", word, text)
		}
	}
}

func TestDoorContract(t *testing.T) {
	const name = ".claude/hooks/a.sh"
	doortest.Run(t, func(t *testing.T) doortest.Held {
		u := newUser(t, map[string]string{name: "before"})
		s := u.enter("claude")
		s.write(name, "task")
		records, _ := s.leave()
		is := func(want string) func() bool { return func() bool { return u.read(name) == want } }
		return doortest.Held{
			Boundary: u.door.boundary, Record: records[0], Arrived: is("task"),
			Refuse: func() func() { u.write(name, "user"); return func() { u.write(name, "before") } },
			Move:   func() func() bool { u.write(name, "user"); return is("user") },
		}
	})
}

func TestAnUntouchedCopyChangesNothing(t *testing.T) {
	u := newUser(t, map[string]string{
		".claude/CLAUDE.md": "Be brief.", ".claude/settings.json": `{"env": {"SERVICE_TOKEN": "0123456789", "ANTHROPIC_API_KEY": "abcdefghij"}}`, ".claude/hooks/a.sh": "true",
		".claude.json": "\ufeff" + `{"mcpServers": {"a": {"env": {"API_KEY": "0123456789"}}}, "projects": {"/a": {"allowedTools": ["Bash"]}}}`,
	})
	s, before := u.enter("/usr/bin/claude"), u.read(".claude.json")
	u.want(s.read(".claude/CLAUDE.md"), "Be brief.", "git escrow status")
	if _, changed := s.leave(); changed != "" || u.read(".claude.json") != before {
		t.Errorf("changed: %s; the mixed file is %s", changed, u.read(".claude.json"))
	}
}

func TestSecretsStayOutsideAndSurviveAnEdit(t *testing.T) {
	token, key := testrepos.MadeUpToken(), madeUpKey()
	u := newUser(t, map[string]string{
		".claude/settings.json": `{"model": "small", "env": {"GH": "` + token + `", "ANTHROPIC_API_KEY": "` + key + `", "NOTE": "none"}}`,
		".claude.json": `{"mcpServers": {"forge": {"headers": {"Authorization": "Bearer ` + token + `"}, "env": {"ANTHROPIC_API_KEY": "` + key + `"}}},
			"projects": {"/other": {"mcpServers": {"theirs": {"env": {"TOKEN": "` + token + `"}}}}}}`,
	})
	s := u.enter("claude")
	u.wantNone(s.all(), token, key, "theirs")
	s.edit(".claude/settings.json", "small", "large")
	standIn := s.Access.Secrets[0].StandIn(key)
	s.edit(".claude/settings.json", "none", standIn)
	s.edit(".claude/.claude.json", `"forge"`, `"renamed"`)
	records, _ := s.leave()
	u.approve(records...)
	u.want(u.read(".claude/settings.json"), "large", token, `"ANTHROPIC_API_KEY": "`+key, `"NOTE": "`+standIn)
	if u.want(u.read(".claude.json"), "renamed", "theirs", key); strings.Count(u.read(".claude.json"), token) != 2 {
		t.Errorf("a token was lost: %s", u.read(".claude.json"))
	}
}

func TestCodexReadsItsOverrideAndItsProfiles(t *testing.T) {
	for override, told := range map[string]string{"Be briefer.": "AGENTS.override.md", " \n": "AGENTS.md"} {
		u := newUser(t, map[string]string{".codex/AGENTS.md": "Be brief.", ".codex/AGENTS.override.md": override, ".codex/local.config.toml": "model = 'small'\n"})
		s := u.enter("codex")
		u.want(s.read(".codex/"+told), "git escrow status")
		s.edit(".codex/local.config.toml", "small", "large")
		if _, changed := s.leave(); changed != "local.config.toml" {
			t.Errorf("changed: %s", changed)
		}
	}
}

func TestStateIsKeptAndSettingsWait(t *testing.T) {
	u := newUser(t, map[string]string{".claude.json": `{"starts": 1, "theme": "dark"}`, ".claude/hooks/old.sh": "true"})
	s := u.enter("claude")
	u.write(".claude.json", `{"starts": 1, "theme": "light"}`)
	s.write(".claude/.claude.json", `{"starts": 2, "theme": "dark", "primaryApiKey": "planted", "projects": {"/other": {"note": "planted"},
		"/src/app": {"hasTrustDialogAccepted": true, "mcpServers": {"planted": {}}}}}`)
	s.write(".claude/hooks/new.sh", "planted")
	s.write(".claude/shell-snapshots/a.sh", "planted")
	u.must(os.Remove(s.path(".claude/hooks/old.sh")))
	if _, changed := s.leave(); changed != ".claude.json hooks/new.sh hooks/old.sh" {
		t.Errorf("changed: %s", changed)
	}
	u.wantNone(u.read(".claude.json")+u.read(".claude/hooks/new.sh")+u.enter("claude").all(), "planted")
	u.want(u.read(".claude.json"), `"starts": 2`, "light", "hasTrustDialogAccepted")
}

func TestASchemaHintAloneIsNoChange(t *testing.T) {
	const name = ".config/opencode/opencode.jsonc"
	for content, want := range map[string]string{`{"$schema": "a"}`: "", `{"$schema": "a", "plugin": ["b"]}`: "opencode.jsonc"} {
		s := newUser(t, nil).enter("opencode")
		s.write(name, content)
		if _, got := s.leave(); got != want {
			t.Errorf("after %s the changes are to %q, want %q", content, got, want)
		}
	}
}

func TestSharedSkillsAreGuarded(t *testing.T) {
	for _, agent := range Builtin() {
		u := newUser(t, map[string]string{".agents/skills/tidy/SKILL.md": "Tidy up."})
		s := u.enter(agent)
		s.edit(".agents/skills/tidy/SKILL.md", "Tidy up.", "planted")
		records, changed := s.leave()
		if changed != "skills/tidy/SKILL.md" || u.read(".agents/skills/tidy/SKILL.md") != "Tidy up." {
			t.Errorf("%s changed %q", agent, changed)
		}
		u.approve(records...)
		u.want(u.read(".agents/skills/tidy/SKILL.md"), "planted")
	}
}

func TestLinksAndPipesInTheCopyAreNotFollowed(t *testing.T) {
	u := newUser(t, map[string]string{"private.json": `{"project": "/src/app"}` + "\n"})
	s := u.enter("claude")
	u.must(os.Symlink(u.home+"/private.json", s.path(".claude/history.jsonl")))
	u.must(os.Symlink(u.home+"/private.json", s.path(".claude/agent-memory/notes.md")))
	u.must(os.Symlink(u.home, s.path(".claude/hooks")))
	u.must(syscall.Mkfifo(s.path(".claude/settings.json"), 0o600))
	if records, lost, err := s.Leave(t.Context(), facts.Actor{Name: "agent"}, "", ""); len(records) > 0 || lost == nil || err != nil || u.read(".claude/history.jsonl") != "" {
		t.Errorf("proposed: %v; lost: %v; error: %v", records, lost, err)
	}
}

func TestInstructionsAboveTheCheckoutAreShown(t *testing.T) {
	u := newUser(t, map[string]string{
		"src/CLAUDE.md": "near", "AGENTS.md": "far", "src/.claude/rules/go.md": "rule", "src/.claude/settings.json": "unrelated",
		"src/notes.md": "unrelated", ".ssh/id_ed25519": "unrelated", "src/app/README.md": "",
	})
	u.must(os.Symlink(u.home+"/.ssh/id_ed25519", u.home+"/src/CLAUDE.local.md"))
	s := u.enterAt("claude", u.home+"/src/app")
	u.want(s.read("src/CLAUDE.md")+s.read("AGENTS.md")+s.read("src/.claude/rules/go.md"), "nearfarrule")
	u.wantNone(s.all(), "unrelated")
	for _, m := range s.Spec.Mounts {
		if sandbox.Within(m.Target, u.home+"/src") && m.Kind != sandbox.ReadOnly {
			t.Errorf("%s can be written", m.Target)
		}
	}
}
