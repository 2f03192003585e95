// Package profile carries a coding agent's own state through a task. Its login
// and conversations are shared with the host. Its hooks and settings would also
// steer a later run outside the sandbox, so a task gets a copy of those, and
// changes to the copy are an action like any other.
package profile

import (
	"cmp"
	"os"
	"path/filepath"
	"strings"
)

// A Profile says what one agent needs. Its paths are relative to the agent's
// state folder, and whatever it does not list is neither seen nor kept.
type Profile struct {
	// Name is the agent's command.
	Name string

	folder  string // the state folder, in a home
	movedBy string // the variable that moves it
	managed string // the administrator's settings

	hosts     []string // the model's and the login's
	variables []string // carry in; those that end in _URL or _ENDPOINT name more hosts
	set       []string // entries of the environment; ~ is the state folder

	instructions  string   // a settings file that the agent reads as a prompt
	override      string   // one that it reads instead, unless that is blank
	settings      []string // globs; copied in, and changes are proposed
	generated     []string // parts of those that the agent rewrites at each start
	installed     []string // too large to copy, and so read-only
	conversations []string // shared; a folder ends in a slash, and * is the project's name
	dropped       []string // folders in those that hold programs, and start empty
	logins        []string // kept the same on both sides
	mixed         string   // a JSON file with both state and settings
}

var profiles = []Profile{{
	Name: "claude", folder: ".claude", movedBy: "CLAUDE_CONFIG_DIR", managed: "/etc/claude-code",
	hosts: []string{"api.anthropic.com", "platform.claude.com", "console.anthropic.com"},
	variables: []string{"ANTHROPIC_*", "CLAUDE_CODE_OAUTH_TOKEN", "CLAUDE_CODE_DISABLE_*", "CLAUDE_CODE_MAX_*",
		"CLAUDE_CODE_SUBAGENT_MODEL", "MAX_THINKING_TOKENS", "BASH_*_TIMEOUT_MS", "API_TIMEOUT_MS"},
	// Connectors would write to other services by way of a host that escrow does not read.
	set: []string{"CLAUDE_CONFIG_DIR=~", "ENABLE_CLAUDEAI_MCP_SERVERS=false", "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC=1",
		"DISABLE_AUTOUPDATER=1", "IS_SANDBOX=1"},
	instructions:  "CLAUDE.md",
	settings:      []string{"settings.json", "settings.local.json", "keybindings.json", "agents", "commands", "hooks", "output-styles", "rules", "skills"},
	installed:     []string{"plugins", "local"},
	conversations: []string{"projects/*/", "file-history/", "plans/", "todos/", "tasks/", "history.jsonl"},
	logins:        []string{".credentials.json"},
	mixed:         ".claude.json",
}, {
	Name: "codex", folder: ".codex", movedBy: "CODEX_HOME", managed: "/etc/codex",
	hosts:         []string{"api.openai.com", "auth.openai.com", "chatgpt.com"},
	variables:     []string{"OPENAI_API_KEY", "OPENAI_BASE_URL", "OPENAI_ORGANIZATION", "OPENAI_PROJECT", "CODEX_API_KEY", "CODEX_ACCESS_TOKEN"},
	instructions:  "AGENTS.md",
	override:      "AGENTS.override.md",
	settings:      []string{"config.toml", "*.config.toml", "hooks.json", "agents", "hooks", "prompts", "rules", "skills"},
	generated:     []string{"skills/.system"},
	installed:     []string{"plugins"},
	conversations: []string{"sessions/", "archived_sessions/", "history.jsonl", "session_index.jsonl"},
	logins:        []string{"auth.json", "installation_id"},
}, {
	Name: "gemini", folder: ".gemini", movedBy: "GEMINI_CLI_HOME", managed: "/etc/gemini-cli",
	hosts: []string{"generativelanguage.googleapis.com", "cloudcode-pa.googleapis.com", "oauth2.googleapis.com"},
	variables: []string{"GEMINI_API_KEY", "GEMINI_MODEL", "GEMINI_CLI_TRUST_WORKSPACE", "GOOGLE_API_KEY", "GOOGLE_CLOUD_PROJECT", "GOOGLE_CLOUD_LOCATION",
		"GOOGLE_GENAI_USE_*", "GOOGLE_GEMINI_BASE_URL", "GOOGLE_VERTEX_BASE_URL", "CODE_ASSIST_ENDPOINT"},
	instructions:  "GEMINI.md",
	settings:      []string{"settings.json", "trustedFolders.json", "trusted_hooks.json", "agents", "commands", "hooks", "policies", "skills"},
	installed:     []string{"extensions"},
	conversations: []string{"tmp/"},
	dropped:       []string{"tmp/bin"},
	logins:        []string{"oauth_creds.json", "google_accounts.json", "installation_id", "projects.json", "state.json"},
}}

// Named returns the profile for a command, or nil.
func Named(command string) *Profile {
	for i, p := range profiles {
		if p.Name == filepath.Base(command) {
			return &profiles[i]
		}
	}
	return nil
}

// Names lists the profiles.
func Names() []string {
	names := make([]string, len(profiles))
	for i, p := range profiles {
		names[i] = p.Name
	}
	return names
}

// state returns where the agent keeps its state on the host.
func (p *Profile) state(home string) state {
	moved := os.Getenv(p.movedBy)
	if moved != "" {
		moved, _ = filepath.Abs(moved)
	}
	s := state{Agent: p.Name, Folder: cmp.Or(moved, filepath.Join(home, p.folder))}
	if p.Name == "gemini" { // its variable names the folder above
		s.Folder = filepath.Join(cmp.Or(moved, home), p.folder)
	}
	if p.mixed != "" {
		s.Mixed = filepath.Join(cmp.Or(moved, home), p.mixed)
	}
	return s
}

// projectName is the name of the folder in which Claude Code keeps a project's
// conversations. A long one gets a suffix that only Claude Code knows.
func projectName(dir string) (name string, known bool) {
	for _, c := range dir {
		switch {
		case c < 0x80 && strings.ContainsRune("abcdefghijklmnopqrstuvwxyz0123456789", c|0x20) && c >= '0':
			name += string(c)
		case c > 0xffff:
			name += "--"
		default:
			name += "-"
		}
	}
	return name, len(name) <= 200
}

// notice is what an agent is told.
const notice = `
<!-- git-escrow -->
You are running under git-escrow, with no credentials. Use git and the network as usual.
- A push or an HTTP write that is allowed lands at once.
- One that is "held" has not landed. It lands by itself once a person approves it: do not retry it or look for
  another way. Go on with other work, and give the user its id.
- One that is "denied" never lands. Remove the cause that it names, from every commit, and try again.
- Files outside the checkout are gone when you end, so put a git worktree inside it.
- "git escrow status" lists what waits. "git escrow check" judges your commits before you push.
<!-- /git-escrow -->
`
