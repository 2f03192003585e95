package facts

import (
	"example.com/git-escrow/internal/text"
)

// A Commit is one commit that is judged.
type Commit struct {
	ID      string   `json:"id" doc:"The commit's id."`
	Parents []string `json:"parents" doc:"The ids of its parents."`
	Author  string   `json:"author" doc:"The name and address that it claims. Never a reason to allow."`
	Subject string   `json:"subject" doc:"The first line of its message, with secrets masked."`
	Signed  bool     `json:"signed" doc:"Whether it carries a signature, checked or not."`
	Secrets []Secret `json:"secrets" doc:"Secrets in its message and headers."`

	Trailers []Trailer `json:"trailers,omitempty" doc:"The trailers of its message. Its author writes them, so they prove nothing."`
}

// A Change is what one commit, or the net change, does to one path.
type Change struct {
	Path    text.Raw `json:"path" doc:"The path, byte for byte, unless it holds a secret: that part is masked."`
	Folded  string   `json:"folded" doc:"The path as a forgiving file system reads it: lower case, without ignorable characters or trailing dots."`
	Commit  string   `json:"commit" doc:"The commit that makes the change; empty if only the net change has it."`
	Net     bool     `json:"net" doc:"Whether this is the path's entry in the net change."`
	Status  string   `json:"status" doc:"added, modified or deleted. A rename is a deletion and an addition."`
	OldMode string   `json:"old_mode" doc:"The git mode before; empty for an addition."`
	NewMode string   `json:"new_mode" doc:"The git mode after; empty for a deletion."`
	OldBlob string   `json:"old_blob" doc:"The object id before; empty for an addition."`
	NewBlob string   `json:"new_blob" doc:"The object id after; empty for a deletion."`
	Size    int64    `json:"size" doc:"The new size in bytes."`

	Binary    bool     `json:"binary" doc:"Whether the new content is not text."`
	Unscanned bool     `json:"unscanned" doc:"Whether the new content was too large to scan, or has more secrets than are listed."`
	Link      text.Raw `json:"link" doc:"The target, if the path is now a symlink."`
	Collides  text.Raw `json:"collides" doc:"Another path in the same tree that folds to the same as a name which this change adds, or the guarded path that this may be a Windows short name of."`
	LFS       string   `json:"lfs" doc:"The SHA-256 of the real content, if the new content is a Git LFS pointer."`
	Secrets   []Secret `json:"secrets" doc:"Secrets that the change adds."`
	Hidden    []Hidden `json:"hidden" doc:"Text that the change adds and a reader would not see."`

	CI       *CI         `json:"ci,omitempty" doc:"What the change means to CI, if anything."`
	Manifest *Manifest   `json:"manifest,omitempty" doc:"What the change does to a package, tool or editor file, if it is one."`
	Policy   *PolicyFile `json:"policy,omitempty" doc:"The text of a policy file under .escrow/, if this is its net change."`
	Content  *Content    `json:"content,omitempty" doc:"The text, if a rule reads or parses this path."`
	Local    *Local      `json:"local,omitempty" doc:"How the path stands in the checkout, for a task's file changes."`
}

// A Secret says where a secret is. Its value is never a fact.
type Secret struct {
	Rule  string `json:"rule" doc:"The format that matched, or known-value for a secret that the task read."`
	Line  int    `json:"line" doc:"The line in the new content or the message; 0 for a name."`
	Weak  bool   `json:"weak" doc:"Whether the format is a guess that harmless text can match, such as a random string after the word key."`
	Where string `json:"where" doc:"content, path, message, ref, tag or option."`
}

// Hidden says where text is kept from a reader.
type Hidden struct {
	Kind string `json:"kind" doc:"bidi, tag, zero-width, variation-run or off-screen."`
	Line int    `json:"line" doc:"The first line of that kind in the new content."`
}

// A PolicyFile is the text of a repository's settings or rules, around a net change.
type PolicyFile struct {
	Before string `json:"before" doc:"The text before; empty if it was not a plain file."`
	After  string `json:"after" doc:"The text after; empty if it is not a plain file."`
	Unread bool   `json:"unread" doc:"Whether both are left out, since one is too large or holds a secret."`
}

// A Manifest says what a change does to a file that some tool runs or obeys.
type Manifest struct {
	Role       string  `json:"role" doc:"What the file is to the tools that read it, such as package, lockfile or agent-settings; empty for any other file."`
	Unreadable string  `json:"unreadable" doc:"Why the new content could not be read, if so."`
	Entries    []Entry `json:"entries" doc:"What differs in meaning. Spacing, key order and line ends make no entry."`
	Format     string  `json:"format" doc:"For new binary content, what its first bytes say: media, text, archive, program or unknown."`
}

// An Entry is one difference between the old and the new form of a file.
type Entry struct {
	Kind   string `json:"kind" doc:"What sort of thing differs, such as install-script, dependency, source, host or setting."`
	Name   string `json:"name" doc:"The script, package, host or setting."`
	Status string `json:"status" doc:"added, modified or deleted."`
	Old    string `json:"old" doc:"The start of the old value, where that is safe to show."`
	New    string `json:"new" doc:"The start of the new value, where that is safe to show."`
	Line   int    `json:"line" doc:"The line in the new content; 0 if it is not known."`
}
