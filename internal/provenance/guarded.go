package provenance

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"example.com/git-escrow/attest"
	"example.com/git-escrow/internal/config"
	"example.com/git-escrow/internal/facts"
	"example.com/git-escrow/internal/facts/change"
	"example.com/git-escrow/internal/git"
	"example.com/git-escrow/internal/text"
	"example.com/git-escrow/policies"
)

const tags = "refs/tags/"

// A Checker checks a repository's history against trusted attestations.
type Checker struct {
	Repo         *git.Repo
	Name         string           // what rules know the repository as
	Policy       *policies.Policy // without the repository's own files
	Limits       config.Limits
	Attestations []*attest.Attestation
	Quorum       *Quorum // nil takes the word of the attestations' keys
}

// A Range is the outcome of checking BASE..TIP.
type Range struct {
	Base, Tip string // commits; an empty Base means all of history
	Input     facts.Input
	Policy    *policies.Policy  // with the repository's files at Base
	Files     map[string][]byte // those files
	Findings  []facts.Finding
	Open      []facts.Finding       // those that no attestation answers
	Used      []*attest.Attestation // those that answer the others
}

// Range judges the commits from base to tip by the policy at base, so that
// nothing in the range has a say in its own check.
func (c *Checker) Range(ctx context.Context, base, tip string) (*Range, error) {
	r := &Range{}
	var err error
	if r.Tip, err = c.Commit(ctx, tip); err != nil {
		return nil, err
	}
	if base != "" {
		if r.Base, err = c.Commit(ctx, base); err != nil {
			return nil, err
		}
	}
	files, err := change.RepoPolicy(ctx, c.Repo, r.Base)
	if err != nil {
		return nil, err
	}
	if r.Input, err = change.Range(ctx, c.Repo, r.Base, r.Tip, change.Options{Limits: c.Limits}); err != nil {
		return nil, err
	}
	if err := c.checkDepth(r.Input.Commits); err != nil {
		return nil, err
	}
	r.Policy, r.Files, r.Input.Repository = c.Policy.With(files), files, text.Raw(c.Name)
	decision, err := r.Policy.Evaluate(ctx, &r.Input)
	if err != nil {
		return nil, err
	}
	r.Findings = decision.Findings
	if c.Quorum != nil {
		r.Open, r.Used = c.Quorum.unattested(&r.Input, r.Findings, c.Attestations)
	} else {
		r.Open, r.Used = unattested(&r.Input, r.Findings, c.Attestations, false)
	}
	return r, nil
}

// checkDepth refuses a range that a shallow clone has cut short.
func (c *Checker) checkDepth(commits []facts.Commit) error {
	cut, _ := os.ReadFile(filepath.Join(filepath.Dir(c.Repo.ObjectDir()), "shallow"))
	for _, commit := range commits {
		if len(commit.Parents) == 0 && strings.Contains(string(cut), commit.ID) {
			return errors.New("this clone is shallow, and lacks a part of the history to check; run \"git fetch --unshallow --tags\"")
		}
	}
	return nil
}

// Commit returns the id of the commit that a revision leads to.
func (c *Checker) Commit(ctx context.Context, revision string) (string, error) {
	id, err := c.Repo.Resolve(ctx, revision+"^{commit}")
	if err != nil {
		return "", fmt.Errorf("no such commit: %q; fetch it, with all its history", revision)
	}
	return id, nil
}

// A Tag is a tag of the repository, with the attestation for it if there is one.
type Tag struct {
	Ref, ID     string
	Attestation *attest.Attestation
}

// Name is the tag's name without refs/tags/.
func (t Tag) Name() string { return strings.TrimPrefix(t.Ref, tags) }

// Tag looks a tag up by its exact name. An attestation counts only for that
// name and that very object.
func (c *Checker) Tag(ctx context.Context, name string) (Tag, error) {
	ref := tags + strings.TrimPrefix(name, tags)
	refs, err := c.Repo.Refs(ctx, ref)
	if err != nil {
		return Tag{}, err
	}
	if refs[ref] == "" {
		return Tag{}, fmt.Errorf("no such tag: %q; \"git fetch --tags\" brings it", name)
	}
	return c.tag(ref, refs[ref]), nil
}

func (c *Checker) tag(ref, id string) Tag {
	t := Tag{Ref: ref, ID: id}
	for _, a := range c.Attestations {
		if string(a.Ref) == ref && a.New == id && (t.Attestation == nil || a.ReviewedAfterwards) {
			t.Attestation = a
		}
	}
	return t
}

// LastVerified returns the last tag before tip that verifies, or the zero Tag.
//
// An attestation alone is not enough, or a release that failed its check would
// clear the next one. So trust starts at the first attested tag, or anew at one
// that a person reviewed with attest, and moves on only over ranges that pass.
// Under a trust file it starts only at a reviewed one, or with history itself.
func (c *Checker) LastVerified(ctx context.Context, tip string) (Tag, error) {
	earlier, err := c.attestedBefore(ctx, tip)
	if err != nil || len(earlier) == 0 {
		return Tag{}, err
	}
	last, later := earlier[0], earlier[1:]
	if c.Quorum != nil {
		last, later = Tag{}, earlier
	}
	for i, t := range earlier {
		if c.Quorum == nil && t.Attestation.ReviewedAfterwards || c.Quorum != nil && c.Quorum.starts(t) {
			last, later = t, earlier[i+1:]
		}
	}
	for _, t := range later {
		if c.Quorum != nil && len(c.Quorum.forTag(t)) < c.Quorum.trust.TagQuorum() {
			continue
		}
		r, err := c.Range(ctx, last.ID, t.ID)
		if err != nil {
			return Tag{}, fmt.Errorf("cannot check the tag %q: %w", t.Name(), err)
		}
		if len(r.Open) == 0 && len(r.Input.Commits) > 0 {
			last = t
		}
	}
	return last, nil
}

// attestedBefore returns the attested tags in tip's history, but not at tip,
// in the order in which they were attested.
func (c *Checker) attestedBefore(ctx context.Context, tip string) ([]Tag, error) {
	tip, err := c.Commit(ctx, tip)
	if err != nil {
		return nil, err
	}
	refs, err := c.Repo.Within(ctx, tip, tags)
	if err != nil {
		return nil, err
	}
	objects := c.Repo.Objects(ctx)
	defer objects.Close()
	var found []Tag
	for ref, id := range refs {
		if t := c.tag(ref, id); t.Attestation != nil {
			commit, err := objects.Stat(id + "^{commit}")
			if err != nil {
				return nil, err
			} else if commit.ID != tip {
				found = append(found, t)
			}
		}
	}
	slices.SortFunc(found, func(a, b Tag) int {
		return cmp.Or(a.Attestation.Time.Compare(b.Attestation.Time), strings.Compare(a.Ref, b.Ref))
	})
	return found, nil
}
