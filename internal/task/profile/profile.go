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
// seen nor kept. docs/profiles.md describes it as a user writes it.
type Profile struct {
	Name    string `toml:"-"` // the agent's command
	Version int    `toml:"version"`

	Variables []string `toml:"variables"` // globs of those that carry in, unless they name a secret
	Set       []string `toml:"set"`       // entries of the environment; a value may start with ~/
	Above     []string `toml:"above"`     // instructions that it reads in the folders above a checkout
	Context   []string `toml:"context"`   // how the texts start that it sends as the user's, and that are no prompt

	Managed      string                    `toml:"managed"`       // the folder of the administrator's settings
	Defaults     map[string]map[string]any `toml:"defaults"`      // TOML files in it, with what they say unless the administrator does
	DefaultsFlag string                    `toml:"defaults_flag"` // takes one of them as NAME=VALUE, in a sandbox with no mounts

	Uses      []string                 `toml:"uses"` // common providers; its own need not be listed
	APIs      map[string][]model.Route `toml:"apis"`
	Providers map[string]Provider      `toml:"providers"`
	Folders   map[string]Folder        `toml:"folders"` // by their path in the home folder
}

// A Provider serves models. Its keys go to its hosts and to no other.
type Provider struct {
	Hosts   config.Places `toml:"hosts"` // base URLs
	APIs    *[]string     `toml:"apis"`  // whose routes it has; all, if this is not set
	Routes  []model.Route `toml:"routes"`
	Dropped []model.Route `toml:"dropped"` // telemetry

	URLVariables    []string `toml:"url_variables"`
	KeyVariables    []string `toml:"key_variables"`
	HeaderVariables []string `toml:"header_variables"` // hold lines of "Name: value"
	PublicKeys      []string `toml:"public_keys"`
}

// A Folder holds an agent's state. Its paths are relative to it, and in some
// {project} stands for the name that the agent gives the project.
type Folder struct {
	MovedTo string `toml:"moved_to"` // where it is if the variable in this is set
	Naming  string `toml:"naming"`   // how a project gets its name: "path" or "marker"

	Instructions string   `toml:"instructions"` // a file that the agent reads as a prompt, and adds memory to
	Override     string   `toml:"override"`     // one that it reads instead, unless that is blank
	Settings     []string `toml:"settings"`     // globs; copied in, and changes are proposed
	Generated    []string `toml:"generated"`    // parts of those that the agent rewrites at each start
	Memory       []string `toml:"memory"`       // folders; like settings, but later tasks see the changes at once
	Mixed        string   `toml:"mixed"`        // Claude Code's file of both state and settings

	Installed     []string `toml:"installed"`     // too large to copy, and so read-only
	Copied        []string `toml:"copied"`        // files whose changes are dropped
	Conversations []string `toml:"conversations"` // folders that are shared with the host
	Logs          []Log    `toml:"logs"`
	Private       []string `toml:"private"` // folders that only the project's tasks share

	Logins []string `toml:"logins"` // files of which the task sees only what Models name
	Models []Source `toml:"models"`

	Servers      []ServerSource `toml:"servers"`
	ServerLogins []mcp.Logins   `toml:"server_logins"`
}

// A Log is a set of files with a JSON object on each line, to which the agent
// appends for all projects. A task sees the lines of its own project.
type Log struct {
	Files        string `toml:"files"`        // a glob
	Whole        bool   `toml:"whole"`        // a file is one conversation, which its first line describes
	Project      string `toml:"project"`      // the field with the folder that the agent worked in
	Conversation string `toml:"conversation"` // the field with the conversation's id

	ours bool // its files are the project's by where they lie
}

// A Source says where files keep base URLs, keys and logins. A field is a path
// with dots, in which * stands for any name.
type Source struct {
	Files    []string `toml:"files"`
	At       string   `toml:"at"`       // the table in which the other fields lie
	When     string   `toml:"when"`     // a field that must be true
	Provider string   `toml:"provider"` // if empty, the table's own name

	Variables    bool     `toml:"variables"` // the table sets variables
	URLs         []string `toml:"urls"`
	Keys         []string `toml:"keys"`
	KeyVariables []string `toml:"key_variables"` // fields that name the variable with a key
	Shown        []string `toml:"shown"`         // fields of a login that are no secret

	Tokens   standin.Tokens `toml:"tokens"`
	TokenURL config.Place   `toml:"token_url"`
	Lock     string         `toml:"lock"` // the folder that the agent makes while it refreshes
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
