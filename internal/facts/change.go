package facts

import "example.com/git-escrow/internal/text"

// A Commit is one commit that is judged.
type Commit struct {
	ID      string   `json:"id" doc:"The commit's id."`
	Parents []string `json:"parents" doc:"The ids of its parents."`
	Author  string   `json:"author" doc:"The name and address that it claims. Never a reason to allow."`
	Subject string   `json:"subject" doc:"The first line of its message, with secrets masked."`
	Signed  bool     `json:"signed" doc:"Whether it carries a signature, checked or not."`
	Secrets []Secret `json:"secrets" doc:"Secrets in its message and headers."`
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
