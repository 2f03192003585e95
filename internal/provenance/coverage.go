package provenance

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"os"
	"slices"
	"strings"

	"example.com/git-escrow/internal/ledger"
	"example.com/git-escrow/internal/text"

	"example.com/git-escrow/attest"
	"example.com/git-escrow/internal/git"
)

// Evidence is what trusted keys attest about a repository. Close it after use.
type Evidence struct {
	// Repo reads the clone's objects, and has the remote's chains as its only
	// refs. What is written to it is thrown away.
	Repo         *git.Repo
	Attestations []*attest.Attestation
	Fetched      bool // a remote was asked

	keys   []attest.Verifier
	judged map[string]*attest.Attestation
}

// Gather reads the clone's own chains and, unless remote is nil, fetches the remote's.
func Gather(ctx context.Context, clone *git.Checkout, remote *git.Upstream, keys []attest.Verifier) (*Evidence, error) {
	dir, err := os.MkdirTemp("", "git-escrow-verify-")
	if err != nil {
		return nil, err
	}
	e := &Evidence{Repo: git.At(dir).Borrowing(clone.Repo()), Fetched: remote != nil, keys: keys, judged: map[string]*attest.Attestation{}}
	if err := e.read(ctx, clone, remote); err != nil {
		e.Close()
		return nil, err
	}
	return e, nil
}

func (e *Evidence) read(ctx context.Context, clone *git.Checkout, remote *git.Upstream) error {
	scratch, err := git.Init(ctx, e.Repo.Dir, clone.Format)
	if err != nil {
		return err
	}
	if remote != nil {
		if err := remote.Mirror(ctx, scratch, git.Fetch{Refs: []string{ChainPrefix + "*"}}); err != nil {
			return fmt.Errorf("cannot fetch the attestations: %w; check the remote's address, the connection and your credentials", err)
		}
	}
	var tips []string
	for _, repo := range []*git.Repo{scratch, clone.Repo()} {
		chains, err := repo.Refs(ctx, ChainPrefix)
		if err != nil {
			return err
		}
		tips = append(tips, slices.Sorted(maps.Values(chains))...)
	}
	objects := e.Repo.Objects(ctx)
	defer objects.Close()
	found, err := ReadChains(objects, tips, e.keys)
	for _, a := range found {
		e.add(a)
	}
	return err
}

// Close removes what was fetched.
func (e *Evidence) Close() { _ = os.RemoveAll(e.Repo.Dir) }

// AddBundle takes a bundle from elsewhere, such as the ledger, if a trusted key signed it.
func (e *Evidence) AddBundle(bundle []byte) error {
	a, err := attest.VerifyWith(bundle, e.keys...)
	if err == nil {
		e.add(a)
	}
	return err
}

func (e *Evidence) add(a *attest.Attestation) {
	e.Attestations = append(e.Attestations, a)
	for _, commit := range a.Commits {
		if e.judged[commit] == nil {
			e.judged[commit] = a
		}
	}
}

// AddFile is AddBundle for each line of a file. A bundle of an untrusted key counts for nothing.
func (e *Evidence) AddFile(path string) error {
	file, err := text.ReadFile(path)
	if err != nil {
		return fmt.Errorf("cannot read the bundles: %w", err)
	}
	for i, line := range bytes.Split(file, []byte("\n")) {
		if len(bytes.TrimSpace(line)) == 0 {
			continue
		}
		if err := e.AddBundle(line); err != nil && !errors.Is(err, attest.ErrUntrusted) {
			return fmt.Errorf("%s:%d: %w", path, i+1, err)
		}
	}
	return nil
}

// OnlyOf forgets the attestations that name none of the repositories at urls, if there are any.
func (e *Evidence) OnlyOf(urls []string) {
	if len(urls) > 0 {
		e.keep(func(a *attest.Attestation) bool { return isOneOf(a.Repository, urls) })
	}
}

func isOneOf(repo text.Raw, urls []string) bool {
	return slices.ContainsFunc(urls, func(url string) bool { return strings.EqualFold(repositoryPath(repo), repositoryPath(publicName(url))) })
}

func (e *Evidence) keep(wanted func(*attest.Attestation) bool) {
	all := e.Attestations
	e.Attestations, e.judged = nil, map[string]*attest.Attestation{}
	for _, a := range all {
		if wanted(a) {
			e.add(a)
		}
	}
}

func publicName(url string) text.Raw { return ledger.PublicName(text.Raw(git.RepoName(url))) }

// repositoryPath leaves out the scheme and the host, since one forge has many:
// SSH and HTTPS, and whatever alias a user's SSH settings give it.
func repositoryPath(name text.Raw) string {
	if _, rest, ok := strings.Cut(string(name), "://"); ok {
		_, path, _ := strings.Cut(rest, "/")
		return strings.TrimPrefix(path, "~/")
	}
	return string(name)
}

// Judged returns an attestation that lists the commit as judged, or nil. Being
// an ancestor of an attested tip is not enough.
func (e *Evidence) Judged(commit string) *attest.Attestation { return e.judged[commit] }

// A Commit says how one commit is covered.
type Commit struct {
	ID         string
	By         *attest.Attestation // nil if none lists it
	PlainMerge bool                // it adds nothing of its own, and so needs none
}

// Covered reports whether the commit passes.
func (c Commit) Covered() bool { return c.By != nil || c.PlainMerge }

// Commits returns the commits that tip has and base lacks, parents first. An
// empty base means all of history.
func (e *Evidence) Commits(ctx context.Context, base, tip string) ([]Commit, error) {
	nodes, err := e.Repo.Lacking(ctx, tip, []string{base}, math.MaxInt32)
	if err != nil {
		return nil, fmt.Errorf("cannot list the commits: %w; a shallow clone needs \"git fetch --unshallow\"", err)
	}
	commits := make([]Commit, len(nodes))
	for i, node := range nodes {
		if commits[i] = (Commit{ID: node.ID, By: e.judged[node.ID]}); commits[i].By == nil {
			if commits[i].PlainMerge, err = e.Repo.IsPlainMerge(ctx, node); err != nil {
				return nil, err
			}
		}
	}
	return commits, nil
}
