package hooks

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"example.com/git-escrow/internal/provenance"

	"example.com/git-escrow/internal/approvers"
	"example.com/git-escrow/internal/boundary"
	"example.com/git-escrow/internal/facts"
	"example.com/git-escrow/internal/facts/change"
	"example.com/git-escrow/internal/facts/secrets"
	"example.com/git-escrow/internal/git"
	"example.com/git-escrow/internal/text"
)

// An Arrival is the commits that one ref gained without a push.
type Arrival struct {
	Ref      text.Raw        `json:"ref"`
	Tip      string          `json:"tip"`
	Bases    []string        `json:"bases,omitempty"`  // what they build on, the first parent's first
	Policy   string          `json:"policy,omitempty"` // the commit with the repository's policy
	Findings []facts.Finding `json:"findings"`
	Flagged  []string        `json:"flagged,omitempty"` // the commits that they name
}

// newArrival takes out of pending the commits that tip leads to.
func newArrival(ref, tip, policy string, pending map[string][]string) Arrival {
	a := Arrival{Ref: text.Raw(secrets.Redact(ref)), Tip: tip, Policy: policy}
	seen := map[string]bool{}
	for next := []string{tip}; len(next) > 0; {
		commit := next[len(next)-1]
		if next = next[:len(next)-1]; seen[commit] {
			continue
		}
		parents, isNew := pending[commit]
		if seen[commit] = true; !isNew {
			a.Bases = append(a.Bases, commit)
		}
		delete(pending, commit)
		for _, parent := range slices.Backward(parents) {
			next = append(next, parent)
		}
	}
	return a
}

// remains returns what is left of an arrival whose tip is gone: one for each commit that still has findings.
func (a Arrival) remains(gone map[string]bool) (left []Arrival) {
	for _, commit := range a.Flagged {
		if !gone[commit] {
			own := slices.DeleteFunc(slices.Clone(a.Findings), func(f facts.Finding) bool { return f.Commit != commit })
			left = append(left, Arrival{Ref: a.Ref, Tip: commit, Bases: a.Bases, Policy: a.Policy, Findings: own, Flagged: []string{commit}})
		}
	}
	return left
}

// judge puts an arrival to the content rules, and logs the verdict.
func (a *Arrival) judge(ctx context.Context, b *boundary.Boundary, repo *git.Repo) error {
	review, err := a.review(ctx, b, repo, false)
	if err != nil {
		return err
	}
	a.Findings = review.Decision.Findings
	for _, f := range a.Findings {
		if f.Commit != "" {
			a.Flagged = append(a.Flagged, f.Commit)
		}
	}
	a.Flagged = slices.Compact(slices.Sorted(slices.Values(a.Flagged)))
	return b.NoteBypass(ctx, review, fmt.Sprintf("%s came in without a push, up to %s", text.Count(len(review.Input.Commits), "commit"), text.Short(a.Tip)))
}

func (a *Arrival) review(ctx context.Context, b *boundary.Boundary, repo *git.Repo, imported bool) (provenance.Review, error) {
	review := provenance.Review{Ref: a.Ref, New: a.Tip, Type: "commit"}
	if len(a.Bases) > 0 {
		review.Old = a.Bases[0]
	}
	in, err := change.Beyond(ctx, repo, a.Tip, a.Bases, change.Options{Limits: b.Settings().Limits})
	if err != nil {
		return review, err
	}
	var files map[string][]byte
	if kept, err := repo.Whole(ctx, a.Policy); err != nil {
		return review, err
	} else if kept {
		if files, err = change.RepoPolicy(ctx, repo, a.Policy); err != nil {
			return review, err
		}
	}
	if review.Repo, err = recordName(ctx, b, repo.Dir); err != nil {
		return review, err
	}
	in.Imported, in.Repository = imported, review.Repo
	review.Input, review.Policy = &in, b.Policy().With(files)
	review.Decision, err = review.Policy.Evaluate(ctx, &in)
	return review, err
}

// recordName returns what records call a repository. Only a push tells that for sure.
func recordName(ctx context.Context, b *boundary.Boundary, gitDir string) (text.Raw, error) {
	id, err := identify(ctx, b.Home(), gitDir)
	if err != nil || id.Name.Record != "" {
		return id.Name.Record, err
	}
	installs, err := readInstalls(b.Home())
	if i, _ := governing(installs, gitDir); isGitea(i.Setup.Forge) && b.Settings().Forge.URL != "" {
		gitDir = strings.Join([]string{b.Settings().Forge.URL, filepath.Base(filepath.Dir(gitDir)), filepath.Base(gitDir)}, "/")
	}
	return text.Raw(git.RepoName(gitDir)), err
}

// An Import is an approver's review of what has reached a repository without a push.
type Import struct {
	Repo    *git.Repo
	Reviews []provenance.Review // judged as an old history, so a secret is no denial

	b *boundary.Boundary
}

// FindImport sweeps the repository at path, and returns what waits for an approver there.
func FindImport(ctx context.Context, b *boundary.Boundary, path string) (*Import, error) {
	if _, err := watchedInstalls(ctx, b.Home()); err != nil {
		return nil, err
	}
	gitDir, _ := realPath(path)
	if !isWatched(b.Home(), gitDir) {
		return nil, fmt.Errorf("%q is not a repository that these hooks watch; \"git escrow hook status\" lists them", path)
	}
	known, err := sweep(ctx, b, gitDir)
	if err != nil {
		return nil, err
	}
	found := &Import{Repo: git.At(gitDir), b: b}
	for _, a := range known.Open {
		review, err := a.review(ctx, b, found.Repo, true)
		if err != nil {
			return nil, err
		}
		found.Reviews = append(found.Reviews, review)
	}
	return found, nil
}

// Accept signs one of the reviews. Once that makes its quorum, it is attested and
// waits no longer; until then the error is boundary.ErrMoreApprovers.
func (im *Import) Accept(ctx context.Context, review provenance.Review, by approvers.Issuer, reason string) error {
	admission, err := im.b.ImportReview(ctx, review, by, reason)
	if err != nil {
		return err
	}
	if err := (door{b: im.b}).attest(ctx, im.Repo, admission); err != nil {
		return err
	}
	_, err = changeArrivals(ctx, im.Repo.Dir, func(known *Arrivals) (bool, error) {
		known.Open = slices.DeleteFunc(known.Open, func(a Arrival) bool { return a.Tip == review.New })
		return true, nil
	})
	return err
}
