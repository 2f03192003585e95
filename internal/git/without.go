package git

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"example.com/git-escrow/internal/text"
)

// Without makes a line of commits anew, without some of them and without their changes at and
// below some paths, and returns the last. They come parents first. A commit that stays as it is keeps
// its id. Another keeps its message, author and committer and loses its signature, or is dropped if nothing is left of it.
func (r *Repo) Without(ctx context.Context, commits []Node, dropped, paths []string) (string, error) {
	became := map[string]string{}
	tip := ""
	for _, c := range commits {
		if tip = c.ID; len(c.Parents) != 1 {
			if same, err := r.leavesAlone(ctx, c, paths); err != nil {
				return "", err
			} else if !same || slices.Contains(dropped, c.ID) || slices.ContainsFunc(c.Parents, func(p string) bool { return became[p] != "" }) {
				return "", fmt.Errorf("commit %s is a merge or a first commit, and cannot be made anew", text.Short(c.ID))
			}
			continue
		}
		onto := c.Parents[0]
		if became[onto] != "" {
			onto = became[onto]
		}
		var err error
		if tip = onto; !slices.Contains(dropped, c.ID) {
			if tip, err = r.remake(ctx, c, onto, paths); err != nil {
				return "", fmt.Errorf("commit %s builds on what is left out: %w", text.Short(c.ID), err)
			}
		}
		if tip != c.ID {
			became[c.ID] = tip
		}
	}
	return tip, nil
}

// leavesAlone reports whether a commit has the paths as its first parent has them.
func (r *Repo) leavesAlone(ctx context.Context, c Node, paths []string) (bool, error) {
	edits, err := r.takeBack(ctx, append(slices.Clip(c.Parents), emptyTree(c.ID))[0], c.ID, paths)
	return len(edits) == 0, err
}

// takeBack returns the edits that undo the changes from base to tip at and below the paths.
func (r *Repo) takeBack(ctx context.Context, base, tip string, paths []string) (edits []Edit, err error) {
	if len(paths) == 0 {
		return nil, nil
	}
	out, err := r.git(append([]string{"--literal-pathspecs", "diff-tree", "-r", "-z", "--no-renames", "--ignore-submodules=none", base, tip, "--"}, paths...)...).output(ctx)
	for fields := nulFields(out); len(fields) >= 2; fields = fields[2:] {
		edit, was := Edit{Path: fields[1]}, strings.Fields(strings.TrimPrefix(fields[0], ":"))
		if was[4] != "A" {
			edit.Mode, edit.ID = was[0], was[2]
		}
		edits = append(edits, edit)
	}
	return edits, err
}

// remake puts a commit's changes, but for those to the paths, on top of onto.
func (r *Repo) remake(ctx context.Context, c Node, onto string, paths []string) (string, error) {
	rest := c.ID
	edits, err := r.takeBack(ctx, c.Parents[0], c.ID, paths)
	if len(edits) > 0 {
		rest, err = r.Compose(ctx, Draft{Parent: c.ID, Edits: edits})
	}
	if err != nil || rest == c.ID && onto == c.Parents[0] {
		return c.ID, err
	}
	tree, err := r.pick(ctx, c.Parents[0], rest, onto)
	if err != nil {
		return "", err
	}
	if before, err := r.Resolve(ctx, onto+"^{tree}"); err != nil || before == tree {
		return onto, err
	}
	raw, err := r.git("cat-file", "commit", c.ID).output(ctx)
	if err != nil {
		return "", err
	}
	header, message, _ := strings.Cut(string(raw), "\n\n")
	made := fmt.Sprintf("tree %s\nparent %s\n", tree, onto)
	for line := range strings.SplitSeq(header, "\n") {
		if name, _, _ := strings.Cut(line, " "); name == "author" || name == "committer" || name == "encoding" {
			made += line + "\n"
		}
	}
	return r.Writer(onto).Object("commit", []byte(made+"\n"+message))
}
