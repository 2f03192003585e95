// Package check previews what the content rules make of commits in a user's own
// repository. It needs no ledger and no network, and changes nothing.
package check

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"example.com/git-escrow/internal/config"
	"example.com/git-escrow/internal/facts"
	"example.com/git-escrow/internal/facts/change"
	"example.com/git-escrow/internal/git"
	"example.com/git-escrow/internal/text"
)

// A Repository is a checkout or a bare repository, and what it knows of its remote.
type Repository struct {
	checkout *git.Checkout
	repo     *git.Repo
	options  change.Options

	branch     string            // the current branch, in full; "" if HEAD is detached
	remote     string            // "" if nothing was ever fetched
	real       map[string]string // the remote's branches as last fetched, or else the local ones
	defaultRef string            // a key of real, or ""
}

// Open finds the repository that dir is in.
func Open(ctx context.Context, dir string, limits config.Limits) (*Repository, error) {
	checkout, err := git.Find(ctx, dir)
	if err != nil {
		return nil, err
	}
	r := &Repository{checkout: checkout, repo: checkout.Repo(), options: change.Options{Limits: limits}}
	if r.branch, err = r.repo.Head(ctx); err != nil {
		return nil, err
	}
	return r, r.readBranches(ctx)
}

func (r *Repository) readBranches(ctx context.Context) error {
	refs, err := r.repo.Refs(ctx, "refs/heads/", "refs/remotes/")
	if err != nil {
		return err
	}
	if r.remote, err = r.findRemote(ctx, refs); err != nil {
		return err
	}
	prefix, head := "refs/heads/", ""
	if r.remote != "" {
		prefix = "refs/remotes/" + r.remote + "/"
		if head, err = r.repo.Symbolic(ctx, prefix+"HEAD"); err != nil {
			return err
		}
	} else if r.checkout.Root == "" {
		head = r.branch
	}
	r.real = map[string]string{}
	for ref, id := range refs {
		if name, ok := strings.CutPrefix(ref, prefix); ok && name != "HEAD" {
			r.real["refs/heads/"+name] = id
		}
	}
	for _, name := range []string{strings.TrimPrefix(head, prefix), "main", "master", "trunk"} {
		if r.real["refs/heads/"+name] != "" {
			r.defaultRef = "refs/heads/" + name
			break
		}
	}
	return nil
}

// findRemote returns the remote that git would push to, if it has been fetched.
func (r *Repository) findRemote(ctx context.Context, refs map[string]string) (string, error) {
	settings, err := r.checkout.Settings(ctx)
	set, others := map[string]string{}, []string{"origin"}
	for _, setting := range settings {
		set[setting.Key] = setting.Value
		if name, ok := strings.CutSuffix(setting.Key, ".url"); ok && strings.HasPrefix(name, "remote.") {
			others = append(others, strings.TrimPrefix(name, "remote."))
		}
	}
	branch := "branch." + strings.TrimPrefix(r.branch, "refs/heads/")
	for _, name := range append([]string{set[branch+".pushremote"], set["remote.pushdefault"], set[branch+".remote"]}, others...) {
		for ref := range refs {
			if strings.HasPrefix(ref, "refs/remotes/"+name+"/") {
				return name, err
			}
		}
	}
	return "", err
}

// Name returns what records call the remote, or "" if there is none.
func (r *Repository) Name(ctx context.Context) string {
	return r.checkout.RemoteName(ctx, cmp.Or(r.remote, "origin"))
}

// Root returns the top of the work tree, or "" in a bare repository.
func (r *Repository) Root() string { return r.checkout.Root }

// Policy returns the policy files in force: those on the default branch. If
// that is not known, it takes those of a fallback commit, which may be "".
func (r *Repository) Policy(ctx context.Context, fallback string) (map[string][]byte, error) {
	if r.defaultRef != "" {
		fallback = r.real[r.defaultRef]
	}
	return change.RepoPolicy(ctx, r.repo, fallback)
}

// Draft returns the policy files in the work tree, committed or not.
func (r *Repository) Draft() (map[string][]byte, error) {
	if r.Root() == "" {
		return nil, errors.New("a bare repository has no work tree; run this in a checkout")
	}
	files, top := map[string][]byte{}, os.DirFS(r.Root())
	err := fs.WalkDir(top, ".escrow", func(name string, entry fs.DirEntry, err error) error {
		switch ext := strings.ToLower(filepath.Ext(name)); {
		case name == ".escrow" && errors.Is(err, fs.ErrNotExist):
			return nil
		case err != nil || entry.IsDir() || ext != ".toml" && ext != ".rego":
			return err
		case !entry.Type().IsRegular():
			return fmt.Errorf("%s must be a plain file", name)
		}
		files[name], err = fs.ReadFile(top, name)
		return err
	})
	return files, err
}

// Input returns the facts of a span, as one push by an agent.
func (r *Repository) Input(ctx context.Context, s Span) (in facts.Input, err error) {
	if s.unpushed {
		in, err = r.unpushed(ctx, s.Tip)
	} else {
		in, err = change.Range(ctx, r.repo, s.Base, s.Tip, r.options)
	}
	in.Update, in.Actor, in.Repository = nil, actor, text.Raw(r.Name(ctx))
	in.Source = &change.Source{Options: r.options, Repos: []*git.Repo{r.repo}} // a stand-in is gone by now
	return in, err
}

// Each calls visit with the facts of each first-parent commit, oldest first.
func (r *Repository) Each(ctx context.Context, s Span, visit func(commit string, in facts.Input) error) error {
	name := text.Raw(r.Name(ctx))
	return change.Each(ctx, r.repo, s.Base, s.Tip, r.options, func(commit string, in facts.Input) error {
		in.Actor, in.Repository = actor, name
		return visit(commit, in)
	})
}

var actor = facts.Actor{Name: "check", Agent: true}

// unpushed reads a push as the shadow remote would, from a stand-in that has
// the remote's branches. A plain range would count what a merge of main brings.
func (r *Repository) unpushed(ctx context.Context, tip string) (facts.Input, error) {
	dir, err := os.MkdirTemp("", "git-escrow-check-")
	if err != nil {
		return facts.Input{}, err
	}
	defer os.RemoveAll(dir)
	standIn, err := r.checkout.StandIn(ctx, dir, r.real)
	if err != nil {
		return facts.Input{}, err
	}
	ref := r.branch
	if ref == "" {
		ref = "refs/heads/HEAD"
	}
	old, err := r.repo.ForkPoint(ctx, tip, r.real[ref])
	if err != nil {
		return facts.Input{}, err
	}
	return change.Push(ctx, standIn, change.Update{Ref: ref, Old: old, New: tip, DefaultRef: r.defaultRef}, r.options)
}
