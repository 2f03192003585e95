package pulls

import (
	"context"
	"crypto/sha256"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"example.com/git-escrow/internal/boundary"
	"example.com/git-escrow/internal/config"
	"example.com/git-escrow/internal/facts/change"
	"example.com/git-escrow/internal/git"
	"example.com/git-escrow/internal/provenance"
	"example.com/git-escrow/internal/service/forge"
	"example.com/git-escrow/internal/text"
)

// A repository is one look at a protected repository.
type repository struct {
	b     *boundary.Boundary
	entry config.Protected
	name  text.Raw // what records call it
	forge *forge.Repo

	base   string              // the full name of the default branch
	open   []forge.PullRequest // into it, with the entries of its merge queue
	chosen []forge.PullRequest // those of them that the mirror has
	tips   map[string]string   // the mirror's refs
	mirror *git.Repo
	policy map[string][]byte
}

func openRepository(b *boundary.Boundary, entry config.Protected) (*repository, error) {
	client, err := forge.Open(entry)
	return &repository{b: b, entry: entry, name: text.Raw(git.RepoName(entry.URL)), forge: client}, err
}

func mirrorDir(home config.Home, name text.Raw) string {
	return filepath.Join(home.State, "pulls", fmt.Sprintf("%.12x.git", sha256.Sum256([]byte(name))))
}

func (r *repository) baseTip() string { return r.tips[r.base] }

func (r *repository) lockMirror(ctx context.Context) (context.Context, func(), error) {
	return r.b.Store().Lock(ctx, "mirror of pull requests "+string(r.name))
}

// look lists what is open, and fetches what wanted picks. Only the default
// branch's pull requests are checked: a status belongs to a commit, so one that was
// earned against another base would count there too.
func (r *repository) look(ctx context.Context, wanted func(forge.PullRequest) bool) error {
	ctx, stop := context.WithTimeout(ctx, 30*time.Minute)
	defer stop()
	branch, err := r.forge.DefaultBranch(ctx)
	if err != nil {
		return err
	}
	if r.open, err = r.forge.PullRequests(ctx, branch); err != nil {
		return err
	}
	listing, err := r.forge.Git.List(ctx)
	if err != nil {
		return fmt.Errorf("cannot read %s with git: %w", r.entry.URL, err)
	}
	r.base = "refs/heads/" + branch
	for _, ref := range slices.Sorted(maps.Keys(listing.IDs)) {
		if r.entry.Forge == "github" && strings.HasPrefix(ref, forge.QueuePrefix(branch)) {
			r.open = append(r.open, forge.PullRequest{Ref: ref, Head: listing.IDs[ref], Author: forge.User{Login: "(merge queue)"}})
		}
	}
	refs := []string{r.base, provenance.ChainPrefix + "*"}
	for _, pr := range r.open {
		if !wanted(pr) {
			continue
		} else if r.chosen = append(r.chosen, pr); listing.IDs[pr.Ref] != "" {
			refs = append(refs, pr.Ref)
		}
	}
	if len(r.chosen) == 0 {
		return nil
	}
	if err := r.fetch(ctx, refs, len(listing.IDs[r.base])); err != nil {
		return fmt.Errorf("cannot fetch from %s: %w", r.entry.URL, err)
	}
	r.policy, err = change.RepoPolicy(ctx, r.mirror, r.baseTip())
	return err
}

// fetch brings the mirror up to date. It is only a cache.
func (r *repository) fetch(ctx context.Context, refs []string, idLength int) error {
	ctx, unlock, err := r.lockMirror(ctx)
	if err != nil {
		return err
	}
	defer unlock()
	r.mirror = git.At(mirrorDir(r.b.Home(), r.name))
	if _, err := os.Stat(filepath.Join(r.mirror.Dir, "HEAD")); err != nil {
		if _, err := r.b.Home().Dir("pulls", filepath.Base(r.mirror.Dir)); err != nil {
			return err
		}
		if _, err := git.Init(ctx, r.mirror.Dir, map[bool]string{false: "sha1", true: "sha256"}[idLength == 64]); err != nil {
			return err
		}
	}
	if packs, _ := filepath.Glob(filepath.Join(r.mirror.ObjectDir(), "pack", "*.pack")); len(packs) > 50 {
		_ = r.mirror.MergePacks(ctx) // it only gets slower without
	}
	if err := r.forge.Git.Mirror(ctx, r.mirror, git.Fetch{Refs: refs}); err != nil {
		return err
	}
	r.tips, err = r.mirror.Refs(ctx)
	return err
}
