package shadowremote

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"example.com/git-escrow/internal/boundary"
	"example.com/git-escrow/internal/facts"
	"example.com/git-escrow/internal/git"
	"example.com/git-escrow/internal/ledger"
)

// LeaveOut proposes a held push anew, with commits that lack the parts. It is not for a denied
// one: what denied that may be a secret that only its task could recognise.
func (d *Door) LeaveOut(ctx context.Context, record *ledger.Record, parts boundary.Parts) (*ledger.Record, error) {
	in, err := d.b.Ledger().Input(ctx, record.Input)
	switch {
	case err != nil:
		return nil, err
	case record.State != ledger.Held && record.State != ledger.Failed:
		return nil, fmt.Errorf("%s is %s, and only a push that waits can have parts left out", record.Short(), record.State)
	case !strings.HasPrefix(record.Ref(), "refs/heads/") || len(in.Commits) == 0:
		return nil, fmt.Errorf("%s adds no commit to a branch, so it can only be approved or discarded whole", record.Short())
	case record.Group != "" && record.Group != record.Task:
		return nil, fmt.Errorf("%s is one ref of an atomic push, which can only be approved or discarded whole", record.Short())
	}
	if parts, err = resolveParts(record, in, parts); err != nil {
		return nil, err
	}
	note, r, err := d.about(ctx, record)
	if err != nil {
		return nil, err
	}
	if _, err := d.expect(ctx, r, record, false); err != nil {
		return nil, err
	}
	old, err := d.stageOf(ctx, record)
	if err != nil {
		return nil, err
	}
	var st stage
	if st.name, st.dir, err = d.b.Stages().New(); err != nil {
		return nil, err
	}
	defer d.b.Stages().Drop(ctx, st.name)
	if err := errors.Join(st.link(ctx, r.mirror(note.Format), []stage{old}), st.linkLFS(old)); err != nil {
		return nil, err
	}
	repo := st.over(r.mirror(note.Format))
	commits, err := repo.Unpublished(ctx, record.Content, d.b.Settings().Limits.PushCommits)
	if err != nil {
		return nil, err
	}
	rest := record.Action
	if rest.Content, err = repo.Without(ctx, commits, parts.Commits, parts.Paths); err != nil {
		return nil, fmt.Errorf("cannot leave that out of %s: %w; leave out more, or discard it with a note", record.Short(), err)
	}
	if rest.Content == record.Content {
		return nil, fmt.Errorf("the real remote has those changes already, so there is nothing to leave out of %s", record.Short())
	} else if left, err := repo.Unpublished(ctx, rest.Content, len(commits)); err != nil {
		return nil, err
	} else if len(left) == 0 {
		return nil, fmt.Errorf("nothing would be left to push; drop it with \"git escrow discard %s\"", record.Short())
	}
	return d.b.ProposeOne(ctx, d, record.Group, boundary.Proposal{
		Action: rest, Task: record.Task, ReplaceKey: record.ReplaceKey, Stage: st.name, Detail: record.Detail,
	})
}

// resolveParts makes the commits' ids whole, and checks that the push has each part.
func resolveParts(record *ledger.Record, in *facts.Input, given boundary.Parts) (parts boundary.Parts, err error) {
	for _, id := range given.Commits {
		found := slices.DeleteFunc(slices.Clone(in.Commits), func(c facts.Commit) bool { return !strings.HasPrefix(c.ID, strings.ToLower(id)) })
		if len(found) != 1 || id == "" {
			return parts, fmt.Errorf("%q does not name one commit of the push; \"git escrow show %s\" lists them", id, record.Short())
		}
		parts.Commits = append(parts.Commits, found[0].ID)
	}
	for _, name := range given.Paths {
		if name = path.Clean(name); !slices.ContainsFunc(in.Changes, func(c facts.Change) bool { return strings.HasPrefix(string(c.Path)+"/", name+"/") }) {
			return parts, fmt.Errorf("the push does not change %q; name a path that \"git escrow show %s\" lists", name, record.Short())
		}
		parts.Paths = append(parts.Paths, name)
	}
	return parts, nil
}

// linkLFS gives the stage another's Git LFS objects.
func (st stage) linkLFS(other stage) error {
	err := filepath.WalkDir(filepath.Join(other.dir, "lfs"), func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() || len(entry.Name()) < 4 || name != git.LFSPath(other.dir, entry.Name()) {
			return err
		}
		return linkFile(name, git.LFSPath(st.dir, entry.Name()))
	})
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}
