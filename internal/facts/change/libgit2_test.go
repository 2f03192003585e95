//go:build libgit2

package change_test

import (
	"fmt"
	"testing"

	libgit2 "github.com/libgit2/git2go/v34"
)

// libgit2Oracle reads with a library that shares no code with git or with us.
type libgit2Oracle struct {
	t    testing.TB
	repo *libgit2.Repository
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func (o libgit2Oracle) commit(id string) *libgit2.Commit {
	return must(o.repo.LookupCommit(must(libgit2.NewOid(id))))
}

func (o libgit2Oracle) snapshot(commit string) snapshot {
	found := snapshot{}
	if commit == "" {
		return found
	}
	err := must(o.commit(commit).Tree()).Walk(func(dir string, entry *libgit2.TreeEntry) error {
		if entry.Filemode != libgit2.FilemodeTree {
			found[dir+entry.Name] = fmt.Sprintf("%06o%s", entry.Filemode, entry.Id)
		}
		return nil
	})
	equal(o.t, "error", err, nil)
	return found
}

func (o libgit2Oracle) parents(id string) (parents []string) {
	commit := o.commit(id)
	for i := range commit.ParentCount() {
		parents = append(parents, commit.ParentId(i).String())
	}
	return parents
}

func (o libgit2Oracle) mergeBase(a, b string) string {
	base, err := o.repo.MergeBase(o.commit(a).Id(), o.commit(b).Id())
	if libgit2.IsErrorCode(err, libgit2.ErrorCodeNotFound) {
		return ""
	}
	return must(base, err).String()
}

func TestGeneratedHistoriesAgreeWithLibgit2(t *testing.T) {
	compareWith(t, func(r *rig) oracle { return libgit2Oracle{t, must(libgit2.OpenRepository(r.repo.Dir))} })
}
