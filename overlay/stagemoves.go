package overlay

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"example.com/git-escrow/internal/git"
	"example.com/git-escrow/internal/text"
)

// chooseMoves tells the task's moves from what it merely saw the user do.
func (g *stager) chooseMoves(found *foundRepo, b *bench) {
	start, wrote := git.LocalState{}, func(string) bool { return true }
	if found.start != nil {
		start, wrote = found.start.State, g.writtenKeys(&found.start.Checkout)
	}
	// Refs belong to the first of the work trees that share them.
	shared := !b.isNew() && slices.ContainsFunc(g.stage.Repos, func(r *repoChange) bool { return r.CommonDir == b.CommonDir })
	for key := range found.state {
		if file, ok := strings.CutPrefix(key, git.KeyOperation); ok && git.OperationName(file) != "" && wrote(key) {
			b.Unfinished = append(b.Unfinished, git.OperationName(file))
		}
	}
	slices.Sort(b.Unfinished)
	b.Unfinished = slices.Compact(b.Unfinished)
	skipped := map[string]bool{}
	for _, m := range differences(start, found.state) {
		key := string(m.Key)
		inIndex := strings.HasPrefix(key, git.KeyIndex)
		if inIndex && !strings.Contains(string(m.Old), git.FlagSkip) && setting(b.settings, "core.sparsecheckout") != "true" {
			// The flag would hide the file's changes from git status.
			m.New = text.Raw(strings.ReplaceAll(string(m.New), git.FlagSkip, git.FlagNone))
			skipped[placeOf(found.path, key)] = m.Old == m.New
		}
		switch remote, _, _ := strings.Cut(string(m.New), " "); {
		case m.Old == m.New, found.now[key] == string(m.New), strings.HasPrefix(key, git.KeyOperation):
		case !inIndex && strings.HasPrefix(key, "refs/") && !isRefName(key):
			b.Moves = append(b.Moves, m) // for checkMoves to refuse
		case !wrote(key), shared && !inIndex && key != git.KeyHead:
		case isTracking(key) && !b.isNew():
			b.Tracking = append(b.Tracking, m.Key)
		case strings.HasPrefix(key, git.KeyUpstream) && m.New != "" && remote != "." && setting(b.settings, "remote."+remote+".url") == "":
			if !b.isNew() {
				g.found.files.leaveOut("the upstream of "+strings.TrimPrefix(key, git.KeyUpstream), "the checkout has no such remote")
			}
		case isBranchOrTag(key) && m.New == "" && g.mayBePacked(b, key):
			g.found.files.leaveOut("the deletion of "+key, "git packed the checkout's refs while the task ran")
		default:
			b.Moves = append(b.Moves, m)
		}
	}
	// The task's sparse checkout does not come back, so neither does the absence of what it left out.
	work := &g.stage.Areas[0]
	work.Entries = slices.DeleteFunc(work.Entries, func(e entry) bool { return e.New == nil && skipped[string(e.Path)] })
}

// mayBePacked reports whether a ref may only seem deleted, because the user's
// git moved it into a packed-refs file that the task's own hides.
func (g *stager) mayBePacked(b *bench, ref string) bool {
	info, err := os.Stat(filepath.Join(string(b.CommonDir), "packed-refs"))
	if err != nil || info.ModTime().UnixNano() <= g.state.Since {
		return false
	}
	return !g.wrote(filepath.Join(string(b.CommonDir), ref)) && !g.wrote(filepath.Join(string(b.CommonDir), "logs", ref))
}

func (g *stager) checkMoves(b *bench) error {
	objects := b.repo.Objects(g.ctx)
	defer objects.Close()
	for _, m := range b.Moves {
		found, err := needs(m)
		if err != nil {
			return err
		}
		for _, n := range found {
			if object, err := objects.Stat(n.id); err != nil || object.ID != n.id || n.kind != "" && object.Type != n.kind {
				return fmt.Errorf("%q refers to an object that is missing or of the wrong type", m.Key)
			}
		}
	}
	return nil
}

// followUser settles the moves that only seem contested, because the task saw
// the user's work while it ran and went on from it.
func (g *stager) followUser(found *foundRepo, b *bench) error {
	changed := map[text.Raw]bool{}
	for _, e := range g.stage.Areas[0].Entries {
		changed[e.Path] = true
	}
	var moves []git.Move
	for _, m := range b.Moves {
		key, now := string(m.Key), found.now[string(m.Key)]
		switch {
		case now == string(m.Old):
		case isBranch(key) && now != "" && m.New != "":
			behind, err := b.repo.SpanCommits(g.ctx, git.Span{Wants: []string{now}, Haves: []string{string(m.New)}})
			if err != nil {
				return err
			} else if len(behind) == 0 {
				m.Old = text.Raw(now)
			}
		case strings.HasPrefix(key, git.KeyIndex) && !g.task.InPlace && !changed[text.Raw(placeOf(found.path, key))]:
			blobs := blobsOf(string(m.New))
			if present, err := b.checkout().Repo().PresentObjects(g.ctx, blobs); err != nil {
				return err
			} else if len(present) == len(blobs) {
				continue
			}
		}
		moves = append(moves, m)
	}
	b.Moves = moves
	return nil
}
