package hooks

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"
	"strings"

	"example.com/git-escrow/internal/boundary"
	"example.com/git-escrow/internal/facts"
	"example.com/git-escrow/internal/git"
	"example.com/git-escrow/internal/ledger"
	"example.com/git-escrow/internal/provenance"
	"example.com/git-escrow/internal/text"
)

const (
	doorName      = "hooks"
	detailVersion = 1
)

// NewDoor returns the door through which a forge's hooks propose pushes.
func NewDoor(b *boundary.Boundary) boundary.Door { return door{b: b} }

type door struct {
	b       *boundary.Boundary
	running *push // the push whose hook this is; may be nil
}

// detail is what a record keeps of a push besides its action.
type detail struct {
	Version int      `json:"version"`
	GitDir  text.Raw `json:"git_dir"`
	RepoID  string   `json:"repo_id,omitempty"` // its identity, which outlasts a rename
	Name    text.Raw `json:"name"`              // what the forge calls the repository
	New     string   `json:"new"`               // of the latest try, where the action binds only a tree
	Maker   author   `json:"author,omitempty"`

	moved bool // GitDir is not where the push was made
}

func detailOf(r *ledger.Record) (detail, error) {
	var d detail
	if err := json.Unmarshal(r.Detail, &d); err != nil {
		return d, fmt.Errorf("cannot read the record of %s: %w", r.Short(), err)
	}
	if d.Version > detailVersion {
		return d, fmt.Errorf("%s was recorded by a newer git-escrow; upgrade this one", r.Short())
	}
	return d, nil
}

func (d detail) repo() *git.Repo { return git.At(string(d.GitDir)) }

func (d detail) update(r *ledger.Record) git.RefUpdate {
	return git.RefUpdate{Ref: string(r.Target), Old: r.From, New: d.New}
}

// content returns what an action binds of a push. A forge makes a new commit at
// each try of a merge or an edit, so there it is the resulting tree.
func content(ctx context.Context, staged *git.Repo, u git.RefUpdate, made author) (string, error) {
	if made == byPusher || u.New == "" || !strings.HasPrefix(u.Ref, "refs/heads/") {
		return u.New, nil
	}
	return staged.Resolve(ctx, u.New+"^{tree}")
}

func (door) Properties() boundary.Properties {
	return boundary.Properties{Name: doorName, Order: boundary.OrderPushes, MovesRefs: true, Destination: boundary.ToRepo}
}

// open returns a record's repository, wherever it is now, with the objects of its stage.
func (d door) open(ctx context.Context, r *ledger.Record) (detail, *git.Repo, error) {
	det, err := detailOf(r)
	if err != nil {
		return det, nil, err
	}
	now := string(det.GitDir)
	if det.RepoID != "" { // one that is restored in its place may have no identity
		now = cmp.Or(repoLink{ID: det.RepoID, GitDir: det.GitDir}.locate(d.b.Home()), now)
	}
	if !isGitDir(now) {
		return det, nil, fmt.Errorf("the repository is no longer at %s: %w", text.Line(det.GitDir), boundary.ErrStale)
	}
	det.moved, det.GitDir = now != string(det.GitDir), text.Raw(now)
	dir, err := d.b.Stages().Dir(ctx, r.Stage)
	return det, det.repo().WithObjects(filepath.Join(dir, "objects")), err
}

func (d door) Prepare(ctx context.Context, r *ledger.Record) (*boundary.Prepared, error) {
	det, err := detailOf(r)
	if err != nil {
		return nil, err
	}
	u := det.update(r)
	var staged *git.Repo
	p := d.pushOf(det, u)
	arriving := p != nil
	if arriving {
		staged, err = p.quarantined(), p.checkStillThere(ctx, u)
	} else {
		p, staged, err = d.recall(ctx, r)
	}
	if err != nil {
		return nil, err
	}
	prepared, err := p.describe(ctx, staged, u)
	if err != nil {
		return nil, err
	}
	prepared.Action, prepared.Release = r.Action, d.release
	prepared.Action.Content, err = content(ctx, staged, u, det.Maker)
	prepared.AwaitsPusher = !arriving && !d.canLand(r, det)
	return prepared, err
}

// recall rebuilds a push whose hook has ended, from its stage and the refs of now.
func (d door) recall(ctx context.Context, r *ledger.Record) (*push, *git.Repo, error) {
	det, staged, err := d.open(ctx, r)
	if err != nil {
		return nil, nil, err
	}
	if det.moved {
		return nil, nil, fmt.Errorf("the repository was renamed or transferred, and is now at %s: %w", text.Line(det.GitDir), boundary.ErrStale)
	}
	p := &push{b: d.b, repo: det.repo(), options: r.With}
	if _, err := readRepoFile(identityFile(p.repo.Dir), &p.identity); err != nil {
		return nil, nil, err
	} else if err := p.lookUpParent(ctx); err != nil {
		return nil, nil, err
	}
	if p.refs, err = p.repo.RefTable(ctx, string(r.Target), provenance.ChainPrefix); err != nil {
		return nil, nil, err
	}
	if tip := p.refs.Tips[string(r.Target)]; tip != r.From {
		return nil, nil, fmt.Errorf("%q is now at %s: %w", r.Target, cmp.Or(text.Short(tip), "nothing"), boundary.ErrStale)
	}
	if whole, err := staged.Whole(ctx, det.New); !whole {
		return nil, nil, cmp.Or(err, errPrunedBase)
	}
	return p, staged, nil
}

// Forecast looks at the repository's refs.
func (d door) Forecast(ctx context.Context, r *ledger.Record, _ bool) error {
	_, _, err := d.recall(ctx, r)
	return err
}

func (d door) Preview(ctx context.Context, r *ledger.Record) (*boundary.Preview, error) {
	preview, err := d.previewUpdate(ctx, r)
	if err == nil && len(r.With) > 0 {
		preview.Text = strings.TrimSpace(fmt.Sprintf("push options: %q\n%s", r.With, preview.Text))
	}
	return preview, err
}

func (d door) previewUpdate(ctx context.Context, r *ledger.Record) (*boundary.Preview, error) {
	det, staged, err := d.open(ctx, r)
	if errors.Is(err, boundary.ErrNoStage) && r.State == ledger.Released {
		staged, err = det.repo(), nil // the repository has it now
	} else if errors.Is(err, boundary.ErrNoStage) && r.Verdict == facts.Allow {
		return &boundary.Preview{Text: "it was allowed and has not landed, so only its pusher has the content"}, nil
	}
	if err != nil {
		return nil, err
	}
	if det.New == "" {
		return &boundary.Preview{Text: fmt.Sprintf("deletes %s, which is at %s", text.Line(r.Target), text.Short(r.From))}, nil
	}
	judged, err := d.b.Ledger().Outline(ctx, r.Input)
	switch {
	case err != nil:
		return nil, fmt.Errorf("cannot read what was judged for %s: %w", r.Short(), err)
	case judged.Update == nil || judged.Update.Peeled == "blob":
		return &boundary.Preview{Text: fmt.Sprintf("points %s at the blob %s", text.Line(r.Target), text.Short(det.New))}, nil
	}
	if whole, err := staged.Whole(ctx, judged.Update.Base, det.New); !whole {
		return &boundary.Preview{Text: prunedBase}, err
	}
	return &boundary.Preview{Repo: staged, Base: judged.Update.Base, Tip: det.New}, nil
}

func (d door) release(ctx context.Context, admitted []boundary.Admission) error {
	first := admitted[0].Record
	det, err := detailOf(first)
	if err != nil {
		return fmt.Errorf("%w: %w", boundary.ErrRefused, err)
	}
	// Lost chains were on record before this push, so they go back whatever becomes
	// of it. The log says which did; the others are tried again at the next push.
	_ = admitted[0].Chains.Restore(ctx, det.repo(), func(u git.RefUpdate) (bool, error) {
		return true, det.repo().UpdateRefs(ctx, u)
	})
	if d.pushOf(det, det.update(first)) != nil {
		return boundary.ErrHandedOver
	}
	return d.land(ctx, admitted)
}

func (d door) Landed(ctx context.Context, a boundary.Admission) (bool, error) {
	det, err := detailOf(a.Record)
	if err != nil {
		return false, err
	}
	u := det.update(a.Record)
	if p := d.pushOf(det, u); p == nil || !p.landed { // post-receive has git's own word for it
		if landed, err := hasLanded(ctx, det.repo(), u); !landed || err != nil {
			return false, err
		}
	}
	return true, d.attest(ctx, det.repo(), a)
}

// hasLanded looks for an update whose post-receive did not run. It returns
// ErrStale if another has moved the ref in its place.
func hasLanded(ctx context.Context, repo *git.Repo, u git.RefUpdate) (bool, error) {
	if !isGitDir(repo.Dir) {
		return false, nil
	}
	refs, err := repo.Refs(ctx, u.Ref)
	if err != nil {
		return false, err
	}
	landed, err := repo.WentThrough(ctx, u, refs[u.Ref])
	if !landed && err == nil && refs[u.Ref] != u.Old {
		err = fmt.Errorf("another push to %q landed first: %w", u.Ref, boundary.ErrStale)
	}
	return landed, err
}

// attest adds an admission's attestation to its chain.
func (d door) attest(ctx context.Context, repo *git.Repo, a boundary.Admission) error {
	link, err := a.Chains.Extend(ctx, repo, a.Bundle)
	if err != nil || link == (git.RefUpdate{}) {
		return err
	}
	if err := repo.UpdateRefs(ctx, link); err != nil {
		return err
	}
	// What cannot be folded keeps its ref, and is tried again another day.
	_ = a.Chains.Fold(ctx, repo, func(updates ...git.RefUpdate) error { return repo.UpdateRefs(ctx, updates...) })
	return nil
}

// Discard has nothing to do: all that the door keeps of a push is in its stage.
func (door) Discard(context.Context, *ledger.Record) error { return nil }
