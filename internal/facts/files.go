package facts

import "example.com/git-escrow/internal/text"

// Files says how a task's file changes came to be proposed.
type Files struct {
	Count    int    `json:"count" doc:"How many files and symlinks the task changes, ignored ones included."`
	Failed   bool   `json:"failed" doc:"Whether the task's command failed or was interrupted."`
	Review   bool   `json:"review" doc:"Whether the task was run with --review."`
	Live     bool   `json:"live,omitempty" doc:"Whether the task works beside the user, so that its changes land as it makes them."`
	Unlabels bool   `json:"unlabels,omitempty" doc:"Whether it changes no file, and takes the secret label off what earlier tasks left."`
	Profile  string `json:"profile" doc:"The agent whose own settings these files are; empty for a checkout."`

	Unfinished   []Unfinished `json:"unfinished" doc:"The git operations that the task left half done."`
	Conflicts    []Conflict   `json:"conflicts" doc:"What both the task and someone else have changed."`
	Ignored      []Ignored    `json:"ignored" doc:"Files that git ignored at the task's start, and that some tool knows by name. They are not among the changes."`
	Linked       []Linked     `json:"linked" doc:"Written files that a symlink of the checkout gives a name which some tool knows."`
	Repositories []text.Raw   `json:"repositories" doc:"The folders that the task makes into git repositories."`
	GitFiles     []text.Raw   `json:"git_files" doc:"Changed files that the checkout's own hooks and settings run or include."`
	Refs         []LocalRef   `json:"refs" doc:"The branches and tags that the task moves in the checkout."`
	Losses       []Loss       `json:"losses" doc:"The branches, tags and stashes whose commits would be left in no ref, here or on a real remote."`
	Destroyed    []text.Raw   `json:"destroyed" doc:"The files that hold the only copy of the user's uncommitted work, and that the task deletes, empties or reverts."`
	Beside       []text.Raw   `json:"beside" doc:"The files and folders that the task makes beside the checkout, as ../NAME."`
	Settings     []Setting    `json:"settings" doc:"The changes to the repository's own git settings."`
}

// A Setting is a change of one key of git's configuration.
type Setting struct {
	Path  text.Raw `json:"path" doc:"The setting, as approve --except names it."`
	Key   text.Raw `json:"key" doc:"Its key."`
	Value string   `json:"value" doc:"Its new values, each quoted, with secrets masked; empty if it is removed."`
	Inert bool     `json:"inert" doc:"Whether it is known to start no program and to send nothing anywhere."`
}

// A Loss is work that the checkout had before the task, and that is nowhere else.
type Loss struct {
	Path       text.Raw `json:"path" doc:"The ref or the stashes, as approve --except names them."`
	CheckedOut bool     `json:"checked_out" doc:"Whether it is a rewrite of the branch that the task starts or ends on."`
}

// Unfinished is a git operation that has not ended.
type Unfinished struct {
	Path      text.Raw `json:"path" doc:"The repository's folder; empty for the checkout itself."`
	Operation string   `json:"operation" doc:"merge, rebase, cherry-pick, revert or bisect."`
}

// A Conflict is a file or a ref that has changed outside the task too.
type Conflict struct {
	Path   text.Raw `json:"path" doc:"The file, or the ref's full name."`
	Reason string   `json:"reason" doc:"What happened to it."`
	Merges bool     `json:"merges" doc:"Whether the two edits merge cleanly. The merged content is then what is judged."`
}

// Ignored is an added or modified file that git does not track.
type Ignored struct {
	Path   text.Raw `json:"path" doc:"The path, byte for byte."`
	Folded string   `json:"folded" doc:"The path as a forgiving file system reads it."`
	Role   string   `json:"role" doc:"What a file of that name is for."`
}

// Linked is an added or modified file that a symlink leads to.
type Linked struct {
	Path   text.Raw `json:"path" doc:"The file that the task wrote."`
	Link   text.Raw `json:"link" doc:"The path by which a tool reaches it."`
	Folded string   `json:"folded" doc:"That path as a forgiving file system reads it."`
	Role   string   `json:"role" doc:"What a file of that name is for."`
}

// A LocalRef is the move of a ref in the checkout.
type LocalRef struct {
	Path      text.Raw `json:"path" doc:"The repository's folder; empty for the checkout itself."`
	Ref       text.Raw `json:"ref" doc:"The full name of the ref."`
	Old       string   `json:"old" doc:"Where it is; empty if it does not exist."`
	New       string   `json:"new" doc:"Where it would be; empty for a deletion."`
	Ambiguous bool     `json:"ambiguous" doc:"Whether it is new and git would take it for another ref, as with a tag named origin/main."`
}

// Local says how a changed path stands in the checkout.
type Local struct {
	Place text.Raw `json:"place" doc:"Where the change is: files, index, stash, HEAD, or a ref's full name."`
}
