package overlay

import (
	"slices"
	"strings"

	"example.com/git-escrow/internal/facts"
	"example.com/git-escrow/internal/facts/guarded"
	roles "example.com/git-escrow/internal/facts/manifest"
	"example.com/git-escrow/internal/git"
	"example.com/git-escrow/internal/text"
	"example.com/git-escrow/overlay/internal/gitstate"
	"example.com/git-escrow/overlay/internal/nofollow"
)

// facts returns what the policy is told besides the changes: names, refs and conflicts.
func (v *survey) facts() *facts.Files {
	s := v.stage
	f := &facts.Files{Live: s.Live, Failed: s.Failed, Review: s.Review, Conflicts: v.conflicts, Destroyed: v.destroyed()}
	named := gitFiles(v.repos[0].Checkout(), v.repos[0].settings)
	started := startedFiles(v.repos[0].Checkout(), v.repos[0].settings, v.options.Limits.CISize)
	judged, hasRole := map[text.Raw]bool{}, map[text.Raw]bool{}
	for _, c := range v.changes {
		judged[c.Path], hasRole[c.Path] = true, c.Manifest != nil && c.Manifest.Role != "" && c.Manifest.Role != "build-script"
	}
	for _, it := range v.files(func(*item) bool { return true }) {
		if f.Count++; it.Ignored || judged[it.Path] {
			noteName(f, string(it.Path), named, it.Ignored && it.New.IsBlob())
			if it.New.IsBlob() && !hasRole[it.Path] && !slices.Contains(f.GitFiles, it.Path) &&
				slices.ContainsFunc(started, func(name string) bool { return nofollow.Under(name, string(it.Path)) }) {
				f.GitFiles = append(f.GitFiles, it.Path)
			}
			if it.New.IsBlob() {
				noteAliases(f, string(it.Path), s.Aliases)
			}
		}
	}
	for _, dir := range s.Nested {
		if !slices.ContainsFunc(v.repos, func(b *stagedRepo) bool { return b.Path == dir && b.isPinned() }) {
			f.Repositories = append(f.Repositories, dir)
		}
	}
	for _, b := range v.repos {
		b.noteRefs(f)
		if !b.IsNew() {
			b.noteSettings(f)
		}
	}
	for i, a := range s.Areas {
		for _, it := range v.areas[i] {
			if a.Beside && it.parent == nil && it.fate != leave {
				f.Beside = append(f.Beside, "../"+it.Path)
			}
		}
	}
	return f
}

// noteName adds a changed file to the facts that go by names alone.
func noteName(f *facts.Files, name string, gitFiles []string, ignored bool) {
	if slices.ContainsFunc(gitFiles, func(named string) bool { return nofollow.Under(name, named) || nofollow.Under(named, name) }) {
		f.GitFiles = append(f.GitFiles, text.Raw(name))
	}
	if folded := guarded.Fold(name); ignored {
		if role := roles.Role(folded); role != "" {
			f.Ignored = append(f.Ignored, facts.Ignored{Path: text.Raw(name), Folded: folded, Role: role})
		}
	}
}

// isPinned reports whether a new repository is a submodule, checked out at a
// commit that its parent had recorded before the task.
func (b *stagedRepo) isPinned() bool {
	return b.IsNew() && slices.Contains(b.realTips, b.EndCommit) && !slices.ContainsFunc(b.Moves, func(m git.Move) bool { return gitstate.IsSetting(string(m.Key)) })
}

func (b *stagedRepo) noteRefs(f *facts.Files) {
	dir := b.Path
	if dir == "." {
		dir = ""
	}
	for _, operation := range b.Unfinished {
		f.Unfinished = append(f.Unfinished, facts.Unfinished{Path: dir, Operation: operation})
	}
	for _, m := range b.moves {
		if key := string(m.Key); gitstate.IsBranchOrTag(key) && !b.IsNew() {
			f.Refs = append(f.Refs, facts.LocalRef{Path: dir, Ref: m.Key, Old: string(m.Old), New: string(m.New), Ambiguous: m.Old == "" && b.isAmbiguous(key)})
		}
	}
}

// isAmbiguous reports whether git would resolve to this ref a name that means
// another: tags come before branches, and both before remote-tracking branches.
func (b *stagedRepo) isAmbiguous(ref string) bool {
	name := strings.SplitN(ref, "/", 3)[2]
	if !gitstate.IsBranch(ref) && (b.now["refs/heads/"+name] != "" || b.now["refs/"+name] != "") || name == "stash" && !gitstate.IsBranch(ref) {
		return true
	}
	return slices.ContainsFunc(b.remotes(), func(remote string) bool {
		return name == remote || b.now["refs/remotes/"+name] != "" || b.mirrored["refs/remotes/"+name] != ""
	})
}
