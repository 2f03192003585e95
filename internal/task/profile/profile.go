// Package profile carries a coding agent's own state through a task. The task
// gets stand-ins for the agent's keys and logins, and the conversations of its
// own project. Hooks, settings and memory would also steer a later run outside
// the sandbox, so it gets a copy of those, and changes to the copy are an action
// like any other.
package profile

import (
	"strings"

	"example.com/git-escrow/internal/config"
	"example.com/git-escrow/internal/outbox/mcp"
	"example.com/git-escrow/internal/outbox/model"
	"example.com/git-escrow/internal/outbox/standin"
)

// A Profile says what one agent needs. Whatever it does not list is neither
// seen nor kept. A field's doc tag is its manual entry.
type Profile struct {
	Name    string `toml:"-"` // the agent's command
	Version int    `toml:"version" doc:"The version of this file's format."`

	Variables []string `toml:"variables" doc:"Globs of the variables that carry in, unless the name is a secret's."`
	Set       []string `toml:"set" doc:"Variables to set, each as NAME=value. A value may start with ~/."`
	Above     []string `toml:"above" doc:"Further instruction files to show from the folders above the checkout."`
	Context   []string `toml:"context" doc:"The starts of texts that the agent itself sends as the user's, so that the queue does not show one as the task's prompt."`

	Managed      string                    `toml:"managed" doc:"The folder of an administrator's settings."`
	Defaults     map[string]map[string]any `toml:"defaults" doc:"TOML files in that folder, with values that hold unless the administrator sets them."`
	DefaultsFlag string                    `toml:"defaults_flag" doc:"The flag that takes one of those values as NAME=VALUE, for a sandbox without mounts."`

	Uses      []string                 `toml:"uses" doc:"The known providers that it uses, such as anthropic or openrouter. Those under providers need not be listed."`
	APIs      map[string][]model.Route `toml:"apis" doc:"Named lists of routes, besides anthropic, openai and google."`
	Providers map[string]Provider      `toml:"providers" doc:"A provider of models. Its keys go to its hosts and to no other."`
	Folders   map[string]Folder        `toml:"folders" doc:"A folder with the agent's state, by its path in your home. The paths below start at that folder."`
}

// A Provider serves models. Its keys go to its hosts and to no other.
type Provider struct {
	Hosts   config.Places `toml:"hosts" doc:"Its base URLs."`
	APIs    *[]string     `toml:"apis" doc:"The lists of routes that it has. Without this, all of them."`
	Routes  []model.Route `toml:"routes" doc:"Further routes below a base URL, each a method and a glob, such as POST /v2/chat/*."`
	Dropped []model.Route `toml:"dropped" doc:"The routes of telemetry, which escrow answers itself."`

	URLVariables    []string `toml:"url_variables" doc:"Variables that give further base URLs."`
	KeyVariables    []string `toml:"key_variables" doc:"Variables that hold a key."`
	HeaderVariables []string `toml:"header_variables" doc:"Variables that hold headers, one on each line."`
	PublicKeys      []string `toml:"public_keys" doc:"Keys that are nobody's own, such as a free tier's."`
}

// A Folder holds an agent's state. Its paths are relative to it, and in some
// {project} stands for the name that the agent gives the project.
type Folder struct {
	MovedTo string `toml:"moved_to" doc:"Where the folder is if a variable is set, such as $CODEX_HOME."`
	Naming  string `toml:"naming" doc:"What {project} stands for in a path: path, as in Claude Code, or marker, as in Gemini CLI."`

	Instructions string   `toml:"instructions" doc:"The file that the agent reads as a prompt. It gets escrow's lines."`
	Override     string   `toml:"override" doc:"A file that the agent reads instead, unless it is blank."`
	Settings     []string `toml:"settings" doc:"Globs of settings. The task gets a copy, and its changes are held."`
	Generated    []string `toml:"generated" doc:"The parts of those that the agent rewrites at each start."`
	Memory       []string `toml:"memory" doc:"Folders of memory. They are treated as settings, but later tasks see the changes at once."`
	Mixed        string   `toml:"mixed" doc:"Claude Code's file of both state and settings."`

	Installed     []string `toml:"installed" doc:"Folders that are too large to copy, and so are read-only."`
	Copied        []string `toml:"copied" doc:"Files whose changes are dropped."`
	Conversations []string `toml:"conversations" doc:"Folders that are shared with runs outside the sandbox."`
	Logs          []Log    `toml:"logs" doc:"Files with a JSON object on each line, which all projects share. A task sees its own project's lines."`
	Private       []string `toml:"private" doc:"Folders that only the project's tasks share."`

	Logins []string `toml:"logins" doc:"JSON files of which the task sees only the fields that models name."`
	Models []Source `toml:"models" doc:"Where the agent's files keep base URLs, keys and logins. A field is a path with dots, in which * is any name."`

	Servers      []ServerSource `toml:"servers" doc:"Where the agent's files list its MCP servers."`
	ServerLogins []mcp.Logins   `toml:"server_logins" doc:"Where the agent keeps its OAuth logins to MCP servers."`
}

// A Log is a set of files with a JSON object on each line, to which the agent
// appends for all projects. A task sees the lines of its own project.
type Log struct {
	Files        string `toml:"files" doc:"A glob of the files."`
	Whole        bool   `toml:"whole" doc:"Whether each file is one conversation, which its first line describes."`
	Project      string `toml:"project" doc:"The field with the folder that the agent worked in."`
	Conversation string `toml:"conversation" doc:"The field with the conversation's id."`

	ours bool // its files are the project's by where they lie
}

// A Source says where files keep base URLs, keys and logins. A field is a path
// with dots, in which * stands for any name.
type Source struct {
	Files    []string `toml:"files" doc:"JSON or TOML files."`
	At       string   `toml:"at" doc:"The table in them that has the other fields."`
	When     string   `toml:"when" doc:"A field that must be true."`
	Provider string   `toml:"provider" doc:"The provider whose keys these are. Without this, the table's name."`

	Variables    bool     `toml:"variables" doc:"Whether the table sets variables."`
	URLs         []string `toml:"urls" doc:"Fields with a base URL."`
	Keys         []string `toml:"keys" doc:"Fields with a key."`
	KeyVariables []string `toml:"key_variables" doc:"Fields that name the variable with a key."`
	Shown        []string `toml:"shown" doc:"Fields of a login that are no secret."`

	Tokens   standin.Tokens `toml:"tokens" doc:"The fields of an OAuth login."`
	TokenURL config.Place   `toml:"token_url" doc:"Where that login is refreshed."`
	Lock     string         `toml:"lock" doc:"The folder that the agent makes while it refreshes the login."`
}

// notice is what an agent is told.
func (t Task) notice() []byte {
	notes := ""
	if len(t.Notes) > 0 {
		notes = "This task goes on from an earlier run. The people who looked at its work wrote:\n- " + strings.Join(t.Notes, "\n- ") + "\n"
	}
	return []byte(rules + notes + "<!-- /git-escrow -->\n")
}

const rules = `
<!-- git-escrow -->
You are running under git-escrow, with no credentials. Use git and the network as usual.
- A push or an HTTP write that is allowed lands at once.
- One that is "held" has not landed. It lands by itself once a person approves it: do not retry it or look for
  another way. Go on with other work, and give the user its id.
- One that is "denied" never lands. Remove the cause that it names, from every commit, and try again.
- Files outside the checkout are gone when you end, so put a git worktree inside it.
- "git escrow status" lists what waits. "git escrow check" judges your commits before you push.
`
