package shadowremote

import (
	"maps"
	"slices"
	"strings"
	"time"

	"example.com/git-escrow/internal/git"
)

// forgeNamespaces are refs that a forge makes by itself, often by the hundred
// thousand. A mirror takes one only when a client asks for it.
var forgeNamespaces = []string{
	"refs/pull/", "refs/merge-requests/", "refs/pull-requests/", "refs/changes/", "refs/cache-automerge/",
	"refs/keep-around/", "refs/pipelines/", "refs/environments/",
}

// mirrored reports whether a mirror always has the ref.
func mirrored(ref string) bool { return ref != "HEAD" && !hasAnyPrefix(ref, forgeNamespaces) }

func hasAnyPrefix(s string, prefixes []string) bool {
	return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(s, prefix) })
}

// A snapshot is the real remote's refs. It is never changed once it is shared.
type snapshot struct {
	git.Listing
	head     string // the branch that HEAD names, born or not; empty if HEAD is detached
	format   string
	asked    time.Time // it is no older than this
	unbornAt time.Time // when HEAD was found to be unborn, if it is
}

// defaultRef returns the default branch, for the judgement of an update of ref.
func (s *snapshot) defaultRef(ref string) string { return git.DefaultBranch(s.head, s.IDs, ref) }

// matches reports whether a mirror with those refs has just what the snapshot has.
func (s *snapshot) matches(local *git.Listing) bool {
	within := func(a, b map[string]string) bool {
		for ref, id := range a {
			if b[ref] != id && mirrored(ref) {
				return false
			}
		}
		return true
	}
	return local != nil && within(s.IDs, local.IDs) && within(local.IDs, s.IDs)
}

// with returns the snapshot with the refs that a mirror has fetched since.
func (s *snapshot) with(local *git.Listing, asked time.Time) *snapshot {
	merge := func(listed, fetched map[string]string) map[string]string {
		merged := maps.Clone(fetched)
		maps.DeleteFunc(merged, func(ref, _ string) bool { return !mirrored(ref) })
		for ref, id := range listed {
			if !mirrored(ref) {
				merged[ref] = id
			}
		}
		return merged
	}
	newer := *s
	newer.IDs, newer.Peeled, newer.asked = merge(s.IDs, local.IDs), merge(s.Peeled, local.Peeled), asked
	if id := newer.IDs[s.head]; id != "" {
		newer.IDs["HEAD"] = id
	}
	return &newer
}

// after returns the snapshot with updates that have landed since.
func (s *snapshot) after(updates []git.RefUpdate) *snapshot {
	newer := *s
	newer.IDs = maps.Clone(s.IDs)
	for _, u := range updates {
		if newer.IDs[u.Ref] = u.New; u.New == "" {
			delete(newer.IDs, u.Ref)
		}
	}
	return &newer
}

// tips returns the ids that the mirrored refs name, each once.
func (s *snapshot) tips() []string {
	ids := map[string]bool{}
	for ref, id := range s.IDs {
		if mirrored(ref) {
			ids[id] = true
		}
	}
	return slices.Collect(maps.Keys(ids))
}
