package overlay

import (
	"cmp"
	"fmt"
	"io/fs"
	"regexp"
	"slices"
	"strings"

	"github.com/go-git/go-git/v5/plumbing"

	"example.com/git-escrow/internal/git"
	"example.com/git-escrow/internal/text"
)

func isTracking(key string) bool { return strings.HasPrefix(key, "refs/remotes/") }

func isBranch(key string) bool { return strings.HasPrefix(key, "refs/heads/") }

func isBranchOrTag(key string) bool { return isBranch(key) || strings.HasPrefix(key, "refs/tags/") }

func isNotes(key string) bool { return strings.HasPrefix(key, "refs/notes/") }

func isSetting(key string) bool { return strings.HasPrefix(key, git.KeySetting) }

var settingName = regexp.MustCompile(`^` + git.KeySetting + `[a-z0-9-]+(\.[^\n\x00]*)?\.[a-z][a-z0-9-]*$`)

func isRefName(name string) bool {
	return strings.HasPrefix(name, "refs/") && plumbing.ReferenceName(name).Validate() == nil
}

func newMove(key, from, to string) git.Move {
	return git.Move{Key: text.Raw(key), Old: text.Raw(from), New: text.Raw(to)}
}

// differences returns the moves that make one state of another, by key.
func differences(from, to git.LocalState) []git.Move {
	var moves []git.Move
	for key, value := range to {
		if from[key] != value {
			moves = append(moves, newMove(key, from[key], value))
		}
	}
	for key, value := range from {
		if _, stays := to[key]; !stays && value != "" {
			moves = append(moves, newMove(key, value, ""))
		}
	}
	slices.SortFunc(moves, func(a, b git.Move) int { return cmp.Compare(a.Key, b.Key) })
	return moves
}

func inverse(moves []git.Move) []git.Move {
	inverted := make([]git.Move, len(moves))
	for i, m := range moves {
		inverted[i] = git.Move{Key: m.Key, Old: m.New, New: m.Old}
	}
	return inverted
}

func hasMove(moves []git.Move, key string) bool {
	return slices.ContainsFunc(moves, func(m git.Move) bool { return string(m.Key) == key })
}

// rebase returns the moves that are still to be made from a state, and the
// keys that somebody else has changed.
func rebase(moves []git.Move, now git.LocalState) (left []git.Move, contested []string) {
	for _, m := range moves {
		key := string(m.Key)
		if key == git.KeyStashes && now[key] != string(m.Old) {
			m = newMove(key, now[key], mergeStashes(string(m.Old), string(m.New), now[key]))
		}
		switch now[key] {
		case string(m.New):
		case string(m.Old):
			left = append(left, m)
		default:
			contested = append(contested, key)
		}
	}
	return left, contested
}

// mergeStashes drops from now what the task dropped, and adds what it added.
func mergeStashes(start, end, now string) string {
	before, after := git.StashList(start), git.StashList(end)
	merged := slices.DeleteFunc(git.StashList(now), func(stash string) bool {
		return slices.Contains(before, stash) && !slices.Contains(after, stash)
	})
	for _, stash := range after {
		if !slices.Contains(before, stash) && !slices.Contains(merged, stash) {
			merged = append(merged, stash)
		}
	}
	return strings.Join(merged, "\n")
}

// A need is an object that a move refers to.
type need struct{ id, kind string } // an empty kind is any

// needs checks the form of a move that came from inside, and returns the
// objects that it refers to.
func needs(m git.Move) ([]need, error) {
	key, value := string(m.Key), string(m.New)
	var found []need
	valid := !strings.Contains(value, "\x00")
	switch name, inIndex := strings.CutPrefix(key, git.KeyIndex); {
	case inIndex:
		valid = valid && isTrackable(name) && isIndexValue(value)
		for _, id := range blobsOf(value) {
			found = append(found, need{id, "blob"})
		}
	case strings.HasPrefix(key, git.KeyUpstream):
		_, merge, _ := strings.Cut(value, " ")
		valid = valid && isRefName("refs/heads/"+strings.TrimPrefix(key, git.KeyUpstream)) && (value == "" || isRefName(merge))
	case isSetting(key):
		values, ok := git.SettingValues(value)
		valid = ok && settingName.MatchString(key) && !strings.Contains(strings.Join(values, ""), "\x00")
	case key == git.KeyStashes:
		for _, stash := range git.StashList(value) {
			id, _, _ := strings.Cut(stash, " ")
			found = append(found, need{id, "commit"})
		}
	case key == git.KeyHead && isBranch(value):
		valid = valid && isRefName(value)
	case key == git.KeyHead:
		found = []need{{value, "commit"}}
	case !isRefName(key) || !isBranchOrTag(key) && !isTracking(key) && !isNotes(key):
		valid = false
	case value == "":
	case strings.HasPrefix(key, "refs/tags/"):
		found = []need{{value, ""}}
	default:
		found = []need{{value, "commit"}}
	}
	if !valid || slices.ContainsFunc(found, func(n need) bool { return !git.IsID(n.id) }) {
		return nil, fmt.Errorf("%q is not well formed", key[:min(len(key), 200)])
	}
	return found, nil
}

func isTrackable(name string) bool {
	return name != "." && len(name) <= maxPath && fs.ValidPath(strings.ToValidUTF8(name, "?")) &&
		!slices.ContainsFunc(strings.Split(name, "/"), isGitName)
}

func isIndexValue(value string) bool {
	return !slices.ContainsFunc(git.IndexEntries(value), func(e git.IndexEntry) bool {
		return !git.IsID(e.ID) || !slices.Contains([]string{"0", "1", "2", "3"}, e.Stage) ||
			!slices.Contains([]string{git.ModeFile, git.ModeExecutable, git.ModeSymlink, git.ModeSubmodule}, e.Mode) ||
			!slices.Contains([]string{git.FlagNone, git.FlagSkip, git.FlagIntentToAdd}, e.Flag)
	})
}

// wantedBy returns the objects that checked moves refer to.
func wantedBy(moves []git.Move) []string {
	var ids []string
	for _, m := range moves {
		found, _ := needs(m)
		for _, n := range found {
			ids = append(ids, n.id)
		}
	}
	slices.Sort(ids)
	return slices.Compact(ids)
}

// placeOf names a key of a repository's state as a person would give it to --except.
func placeOf(repo, key string) string {
	prefix := strings.TrimPrefix(repo+"/", "./")
	if name, ok := strings.CutPrefix(key, git.KeyIndex); ok {
		return prefix + name
	}
	if branch, ok := strings.CutPrefix(key, git.KeyUpstream); ok {
		key = "refs/heads/" + branch
	}
	if name, ok := strings.CutPrefix(key, git.KeySetting); ok {
		key = "config/" + name
	}
	return prefix + ".git/" + key
}

// halfMade returns the way back from moves that take git several calls, and of
// which an interruption has let it make only the first ones.
func halfMade(moves []git.Move, now git.LocalState) []git.Move {
	var back []git.Move
	for _, m := range moves {
		key, value := string(m.Key), now[string(m.Key)]
		if value == string(m.Old) || value == string(m.New) {
			continue
		}
		newRemote, _, _ := strings.Cut(string(m.New), " ")
		_, oldMerge, _ := strings.Cut(string(m.Old), " ")
		upstream := strings.HasPrefix(key, git.KeyUpstream) && value == newRemote+" "+oldMerge
		flag := strings.HasPrefix(key, git.KeyIndex) &&
			(value == strings.ReplaceAll(string(m.New), git.FlagSkip, git.FlagNone) || value == "" && strings.HasSuffix(string(m.New), git.FlagIntentToAdd))
		if upstream || flag || isSetting(key) && strings.HasPrefix(string(m.New), value+" ") {
			back = append(back, newMove(key, value, string(m.Old)))
		}
	}
	return back
}
