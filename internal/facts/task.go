package facts

import (
	"time"

	"example.com/git-escrow/internal/text"
)

// A Task is what is known of the run that an action belongs to.
type Task struct {
	ID       string   `json:"id" doc:"The task's id."`
	Confined bool     `json:"confined" doc:"Whether the agent ran in the sandbox."`
	Sandbox  string   `json:"sandbox,omitempty" doc:"What confined it: namespaces, landlock or seatbelt."`
	Scope    Scope    `json:"scope" doc:"What the task is for."`
	Labels   []string `json:"labels" doc:"The labels that the task has gained: secret, untrusted."`
	Lineage  []Event  `json:"lineage" doc:"What gave it those labels, in order."`
	Allowed  []string `json:"allowed" doc:"Destinations that a person allowed for the rest of the task."`
	Mirrors  []string `json:"mirrors,omitempty" doc:"The package mirrors in the user's own settings, each as its scheme and host. One at a forge is there with its path too, and one that Cargo knows by name as cargo:NAME."`
}

// A Scope limits a task. An empty list sets no limit.
type Scope struct {
	Branches []string `json:"branches" doc:"Globs of the branches that it may push."`
	Paths    []string `json:"paths" doc:"Globs of the paths that it may change."`
}

// An Event is one step in a task's lineage.
type Event struct {
	Time   time.Time `json:"time" doc:"When it happened."`
	Kind   string    `json:"kind" doc:"read, lost, inherit, fetch, reply or write."`
	Source text.Raw  `json:"source" doc:"The path in the checkout, or the URL without its query."`
	Label  string    `json:"label" doc:"The label that it gave the task, if any."`
}

// The labels that a task can gain. They never come off.
const (
	LabelSecret    = "secret"
	LabelUntrusted = "untrusted"
)

// The kinds of event.
const (
	EventRead    = "read"    // the task opened a file that holds secrets
	EventLost    = "lost"    // escrow was killed while it watched such a file
	EventInherit = "inherit" // it read what an earlier task with the secret label left
	EventFetch   = "fetch"   // it got text from the network
	EventReply   = "reply"   // it got a secret in a reply
	EventWrite   = "write"   // it changed a file
)
