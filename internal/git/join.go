package git

import (
	"context"
	"errors"
	"fmt"
	"strings"
)

// ErrOverlap means that two lines of history change the same place.
var ErrOverlap = errors.New("both change the same lines")

// Rebase makes the commits anew on top of onto, and returns the last. They come
// parents first, with one parent each. It touches no ref and no work tree, and
// signs with the user's key those that were signed.
func (r *Repo) Rebase(ctx context.Context, commits []Node, onto string) (string, error) {
	for _, c := range commits {
		tree, err := r.pick(ctx, c.Parents[0], c.ID, onto)
		if err != nil {
			return "", err
		}
		raw, err := r.git("cat-file", "commit", c.ID).output(ctx)
		if err != nil {
			return "", err
		}
		header, message, _ := strings.Cut(string(raw), "\n\n")
		_, author, _ := strings.Cut(header, "\nauthor ")
		author, _, _ = strings.Cut(author, "\n")
		name, author, _ := strings.Cut(author, " <")
		email, date, _ := strings.Cut(author, "> ")
		commit := r.commitTree(tree, message, strings.Contains(header, "\ngpgsig"), onto)
		commit.env = append(commit.env, "GIT_AUTHOR_NAME="+name, "GIT_AUTHOR_EMAIL="+email, "GIT_AUTHOR_DATE=@"+date)
		if onto, err = commit.line(ctx); err != nil {
			return "", err
		}
	}
	return onto, nil
}

const nobody = "git-escrow <git-escrow@invalid> 0 +0000"

// pick returns the tree of onto, with the change from base to its descendant tip.
func (r *Repo) pick(ctx context.Context, base, tip, onto string) (string, error) {
	before, err := r.Resolve(ctx, onto+"^{tree}")
	if err != nil {
		return "", err
	}
	// Git 2.39 cannot be told the base of a merge, so give it a commit with that base.
	ours, err := r.Writer(onto).Object("commit", fmt.Appendf(nil, "tree %s\nparent %s\nauthor %s\ncommitter %[3]s\n\n", before, base, nobody))
	if err != nil {
		return "", err
	}
	return r.mergeTrees(ctx, ours, tip)
}

// Merge makes the user's merge commit of two others, and touches no ref and no work tree.
func (r *Repo) Merge(ctx context.Context, ours, theirs, message string, signed bool) (string, error) {
	tree, err := r.mergeTrees(ctx, ours, theirs)
	if err != nil {
		return "", err
	}
	return r.commitTree(tree, message, signed, ours, theirs).line(ctx)
}

func (r *Repo) mergeTrees(ctx context.Context, ours, theirs string) (string, error) {
	out, err := r.git("merge-tree", "--write-tree", "--name-only", "--no-messages", "--allow-unrelated-histories", "-z", ours, theirs).output(ctx)
	fields := nulFields(out)
	if exited(err, 1) && len(fields) > 0 {
		return "", fmt.Errorf("%w of %q", ErrOverlap, strings.Join(fields[1:], ", "))
	} else if err != nil {
		return "", err
	}
	return fields[0], nil
}

func (r *Repo) commitTree(tree, message string, signed bool, parents ...string) call {
	args := []string{"commit-tree", tree}
	for _, parent := range parents {
		args = append(args, "-p", parent)
	}
	if signed {
		args = append(args, "--gpg-sign")
	}
	commit := r.under(userEnv(), args)
	commit.stdin = strings.NewReader(message)
	return commit
}

// IsPlainMerge reports whether a merge's tree is what git makes of its parents
// by itself, with no conflict. It writes objects, so call it on a scratch view.
func (r *Repo) IsPlainMerge(ctx context.Context, merge Node) (bool, error) {
	if len(merge.Parents) < 2 {
		return false, nil
	}
	var tree string
	sofar := merge.Parents[0]
	for _, parent := range merge.Parents[1:] {
		var err error
		if tree, err = r.mergeTrees(ctx, sofar, parent); errors.Is(err, ErrOverlap) {
			return false, nil
		} else if err != nil {
			return false, err
		}
		step := fmt.Appendf(nil, "tree %s\nparent %s\nparent %s\nauthor %s\ncommitter %[4]s\n\n", tree, sofar, parent, nobody)
		if sofar, err = r.Writer(tree).Object("commit", step); err != nil {
			return false, err
		}
	}
	actual, err := r.Resolve(ctx, merge.ID+"^{tree}")
	return actual == tree, err
}
