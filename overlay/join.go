package overlay

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"

	"example.com/git-escrow/internal/git"
	"example.com/git-escrow/internal/ledger"
	"example.com/git-escrow/internal/text"
	"example.com/git-escrow/overlay/internal/gitstate"
	"example.com/git-escrow/overlay/internal/nofollow"
	"example.com/git-escrow/overlay/internal/workspace"
)

// Diverged returns the branches that a task and the user have both committed to,
// as a record of the task's changes stands against the checkout now.
func (d *Door) Diverged(ctx context.Context, r *ledger.Record) (names []string, err error) {
	s, err := d.openStage(ctx, r)
	if err != nil {
		return nil, err
	}
	defer s.close()
	p, err := d.plan(ctx, s, false)
	if err != nil {
		return nil, err
	}
	for _, b := range p.repos {
		for _, m := range b.diverged {
			names = append(names, text.Line(strings.TrimPrefix(string(m.Key), "refs/heads/")))
		}
	}
	return names, nil
}

// joinCommits puts the task's commits on top of the user's, on each branch that
// both have committed to. With markers, a branch that cannot be joined stays as
// the user has it: the task's changes arrive as files, and its commits in the reflog.
func (d *Door) joinCommits(ctx context.Context, s *stage, markers bool) error {
	p, err := d.plan(ctx, s, false)
	if err != nil {
		return err
	}
	for _, b := range p.repos {
		for _, m := range b.diverged {
			name := strings.TrimPrefix(string(m.Key), "refs/heads/")
			switch joined, err := b.join(ctx, m); {
			case err == nil:
				if err := b.moveOnTop(ctx, m, joined); err != nil {
					return err
				}
			case errors.Is(err, git.ErrOverlap) && markers && m.Key == b.EndHead:
				b.dropCommits(m)
			case errors.Is(err, git.ErrOverlap):
				return fmt.Errorf("cannot put the task's commits on top of yours on %q: %w; %s", name, err, waysOn(s.Task))
			default:
				return fmt.Errorf("cannot put the task's commits on top of yours on %q: %w", name, err)
			}
		}
	}
	return nil
}

// join returns a commit that has both the user's and the task's. It rewrites no
// merge and no commit that a remote has: then it is a merge of the two.
func (b *stagedRepo) join(ctx context.Context, m git.Move) (string, error) {
	now := b.now[string(m.Key)]
	commits, err := b.repo.Lacking(ctx, string(m.New), []string{now, string(m.Old)}, 10_000)
	if err != nil {
		return "", err
	}
	unpushed, err := b.repo.SpanCommits(ctx, git.Span{Wants: []string{string(m.New)}, Haves: b.realTips})
	if err != nil {
		return "", err
	}
	rewrites, err := b.repo.Covered(ctx, cmp.Or(string(m.Old), string(m.New)), []string{string(m.New)})
	if rewrites = !rewrites; err != nil {
		return "", err
	}
	if !rewrites && !slices.ContainsFunc(commits, func(c git.Node) bool { return len(unpushed[c.ID]) != 1 }) {
		return b.repo.Rebase(ctx, commits, now)
	}
	message := "Merge a task's commits into " + strings.TrimPrefix(string(m.Key), "refs/heads/") + "\n"
	return b.repo.Merge(ctx, now, string(m.New), message, setting(b.settings, "commit.gpgsign") == "true")
}

// moveOnTop has a branch move from where the user has it to the joined commit, and the index with it.
func (b *stagedRepo) moveOnTop(ctx context.Context, m git.Move, joined string) error {
	now := b.now[string(m.Key)]
	b.Moves[slices.IndexFunc(b.Moves, func(own git.Move) bool { return own.Key == m.Key })] = gitstate.NewMove(string(m.Key), now, joined)
	if m.Key != b.EndHead || b.now[git.KeyHead] != string(m.Key) {
		return nil // the work tree gets none of these commits
	}
	gained, gainedErr := b.changedPaths(ctx, b.EndCommit, joined)
	own, ownErr := b.changedPaths(ctx, b.HeadCommit, b.EndCommit)
	users, usersErr := b.changedPaths(ctx, b.HeadCommit, now)
	b.EndCommit = joined
	for i, move := range b.Moves {
		name, inIndex := strings.CutPrefix(string(move.Key), git.KeyIndex)
		if e, ok := gained[name]; inIndex && ok && string(move.New) == indexValue(own[name]) {
			b.Moves[i].New = text.Raw(indexValue(e))
		}
		if e, ok := users[name]; inIndex && ok && b.Moves[i].New != move.New {
			b.Moves[i].Old = text.Raw(indexValue(e))
		}
	}
	b.Head, b.HeadCommit = m.Key, now
	return errors.Join(gainedErr, ownErr, usersErr)
}

// dropCommits leaves a branch, HEAD and the index as the user has them.
func (b *stagedRepo) dropCommits(m git.Move) {
	b.Moves = slices.DeleteFunc(b.Moves, func(own git.Move) bool {
		return own.Key == m.Key || own.Key == git.KeyHead || strings.HasPrefix(string(own.Key), git.KeyIndex)
	})
	b.Reflog = append(b.Reflog, git.LogEntry{Ref: m.Key, ID: string(m.New), Message: "the task's last commit"})
	b.EndHead, b.EndCommit, b.Stranded = b.Head, b.HeadCommit, true
}

// markConflicts settles each file that both have changed: a text gets conflict
// markers, and anything else of the task's is put beside the user's.
func (d *Door) markConflicts(ctx context.Context, s *stage) error {
	p, err := d.plan(ctx, s, false)
	if err != nil {
		return err
	}
	data, err := appendData(s.dir)
	if err != nil {
		return err
	}
	defer data.file.Close()
	tree, err := nofollow.Open(s.root())
	if err != nil {
		return err
	}
	defer tree.Close()
	var entries []entry
	for i, it := range p.areas[0] {
		e := s.Areas[0].Entries[i]
		if it.fate == contested && !e.New.Is(nofollow.Dir) {
			if e, err = p.withMarkers(ctx, tree, data, it); err != nil {
				return err
			}
		}
		if e.Path != "" {
			entries = append(entries, e)
		}
	}
	s.Areas[0].Entries = entries
	for _, b := range p.repos {
		_, contested := gitstate.Rebase(b.aligned, b.now)
		b.Moves = slices.DeleteFunc(b.Moves, func(m git.Move) bool {
			return strings.HasPrefix(string(m.Key), git.KeyIndex) && slices.Contains(contested, string(m.Key))
		})
	}
	return data.finish()
}

// withMarkers returns the entry that takes the place of a contested one, or none.
func (p *plan) withMarkers(ctx context.Context, tree *nofollow.Folder, data *dataWriter, it *item) (entry, error) {
	name := string(it.Path)
	if it.New == nil {
		return entry{}, nil // the user's file stays
	} else if it.now == nil {
		return entry{Path: it.Path, New: it.New, Ignored: it.Ignored}, nil
	}
	beside := entry{Path: text.Raw(path.Join(path.Dir(name), fmt.Sprintf("%s.task-%.8s", path.Base(name), p.stage.Task))), New: it.New, Ignored: it.Ignored}
	if !it.now.Is(nofollow.File) || !it.New.Is(nofollow.File) || max(it.now.Size, it.New.Size) > workspace.MaxMerged {
		return beside, nil
	}
	users, usersErr := tree.Read(name, it.now.Size)
	tasks, tasksErr := io.ReadAll(p.stage.content(it.New))
	base, baseErr := io.ReadAll(io.LimitReader(p.stage.content(it.Old), workspace.MaxMerged))
	if err := errors.Join(usersErr, tasksErr, baseErr, p.stage.verify(it.New), p.stage.verify(it.Old)); err != nil {
		return entry{}, err
	}
	marked, _, err := git.MergeText(ctx, base, users, tasks)
	if marked == nil {
		return beside, err
	}
	old, oldErr := data.node(it.now.Perm, users)
	merged, newErr := data.node(it.now.Perm, marked)
	return entry{Path: it.Path, Old: old, New: merged, Ignored: it.Ignored, Users: true}, errors.Join(oldErr, newErr)
}

func waysOn(task string) string {
	return fmt.Sprintf("see both sides with \"git escrow show %.8s\", then approve with --markers, --except PATH or --to-branch NAME", task)
}
