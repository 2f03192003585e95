// Package pulls is the door for pull requests. Its action is "this head may be
// merged into the default branch", and its release is a passing check on that head.
// The forge does the merging.
package pulls

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"example.com/git-escrow/attest"
	"example.com/git-escrow/internal/boundary"
	"example.com/git-escrow/internal/facts/change"
	"example.com/git-escrow/internal/git"
	"example.com/git-escrow/internal/ledger"
	"example.com/git-escrow/internal/provenance"
	"example.com/git-escrow/internal/service/forge"
	"example.com/git-escrow/internal/text"
)

const doorName = "pulls"

// NewDoor returns the door. Its actions have no stage: the forge keeps their content.
func NewDoor(b *boundary.Boundary) boundary.Door { return door{b: b} }

type door struct {
	b    *boundary.Boundary
	read *request // what its proposer has just read; may be nil
}

func (door) Properties() boundary.Properties {
	return boundary.Properties{Name: doorName, Order: boundary.OrderPushes, MovesRefs: true}
}

func (d door) Prepare(ctx context.Context, record *ledger.Record) (*boundary.Prepared, error) {
	r := d.read
	if r == nil {
		var err error
		if r, err = d.readAgain(ctx, record); err != nil {
			return nil, err
		}
	}
	in, err := change.Range(ctx, r.mirror, r.baseTip(), r.Head, change.Options{Limits: d.b.Settings().Limits})
	if err != nil {
		return nil, err
	}
	return &boundary.Prepared{
		Action: r.action, Input: in, RepoPolicy: r.policy, Reviewers: r.reviewers, Release: r.release,
		PatchID: func(ctx context.Context) (string, error) { return r.mirror.PatchID(ctx, r.action.From, r.Head) },
		Earlier: func(context.Context) (provenance.EarlierApprovals, error) { return r.earlier(in.Commits), nil },
	}, nil
}

// readAgain asks the forge about a record's pull request.
func (d door) readAgain(ctx context.Context, record *ledger.Record) (*request, error) {
	repo, err := d.repoOf(record)
	if err == nil {
		err = repo.look(ctx, func(pr forge.PullRequest) bool { return pr.Head == record.Content })
	}
	if err != nil {
		return nil, err
	}
	i := slices.IndexFunc(repo.chosen, func(pr forge.PullRequest) bool { return pr.Ref == string(record.Target) })
	if i < 0 {
		return nil, fmt.Errorf("the pull request is closed, or has a new head or base: %w", boundary.ErrStale)
	}
	r, err := repo.read(ctx, repo.chosen[i])
	if err == nil && r.action.Digest() != record.Digest() {
		err = fmt.Errorf("the pull request starts from another commit now, or its author has another name: %w", boundary.ErrStale)
	}
	return r, err
}

func (d door) repoOf(record *ledger.Record) (*repository, error) {
	entry := d.b.Settings().ProtectedRepo(string(record.Repo))
	if entry == nil {
		return nil, fmt.Errorf("%s is no longer under [[protected]] in %s", text.Line(record.Repo), d.b.Home().File())
	}
	return openRepository(d.b, *entry)
}

// Preview asks the forge only on a node that has never read the pull request.
func (d door) Preview(ctx context.Context, record *ledger.Record) (*boundary.Preview, error) {
	mirror := git.At(mirrorDir(d.b.Home(), record.Repo))
	if whole, _ := mirror.Whole(ctx, record.Content); !whole {
		if !record.IsOpen() {
			return nil, boundary.ErrNoStage
		} else if _, err := d.readAgain(ctx, record); err != nil {
			return nil, err
		}
	}
	return &boundary.Preview{Repo: mirror, Base: record.From, Tip: record.Content}, nil
}

// Landed asks the forge whether the check passes.
func (d door) Landed(ctx context.Context, a boundary.Admission) (bool, error) {
	r, err := d.readAgain(ctx, a.Record)
	if err != nil {
		return false, err
	}
	passes, err := r.forge.Passes(ctx, r.PullRequest)
	if passes {
		err = r.attest(ctx, a)
	}
	return passes && err == nil, err
}

// Discard leaves the check as it is, which lets no merge through.
func (door) Discard(context.Context, *ledger.Record) error { return nil }

// release publishes the attestation first, so that no merge comes before it.
func (r *request) release(ctx context.Context, admitted []boundary.Admission) error {
	a := admitted[0]
	if len(a.Record.Findings) > 0 { // so that its approver hears of it
		if now, err := r.forge.Git.List(ctx); err == nil && now.IDs[r.Ref] != r.Head {
			return fmt.Errorf("the pull request has a new head: %w", boundary.ErrStale)
		}
	}
	if err := r.attest(ctx, a); err != nil {
		return fmt.Errorf("%w: cannot add the attestation to the repository: %w; give the token the right to push, or set attestations.push = false", boundary.ErrRefused, err)
	}
	signed, err := attest.VerifyWith(a.Bundle, r.b.Approvers().Keys.Trusted()...)
	if err != nil {
		return err
	}
	return r.forge.Report(ctx, r.PullRequest, Outcome{Record: a.Record, passed: signed}.status(r.b.Settings()))
}

func (r *request) attest(ctx context.Context, a boundary.Admission) error {
	ctx, unlock, err := r.lockMirror(ctx)
	if err != nil {
		return err
	}
	defer unlock()
	link, err := a.Chains.Extend(ctx, r.mirror, a.Bundle)
	if err != nil || link == (git.RefUpdate{}) {
		return err
	}
	var said []string
	rejections, err := r.forge.Git.Push(ctx, r.mirror, git.Push{Updates: []git.RefUpdate{link}, Message: func(line string) { said = append(said, line) }})
	if len(rejections) > 0 {
		return errors.New(text.Line(strings.Join(append(said, rejections[0].Reason), " ")))
	} else if err != nil {
		return err
	}
	return r.mirror.UpdateRefs(ctx, link)
}
