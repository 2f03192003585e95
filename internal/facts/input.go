// Package facts defines the document that the policy judges. It holds data and
// no verdict. Its JSON form is a promise to people who write their own rules:
// add fields, and never rename or remove one.
package facts

import "example.com/git-escrow/internal/text"

// Version is the version of the input document.
const Version = 1

// A Kind says what sort of effect an action has.
type Kind string

// The kinds of action.
const (
	KindPush    Kind = "push"
	KindFiles   Kind = "files"
	KindRequest Kind = "request"
)

// Input is everything that the policy knows about one action.
type Input struct {
	Version int      `json:"version" doc:"The version of this document: 1."`
	Kind    Kind     `json:"kind" doc:"push, files or request."`
	Actor   Actor    `json:"actor" doc:"Who proposes the action."`
	Update  *Update  `json:"update,omitempty" doc:"The update of a ref. Absent when only content is judged."`
	Commits []Commit `json:"commits" doc:"The commits that the real remote lacks, oldest first."`
	Changes []Change `json:"changes" doc:"What each of those commits changes, and the net change."`
	Files   *Files   `json:"files,omitempty" doc:"How a task's file changes came to be proposed."`
	Request *Request `json:"request,omitempty" doc:"The HTTP request."`
	Task    *Task    `json:"task,omitempty" doc:"The task that the action belongs to."`

	Repository text.Raw `json:"repository" doc:"The repository as the log names it: the remote's URL without login or .git, or a path. For a task's files it is the checkout's path. Empty if it is not known."`

	// Source reads the content that rules ask for. It is nil in an input that was stored or sent.
	Source Source `json:"-"`

	Imported bool `json:"imported,omitempty" doc:"An approver has declared these commits an old history, whose secrets have been replaced."`

	Destination *Destination `json:"destination,omitempty" doc:"Where a task's push or request goes."`
}

// An Update is the move of one ref.
type Update struct {
	Ref        text.Raw `json:"ref" doc:"The full name of the ref."`
	Kind       string   `json:"kind" doc:"create, fast-forward, rewrite or delete."`
	Old        string   `json:"old" doc:"Where the ref is on the real remote; empty if it does not exist."`
	New        string   `json:"new" doc:"Where the ref would be; empty for a deletion."`
	Base       string   `json:"base" doc:"The commit that the net change starts from; empty for a new history."`
	Type       string   `json:"type" doc:"The type of the new object: commit, tag, tree or blob; empty for a deletion."`
	Peeled     string   `json:"peeled" doc:"The type of the new object once tags are followed."`
	DefaultRef text.Raw `json:"default_ref" doc:"The real remote's default branch, as a full name."`
	Dropped    []string `json:"dropped" doc:"The commits that the ref would lose and the default branch lacks."`
	Twin       bool     `json:"twin" doc:"Whether it is a new branch with the name of a tag that the real remote has."`
	Sync       bool     `json:"sync,omitempty" doc:"At a forge, it only brings a fork's branch up to its parent's default branch of the same name."`
	Own        bool     `json:"own" doc:"The actor left the ref where it is, released every dropped commit, and for a deletion created the ref."`
	Options    []string `json:"options" doc:"The push options that go to the real remote."`
	Secrets    []Secret `json:"secrets" doc:"Secrets in the name of a new ref, in its tag objects and in the push options."`
}
