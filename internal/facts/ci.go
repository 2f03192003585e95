package facts

import "example.com/git-escrow/internal/text"

// CI says what a change means to continuous integration. It holds names and
// places, never the text of a script or a condition.
type CI struct {
	System        string      `json:"system" doc:"The system or tool that reads the file, such as github, gitlab or goreleaser; empty for a file that jobs only run."`
	Kind          string      `json:"kind" doc:"workflow, action or pipeline (read into jobs); config (another CI system's); release or service (a release tool's or hosted service's settings); file (anything else)."`
	Edit          string      `json:"edit" doc:"How far the file's meaning changes: none (comments, layout, line ends), versions (bare version numbers in a config) or other."`
	Unreadable    string      `json:"unreadable" doc:"Why the new content cannot be understood; empty if it can."`
	WasUnreadable string      `json:"was_unreadable" doc:"Why the old content cannot be understood; empty if it can."`
	Switches      string      `json:"switches" doc:"The folder of workflows that a forge stops or starts reading because this file's folder comes or goes."`
	Jobs          []JobChange `json:"jobs" doc:"The jobs that the change adds, removes or alters. An action is one job."`
	Traits        []Trait     `json:"traits" doc:"What the new content does, for a file that is not read into jobs."`
	RunBy         []Caller    `json:"run_by" doc:"Jobs that run a part of the file that changes, before or after; privileged ones first, and at most 20."`
	Reach         *Reach      `json:"reach,omitempty" doc:"Where those jobs run the file; absent if none is known to."`
	Bundle        *Bundle     `json:"bundle,omitempty" doc:"Set if the file is built code that an action runs."`
}

// A JobChange is one job before and after a change.
type JobChange struct {
	ID      string   `json:"id" doc:"The job's id: the new one, if it is renamed."`
	Line    int      `json:"line" doc:"The line of its first new or altered step, else its own; 0 if that is not in the new content."`
	Before  *Job     `json:"before,omitempty" doc:"The old form; absent for a new job."`
	After   *Job     `json:"after,omitempty" doc:"The new form; absent for a removed job."`
	Differs []string `json:"differs" doc:"What differs, if it has both forms: id, file, triggers, permissions, secrets, privileges, traits, steps, pins (the refs of actions), reach (it is privileged, and runs on more branches), or another of its keys. Display names and time-outs do not count."`
	Reach   *Reach   `json:"reach,omitempty" doc:"Where its new form runs."`
}

// A Reach says on which branches a change takes effect with no merge and no tag.
// A * at the end of a name stands for any rest. What is not understood is a lone *.
type Reach struct {
	Runs       []string `json:"runs" doc:"The branches from which it can run, by a push, a pull request or a start by hand."`
	Privileged []string `json:"privileged" doc:"Those of them where it has a privilege, or feeds a job that runs there and has one."`
}

// A Job says what a job can do.
type Job struct {
	ID          string       `json:"id" doc:"Its id."`
	Line        int          `json:"line" doc:"The line where it starts."`
	Privileges  []string     `json:"privileges" doc:"Why it is privileged: publishes, feeds (a job that publishes), secret, environment, write, outsider, called (by a privileged job). Empty if it is not."`
	Triggers    []Trigger    `json:"triggers" doc:"The events that start it."`
	Outsiders   []string     `json:"outsiders" doc:"Its events and its callers' that outsiders control, and that run with the repository's rights."`
	Open        bool         `json:"open" doc:"Whether any outsider can start it, with no condition, label, environment or earlier job in the way."`
	Permissions []Permission `json:"permissions" doc:"What its token may do, from its own block or the workflow's."`
	Limited     bool         `json:"limited" doc:"Whether a permissions block applies. Without one, the forge's default does."`
	Secrets     []string     `json:"secrets" doc:"The secrets that it uses, other than the built-in token. A * stands for all, or for one chosen at run time."`
	Environment string       `json:"environment" doc:"The environment that it names, if any."`
	Needs       []string     `json:"needs" doc:"The ids of the jobs that it waits for, in lower case."`
	Conditional bool         `json:"conditional" doc:"Whether a condition can keep it from running."`
	Runners     []Runner     `json:"runners" doc:"The labels of the machines that it runs on, with a matrix expanded."`
	Images      []Use        `json:"images" doc:"The container images that it runs."`
	Actions     []Use        `json:"actions" doc:"The actions, workflows and includes that it takes from other repositories."`
	Steps       []Step       `json:"steps" doc:"Its steps, with nested ones in line."`
	Traits      []Trait      `json:"traits" doc:"What it is seen to do."`
}

// A Trigger is an event that starts a job.
type Trigger struct {
	Event   string   `json:"event" doc:"The event's name."`
	Filters []string `json:"filters" doc:"Its filters, such as tags: v*."`
	Line    int      `json:"line" doc:"The line that names it."`
	Wider   bool     `json:"wider" doc:"In the new form: whether it is new, or may fire or take input where the old one did not."`
}

// A Permission is one right of a job's token.
type Permission struct {
	Scope string `json:"scope" doc:"Such as contents or id-token; * for all."`
	Level string `json:"level" doc:"read or write."`
	Line  int    `json:"line" doc:"The line that grants it."`
}

// A Runner is a label that selects a machine.
type Runner struct {
	Label  string `json:"label" doc:"The label in lower case, or the expression that gives it."`
	Hosted bool   `json:"hosted" doc:"Whether it names one of the forge's own throw-away machines."`
	Known  bool   `json:"known" doc:"Whether some job had the label before the change."`
	Line   int    `json:"line" doc:"The line that names it."`
}

// A Use is code from elsewhere: an action or an image.
type Use struct {
	Name     string `json:"name" doc:"Its name without the ref, in lower case."`
	Owner    string `json:"owner" doc:"Who publishes it; empty for an official image or the forge's own template."`
	Ref      string `json:"ref" doc:"The commit, digest, tag or branch that is asked for."`
	Pin      string `json:"pin" doc:"What that ref is: hash, version or branch."`
	Known    bool   `json:"known" doc:"Whether some job used that owner's code before the change."`
	Standing string `json:"standing,omitempty" doc:"For a bumped action, what its repository says of the ref: released, young, moved, untagged, off-branch or unanswered. Absent if it was not asked."`
	Line     int    `json:"line" doc:"The line that names it."`
}

// A Step is one step of a job.
type Step struct {
	Name    string `json:"name" doc:"The action that it uses, or the first program that it runs."`
	Line    int    `json:"line" doc:"The line where it starts."`
	Matched bool   `json:"matched" doc:"Whether the job's other form has the same step, pins aside."`
}

// A Trait is something that a job or a file is seen to do.
type Trait struct {
	Kind    string `json:"kind" doc:"Such as publishes, remote-script or untrusted-script. docs/rules.md lists them."`
	Detail  string `json:"detail" doc:"The tool, host, key or context that it concerns."`
	Line    int    `json:"line" doc:"The line where it is, or where its step starts."`
	Matched bool   `json:"matched" doc:"Whether the other form has it too. For scanner and tests in an old form: whether any job still has it."`
	Known   bool   `json:"known" doc:"Whether some job had it before the change."`
}

// A Caller is a job that runs a file.
type Caller struct {
	Path       text.Raw `json:"path" doc:"The CI file that defines the job."`
	Job        string   `json:"job" doc:"The job's id."`
	Part       string   `json:"part" doc:"What changes, such as target release or script build; empty for the whole file."`
	Privileges []string `json:"privileges" doc:"Why the job is privileged; empty if it is not. For a CI file that does not parse it is unreadable, and there is no id."`
}

// A Bundle is an action's committed build.
type Bundle struct {
	Action  text.Raw `json:"action" doc:"The action's metadata file."`
	Sources bool     `json:"sources" doc:"Whether source code or a lockfile of the action changes with it."`
}

// MergeCheck is what a forge calls escrow's check on pull requests. No job's id can have the slash.
const MergeCheck = "git-escrow/merge"
