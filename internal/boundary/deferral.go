package boundary

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"example.com/git-escrow/attest"
	"example.com/git-escrow/internal/facts"
)

// A finding that can do nothing before a merge need not stop a branch, where the
// merge is guarded. The push is then deferred: the policy's pass admits it, and
// its findings stay open.

// openBucket has the ids of the commits that landed with open findings, and the
// key anyOpen once there is one. An id stays, since an approval of the commit
// for one ref or repository says nothing of another.
const (
	openBucket = "open-commits"
	anyOpen    = "any"
)

// A Deferral is the branch that would take a push with open findings.
type Deferral struct {
	Branch    string   // without refs/heads/
	Protected []string // the globs of protected_branches, whose merges must be guarded too
}

// considerDeferring finds out whether a held push can leave its findings to its merge.
func (b *Boundary) considerDeferring(ctx context.Context, it *item) {
	it.Deferred, it.unguarded = false, nil
	u := it.prepared.Input.Update
	if !b.Settings().Approval.AtMerge() || it.Verdict != facts.Hold || u == nil || u.Ref == u.DefaultRef ||
		slices.ContainsFunc(it.Findings, func(f facts.Finding) bool { return f.When != facts.AtMerge }) {
		return
	}
	branch, isBranch := strings.CutPrefix(string(u.Ref), "refs/heads/")
	if !isBranch || it.policy.ProtectsBranch(branch) {
		return
	}
	it.unguarded = errors.New("nothing is known to guard it")
	if confirm := it.prepared.ConfirmGuard; confirm != nil {
		it.unguarded = confirm(ctx, Deferral{Branch: branch, Protected: it.policy.ProtectedBranches()})
	}
	it.Deferred = it.unguarded == nil
}

// whyNotDeferred explains the hold of a unit that only lacked a guard.
func whyNotDeferred(items []*item) string {
	for _, it := range items {
		if it.unguarded != nil {
			return fmt.Sprintf("it could wait for its merge, but %v", it.unguarded)
		}
	}
	return ""
}

// leaveOpen makes an attestation cover no commit, and notes the commits for IsOpen.
func (c *change) leaveOpen(ctx context.Context, p *attest.Predicate) error {
	p.Deferred, p.OpenCommits, p.Commits = true, p.Commits, []string{}
	for _, key := range append([]string{anyOpen}, p.OpenCommits...) {
		if err := c.Put(ctx, openBucket, key, true); err != nil {
			return err
		}
	}
	return nil
}

// IsOpen returns the test for a commit that landed with open findings, or nil
// if none ever has. A door must have such a commit judged again for each ref that gains it.
func (b *Boundary) IsOpen(ctx context.Context) func(commit string) (bool, error) {
	if b.ledger == nil {
		return nil
	}
	isOpen := func(key string) (bool, error) { return b.ledger.Get(ctx, openBucket, key, new(bool)) }
	if found, err := isOpen(anyOpen); !found && err == nil {
		return nil
	}
	return isOpen
}
