package overlay

import (
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"example.com/git-escrow/internal/git"
	"example.com/git-escrow/internal/text"
	"example.com/git-escrow/overlay/internal/gitstate"
	"example.com/git-escrow/overlay/internal/nofollow"
)

// chooseMoves keeps the differences between the state that the task found and the one that it left.
func (g *stager) chooseMoves(found *foundRepo, b *stagedRepo) error {
	start := git.LocalState{}
	if found.start != nil {
		start = found.start.state
	}
	// Refs belong to the first of the work trees that share them.
	shared := !b.IsNew() && slices.ContainsFunc(g.stage.Repos, func(r *repoChange) bool { return r.CommonDir == b.CommonDir })
	for key := range found.State {
		file, ok := strings.CutPrefix(key, git.KeyOperation)
		if !ok || git.OperationName(file) == "" {
			continue
		}
		// An operation that the user began is theirs to end, unless the task went on with it.
		if start[key] != "" {
			marker := filepath.Join(string(b.GitDir), file)
			if g.copy.GitOriginal(marker) == nil { // it is in a reftable, and has its message beside it
				marker = filepath.Join(string(b.GitDir), "MERGE_MSG")
			}
			if touched, err := g.copy.TouchedGit(g.ctx, marker); err != nil {
				return err
			} else if !touched {
				continue
			}
		}
		b.Unfinished = append(b.Unfinished, git.OperationName(file))
	}
	slices.Sort(b.Unfinished)
	b.Unfinished = slices.Compact(b.Unfinished)
	skipped := map[string]bool{}
	for _, m := range gitstate.Differences(start, found.State) {
		key := string(m.Key)
		inIndex := strings.HasPrefix(key, git.KeyIndex)
		if inIndex && !strings.Contains(string(m.Old), git.FlagSkip) && setting(b.settings, "core.sparsecheckout") != "true" {
			// The flag would hide the file's changes from git status.
			m.New = text.Raw(strings.ReplaceAll(string(m.New), git.FlagSkip, git.FlagNone))
			skipped[gitstate.PlaceOf(found.path, key)] = m.Old == m.New
		}
		switch {
		case m.Old == m.New, found.now[key] == string(m.New), strings.HasPrefix(key, git.KeyOperation):
		case !inIndex && strings.HasPrefix(key, "refs/") && !gitstate.IsRefName(key):
			b.Moves = append(b.Moves, m) // for checkMoves to refuse
		case shared && !inIndex && key != git.KeyHead:
		case gitstate.IsTracking(key) && !b.IsNew():
			b.Tracking = append(b.Tracking, m.Key)
		case b.IsNew() && (gitstate.IsSetting(key) || strings.HasPrefix(key, git.KeyUpstream)):
			if g.isOfPlainRemote(found, m) {
				b.Moves = append(b.Moves, m)
			}
		case gitstate.IsSetting(key) && found.now[key] == "":
			// The task sees the settings of included files as the repository's own.
			if m.Old = ""; m.New != "" {
				b.Moves = append(b.Moves, m)
			}
		default:
			b.Moves = append(b.Moves, m)
		}
	}
	// The task's sparse checkout does not come back, so neither does the absence of what it left out.
	work := &g.stage.Areas[0]
	work.Entries = slices.DeleteFunc(work.Entries, func(e entry) bool { return e.New == nil && skipped[string(e.Path)] })
	return nil
}

func (g *stager) checkMoves(b *stagedRepo, moves []git.Move) error {
	objects := b.repo.Objects(g.ctx)
	defer objects.Close()
	for _, m := range moves {
		found, err := gitstate.Needs(m)
		if err != nil {
			return err
		}
		for _, n := range found {
			if object, err := objects.Stat(n.ID); err != nil || object.ID != n.ID || n.Kind != "" && object.Type != n.Kind {
				return fmt.Errorf("%q refers to an object that is missing or of the wrong type", m.Key)
			}
		}
	}
	return nil
}

// isOfPlainRemote reports whether a setting of a new repository is the address or
// the branches of a remote, which a person sees before it is made. A submodule gets its parent's.
func (g *stager) isOfPlainRemote(found *foundRepo, m git.Move) bool {
	section, remote, name := git.Setting{Key: strings.TrimPrefix(string(m.Key), git.KeySetting)}.Parts()
	if !gitstate.IsSetting(string(m.Key)) {
		remote, _, _ = strings.Cut(string(m.New), " ")
	} else if section != "remote" || name != "url" && name != "fetch" {
		return false
	}
	isSubmodule := slices.ContainsFunc(g.found.repos, func(parent *foundRepo) bool {
		return strings.HasPrefix(parent.State[git.KeyIndex+nofollow.Relative(found.path, parent.path)], git.ModeSubmodule)
	})
	return !isSubmodule && plainURL.MatchString(found.State[git.KeySetting+"remote."+remote+".url"])
}

var plainURL = regexp.MustCompile(`^"(https?://|ssh://|git@)[\w.][\w.@:/~+-]*"$`)
