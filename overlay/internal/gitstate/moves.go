// Package gitstate carries a repository's refs, index and stashes between a task and
// the host, as moves that are checked. Export and Import are its two halves that
// run inside a sandbox.
package gitstate

import (
	"cmp"
	"fmt"
	"io/fs"
	"regexp"
	"slices"
	"strings"

	"github.com/go-git/go-git/v5/plumbing"

	"example.com/git-escrow/internal/facts/guarded"
	"example.com/git-escrow/internal/git"
	"example.com/git-escrow/internal/text"
)

func IsTracking(key string) bool { return strings.HasPrefix(key, "refs/remotes/") }

func IsBranch(key string) bool { return strings.HasPrefix(key, "refs/heads/") }

func IsBranchOrTag(key string) bool { return IsBranch(key) || strings.HasPrefix(key, "refs/tags/") }

func IsNotes(key string) bool { return strings.HasPrefix(key, "refs/notes/") }

func IsSetting(key string) bool { return strings.HasPrefix(key, git.KeySetting) }

var settingName = regexp.MustCompile(`^` + git.KeySetting + `[a-z0-9-]+(\.[^\n\x00]*)?\.[a-z][a-z0-9-]*$`)

func IsRefName(name string) bool {
	return strings.HasPrefix(name, "refs/") && plumbing.ReferenceName(name).Validate() == nil
}

// NewMove is the change of one key from one value to another.
func NewMove(key, from, to string) git.Move {
	return git.Move{Key: text.Raw(key), Old: text.Raw(from), New: text.Raw(to)}
}

// Differences returns the moves that make one state of another, by key.
func Differences(from, to git.LocalState) []git.Move {
	var moves []git.Move
	for key, value := range to {
		if from[key] != value {
			moves = append(moves, NewMove(key, from[key], value))
		}
	}
	for key, value := range from {
		if _, stays := to[key]; !stays && value != "" {
			moves = append(moves, NewMove(key, value, ""))
		}
	}
	slices.SortFunc(moves, func(a, b git.Move) int { return cmp.Compare(a.Key, b.Key) })
	return moves
}

// Inverse returns the moves that take these back.
func Inverse(moves []git.Move) []git.Move {
	inverted := make([]git.Move, len(moves))
	for i, m := range moves {
		inverted[i] = git.Move{Key: m.Key, Old: m.New, New: m.Old}
	}
	return inverted
}

func HasMove(moves []git.Move, key string) bool {
	return slices.ContainsFunc(moves, func(m git.Move) bool { return string(m.Key) == key })
}

// Rebase returns the moves that are still to be made from a state, and the
// keys that somebody else has changed.
func Rebase(moves []git.Move, now git.LocalState) (left []git.Move, contested []string) {
	for _, m := range moves {
		key := string(m.Key)
		if key == git.KeyStashes && now[key] != string(m.Old) {
			m = NewMove(key, now[key], mergeStashes(string(m.Old), string(m.New), now[key]))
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

// A Need is an object that a move refers to.
type Need struct{ ID, Kind string } // an empty kind is any

// Needs checks the form of a move that came from inside, and returns the
// objects that it refers to.
func Needs(m git.Move) ([]Need, error) {
	key, value := string(m.Key), string(m.New)
	var found []Need
	valid := !strings.Contains(value, "\x00")
	switch name, inIndex := strings.CutPrefix(key, git.KeyIndex); {
	case inIndex:
		valid = valid && isTrackable(name) && isIndexValue(value)
		for _, id := range blobsOf(value) {
			found = append(found, Need{id, "blob"})
		}
	case strings.HasPrefix(key, git.KeyUpstream):
		_, merge, _ := strings.Cut(value, " ")
		valid = valid && IsRefName("refs/heads/"+strings.TrimPrefix(key, git.KeyUpstream)) && (value == "" || IsRefName(merge))
	case IsSetting(key):
		values, ok := git.SettingValues(value)
		valid = ok && settingName.MatchString(key) && !strings.Contains(strings.Join(values, ""), "\x00")
	case key == git.KeyStashes:
		for _, stash := range git.StashList(value) {
			id, _, _ := strings.Cut(stash, " ")
			found = append(found, Need{id, "commit"})
		}
	case key == git.KeyHead && IsBranch(value):
		valid = valid && IsRefName(value)
	case key == git.KeyHead:
		found = []Need{{value, "commit"}}
	case !IsRefName(key) || !IsBranchOrTag(key) && !IsTracking(key) && !IsNotes(key):
		valid = false
	case value == "":
	case strings.HasPrefix(key, "refs/tags/"):
		found = []Need{{value, ""}}
	default:
		found = []Need{{value, "commit"}}
	}
	if !valid || slices.ContainsFunc(found, func(n Need) bool { return !git.IsID(n.ID) }) {
		return nil, fmt.Errorf("%q is not well formed", key[:min(len(key), 200)])
	}
	return found, nil
}

func isTrackable(name string) bool {
	return name != "." && len(name) <= MaxPath && fs.ValidPath(strings.ToValidUTF8(name, "?")) &&
		!slices.ContainsFunc(strings.Split(name, "/"), IsGitName)
}

func isIndexValue(value string) bool {
	return !slices.ContainsFunc(git.IndexEntries(value), func(e git.IndexEntry) bool {
		return !git.IsID(e.ID) || !slices.Contains([]string{"0", "1", "2", "3"}, e.Stage) ||
			!slices.Contains([]string{git.ModeFile, git.ModeExecutable, git.ModeSymlink, git.ModeSubmodule}, e.Mode) ||
			!slices.Contains([]string{git.FlagNone, git.FlagSkip, git.FlagIntentToAdd}, e.Flag)
	})
}

// WantedBy returns the objects that checked moves refer to.
func WantedBy(moves []git.Move) []string {
	var ids []string
	for _, m := range moves {
		found, _ := Needs(m)
		for _, n := range found {
			ids = append(ids, n.ID)
		}
	}
	slices.Sort(ids)
	return slices.Compact(ids)
}

// PlaceOf names a key of a repository's state as a person would give it to --except.
func PlaceOf(repo, key string) string {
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

// HalfMade returns the way back from moves that take git several calls, and of
// which an interruption has let it make only the first ones.
func HalfMade(moves []git.Move, now git.LocalState) []git.Move {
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
		if upstream || flag || IsSetting(key) && strings.HasPrefix(string(m.New), value+" ") {
			back = append(back, NewMove(key, value, string(m.Old)))
		}
	}
	return back
}

// MaxPath leaves room for the checkout's own path within the system's limit.
const MaxPath = 3000

// IsGitName reports whether some file system would take a name for .git.
func IsGitName(name string) bool {
	if !strings.ContainsAny(name, "gG") {
		return false
	}
	folded, _, _ := strings.Cut(guarded.Fold(name), ":")
	return folded == ".git"
}

// A Place says where a repository is on the host. A new one has only a format.
type Place struct {
	Root      text.Raw `json:"root,omitempty"`
	GitDir    text.Raw `json:"git_dir,omitempty"`
	CommonDir text.Raw `json:"common_dir,omitempty"`
	Format    string   `json:"format"`
}

func PlaceOfCheckout(c *git.Checkout) Place {
	return Place{text.Raw(c.Root), text.Raw(c.GitDir), text.Raw(c.CommonDir), c.Format}
}

func (p Place) IsNew() bool { return p.GitDir == "" }

func (p Place) Checkout() *git.Checkout {
	return &git.Checkout{Root: string(p.Root), GitDir: string(p.GitDir), CommonDir: string(p.CommonDir), Format: p.Format}
}
