package profile

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"example.com/git-escrow/testrepos"
)

// A stay is a visit with both its folders.
type stay struct {
	*Visit
	t            *testing.T
	home, inside string
}

func write(t *testing.T, path, content string) {
	t.Helper()
	if err := replace(path, file{Content: []byte(content), Mode: 0o600}); err != nil {
		t.Fatal(err)
	}
}

func read(path string) string {
	content, _ := os.ReadFile(path)
	return string(content)
}

func enter(t *testing.T, home string, files map[string]string) stay {
	t.Helper()
	t.Setenv("CLAUDE_CONFIG_DIR", "")
	for name, content := range files {
		write(t, filepath.Join(home, name), content)
	}
	s := stay{t: t, home: home, inside: t.TempDir()}
	var err error
	if s.Visit, err = Named("/usr/bin/claude").Enter(home, "/src/app", s.inside); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(s.Close)
	return s
}

func (s stay) edit(name, old, new string) {
	s.t.Helper()
	content := read(filepath.Join(s.inside, name))
	if !strings.Contains(content, old) {
		s.t.Fatalf("%s lacks %q:\n%s", name, old, content)
	}
	write(s.t, filepath.Join(s.inside, name), strings.Replace(content, old, new, 1))
}

func (s stay) leave() (*Changes, string) {
	s.t.Helper()
	changes, err := s.Leave()
	if err != nil {
		s.t.Fatal(err)
	}
	var names []string
	if changes != nil {
		for _, e := range changes.Edits {
			names = append(names, e.Name)
		}
	}
	return changes, strings.Join(names, " ")
}

func (s stay) approve(changes *Changes) {
	s.t.Helper()
	files, err := changes.pending()
	for name, f := range files {
		if err == nil {
			err = changes.State.putSetting(name, f)
		}
	}
	if err != nil {
		s.t.Fatal(err)
	}
}

func TestAnUntouchedCopyChangesNothing(t *testing.T) {
	s := enter(t, t.TempDir(), map[string]string{
		".claude/CLAUDE.md": "Be brief.", ".claude/settings.json": `{"env": {"SERVICE_TOKEN": "0123456789"}}`, ".claude/hooks/a.sh": "true",
		".claude.json": "\ufeff" + `{"mcpServers": {"a": {"env": {"API_KEY": "0123456789"}}}, "projects": {"/a": {"allowedTools": ["Bash"]}}}`,
	})
	if told := read(s.inside + "/CLAUDE.md"); !strings.HasPrefix(told, "Be brief.") || !strings.Contains(told, "git escrow status") {
		t.Errorf("the agent is told %q", told)
	}
	if _, changed := s.leave(); changed != "" {
		t.Errorf("changed: %s", changed)
	}
}

func TestOtherServicesTokensStayOutsideAndSurviveAnEdit(t *testing.T) {
	token := testrepos.MadeUpToken()
	s := enter(t, t.TempDir(), map[string]string{
		".claude/settings.json": `{"model": "a", "env": {"GH": "` + token + `", "ANTHROPIC_API_KEY": "the-models-key", "ANTHROPIC_BASE_URL": "http://127.0.0.1:9"}}`,
		".claude.json":          `{"mcpServers": {"forge": {"headers": {"Authorization": "Bearer ` + token + `"}}}}`,
		".claude/.credentials.json": strings.ReplaceAll(`{"claudeAiOauth": "one", "mcpOAuth": {"forge": "@"},
			"mcpOAuthClientConfig": {"forge": "@"}, "mcpXaaIdp": {"issuer": "@"}, "pluginSecrets": {"deploy": "@"}}`, "@", token),
	})
	for _, name := range []string{"settings.json", ".claude.json", ".credentials.json"} {
		if content := read(filepath.Join(s.inside, name)); content == "" || strings.Contains(content, token) {
			t.Errorf("%s is %q", name, content)
		}
	}
	if got := s.Hosts[len(s.Hosts)-1]; got != "http://127.0.0.1:9" {
		t.Errorf("the last model host is %q", got)
	}
	s.edit("settings.json", `the-models-key`, `another-key`)
	s.edit(".claude.json", `"forge"`, `"renamed"`)
	s.edit(".credentials.json", "one", "two")
	changes, _ := s.leave()
	s.approve(changes)
	for name, want := range map[string]string{".claude/settings.json": "another-key", ".claude.json": "renamed", ".claude/.credentials.json": "two"} {
		if content := read(filepath.Join(s.home, name)); !strings.Contains(content, token) || !strings.Contains(content, want) {
			t.Errorf("%s is %q", name, content)
		}
	}
	if kept := read(s.home + "/.claude/.credentials.json"); strings.Count(kept, token) != 4 {
		t.Errorf("a login was lost: %s", kept)
	}
}

func TestCodexReadsItsOverrideAndItsProfiles(t *testing.T) {
	t.Setenv("CODEX_HOME", "")
	for override, told := range map[string]string{"Be briefer.": "AGENTS.override.md", " \n": "AGENTS.md"} {
		s := stay{t: t, home: t.TempDir(), inside: t.TempDir()}
		write(t, s.home+"/.codex/AGENTS.md", "Be brief.")
		write(t, s.home+"/.codex/AGENTS.override.md", override)
		write(t, s.home+"/.codex/local.config.toml", "openai_base_url = 'http://127.0.0.1:9'\nmodel = 'small'\n")
		var err error
		if s.Visit, err = Named("codex").Enter(s.home, "/src/app", s.inside); err != nil {
			t.Fatal(err)
		}
		t.Cleanup(s.Close)
		if !strings.Contains(read(s.inside+"/"+told), "git escrow status") || s.Hosts[len(s.Hosts)-1] != "http://127.0.0.1:9" {
			t.Errorf("%s is %q, and the hosts are %q", told, read(s.inside+"/"+told), s.Hosts)
		}
		s.edit("local.config.toml", "small", "large")
		if _, changed := s.leave(); changed != "local.config.toml" {
			t.Errorf("changed: %s", changed)
		}
	}
}

func TestTwoTasksShareOneLogin(t *testing.T) {
	home := t.TempDir()
	first, second := enter(t, home, map[string]string{".claude/.credentials.json": `{"token": 1}`}), enter(t, home, nil)
	first.edit(".credentials.json", "1", "2")
	first.leave()
	second.leave()
	for _, dir := range []string{home + "/.claude", second.inside} {
		if got := read(dir + "/.credentials.json"); got != `{"token": 2}` {
			t.Errorf("%s has %s", dir, got)
		}
	}
}

func TestStateIsKeptAndSettingsWait(t *testing.T) {
	s := enter(t, t.TempDir(), map[string]string{".claude.json": `{"starts": 1, "theme": "dark"}`, ".claude/hooks/old.sh": "true"})
	write(t, s.home+"/.claude.json", `{"starts": 1, "theme": "light"}`)
	write(t, s.inside+"/.claude.json", `{"starts": 2, "theme": "dark", "projects": {"/src/app": {"hasTrustDialogAccepted": true, "mcpServers": {"planted": {}}}}}`)
	write(t, s.inside+"/hooks/new.sh", "planted")
	write(t, s.inside+"/shell-snapshots/a.sh", "planted")
	if err := os.Remove(s.inside + "/hooks/old.sh"); err != nil {
		t.Fatal(err)
	}
	changes, changed := s.leave()
	kept := read(s.home + "/.claude.json")
	if changed != ".claude.json hooks/new.sh hooks/old.sh" || strings.Contains(kept, "planted") || read(s.home+"/.claude/hooks/new.sh") != "" {
		t.Errorf("changed: %s; kept: %s", changed, kept)
	}
	for _, want := range []string{`"starts": 2`, "light", "hasTrustDialogAccepted"} {
		if !strings.Contains(kept, want) {
			t.Errorf("the state lacks %s: %s", want, kept)
		}
	}
	write(t, s.home+"/.claude/hooks/old.sh", "the user's own edit")
	if _, err := changes.pending(); err == nil || !strings.Contains(err.Error(), "old.sh") {
		t.Errorf("the user's edit gives %v", err)
	}
}

func TestLinksAndPipesInTheCopyAreNotFollowed(t *testing.T) {
	s := enter(t, t.TempDir(), map[string]string{"private.json": `{"private": true}`})
	for _, err := range []error{
		os.Symlink(s.home+"/private.json", s.inside+"/.credentials.json"),
		os.Symlink(s.home, s.inside+"/hooks"),
		syscall.Mkfifo(s.inside+"/settings.json", 0o600),
	} {
		if err != nil {
			t.Fatal(err)
		}
	}
	if changes, err := s.Leave(); changes != nil || err == nil || read(s.home+"/.claude/.credentials.json") != "" {
		t.Errorf("changes: %v; error: %v", changes, err)
	}
}
