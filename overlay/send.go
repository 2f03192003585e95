package overlay

import (
	"context"
	"errors"
	"io"
	"path"
	"slices"
	"strings"
	"time"

	"example.com/git-escrow/internal/boundary"
	"example.com/git-escrow/internal/facts"
	"example.com/git-escrow/internal/git"
	"example.com/git-escrow/internal/ledger"
	"example.com/git-escrow/internal/text"
	"example.com/git-escrow/overlay/internal/gitstate"
	"example.com/git-escrow/overlay/internal/nofollow"
	"example.com/git-escrow/overlay/internal/workspace"
)

// A batch is the changes that one round has found, with what it takes to agree on them.
type batch struct {
	entries []entry
	stamps  map[text.Raw]*nofollow.Node // of the task's files
	firsts  map[text.Raw][]byte         // what the files held before
	content map[text.Raw][]byte         // and what they hold now
	repos   []*foundRepo
}

// flowing is the door of a round's harmless changes, which are too many to count against a quota.
type flowing struct{ *Door }

func (d flowing) Properties() boundary.Properties {
	p := d.Door.Properties()
	p.Unmetered = true
	return p
}

// send applies what is harmless of the task's changes, and has the rest wait.
func (l *Live) send(ctx context.Context, c changes) error {
	if c.isEmpty() && len(l.held.files) == 0 {
		return nil
	}
	if l.copy.ViewIsLocked(l.tasks.lastChange()) {
		return errAgain
	}
	return l.sendBatch(ctx, c, false)
}

func (l *Live) sendBatch(ctx context.Context, c changes, last bool) error {
	began := time.Now()
	defer l.forgetCollection()
	b, unsettled, err := l.collect(ctx, c, last)
	if err != nil || b == nil {
		return errors.Join(err, unsettled)
	}
	if err := errors.Join(l.lineage.Label(ctx), l.syncBatch(b)); err != nil {
		return err
	}
	name, dir, err := l.door.boundary.Stages().New()
	if err != nil {
		return err
	}
	defer l.door.boundary.Stages().Drop(ctx, name)
	s, err := l.stageBatch(ctx, dir, b)
	switch {
	case !last && (l.tasks.gitMovedSince(began) || l.copy.ViewIsLocked(l.tasks.lastChange()) || !l.isStill(b)):
		err = errAgain
	case err == nil && slices.ContainsFunc(s.Repos, func(r *repoChange) bool { return len(r.Unfinished) > 0 || r.Problem != "" }):
		l.tasks.putBack(c, false) // until its git writes again
	case err == nil:
		var waits part
		if waits, err = l.applyHarmless(ctx, s, name, b); err == nil && !last {
			err = l.hold(ctx, s, b, waits)
		}
	}
	if s != nil {
		s.close()
	}
	return errors.Join(err, unsettled)
}

// syncBatch keeps a power cut from taking a batch out of the task's copy once the
// checkout has it. A resumed task would otherwise seem to have undone its work.
func (l *Live) syncBatch(b *batch) error {
	var names []string
	for _, e := range b.entries {
		names = append(names, string(e.Path), path.Dir(string(e.Path)))
	}
	err := l.found.files.tree.SyncPaths(slices.Compact(slices.Sorted(slices.Values(names))))
	if err == nil && slices.ContainsFunc(b.repos, func(r *foundRepo) bool { return len(r.moves()) > 0 }) {
		err = l.copy.SyncGit()
	}
	return err
}

// collect is Collect while the task runs. It leaves for the end what is beside the
// checkout, and the repositories that come and go. The batch is nil if nothing is new.
func (l *Live) collect(ctx context.Context, c changes, last bool) (b *batch, unsettled, err error) {
	for name := range l.held.files {
		c.dirs.Add(path.Dir(name))
	}
	files, young := l.liveScanner(ctx, c, l.tasks, last)
	l.found = &collection{files: files, beside: &scanner{}}
	if files.tree, err = nofollow.Open(l.copy.Files()); err == nil {
		err = files.scan(".", l.copy.Tree)
	}
	if *young || errors.Is(err, nofollow.ErrNoFolder) {
		unsettled, err = errAgain, nil
	}
	b = &batch{stamps: files.stamps, firsts: map[text.Raw][]byte{}, content: map[text.Raw][]byte{}}
	if err != nil || unsettled != nil && len(files.entries) == 0 || !c.git && l.held.isAll(l, files) {
		return nil, unsettled, err
	}
	if err := l.findRepos(ctx, c.git || l.held.git); err != nil || len(l.found.repos) == 0 {
		return nil, unsettled, errors.Join(err, l.hold(ctx, nil, b, part{}))
	}
	files.entries = slices.DeleteFunc(files.entries, func(e entry) bool { return path.Base(string(e.Path)) == ".git" })
	b.entries, b.repos = files.entries, l.found.repos
	return b, unsettled, l.exportRepos(ctx, l.inside, l.copyReadOnly)
}

// liveScanner returns a scanner of a side that is in use. It passes over a file that is
// being written, and sets young if one has changed too lately for its stamp to be trusted.
func (l *Live) liveScanner(ctx context.Context, c changes, at *side, last bool) (s *scanner, young *bool) {
	s, young = l.newScanner(ctx), new(bool)
	if s.stamps = map[text.Raw]*nofollow.Node{}; !c.all {
		s.touched = c.dirs
	}
	s.passOver = func(name string, n *nofollow.Node) bool {
		switch {
		case last:
			return false
		case at == l.tasks && l.isOnlyForAllowed(ctx, s.tree, name):
			return true
		case !c.bulk && at.isBulk(name):
			at.note(name)
			return true
		case !n.Is(nofollow.File):
			return n.Is(nofollow.Dir) && n.Perm&0o500 != 0o500
		case time.Since(time.Unix(0, n.Ctime)).Abs() < quiet/2:
			*young = true
			return true
		}
		return n.Perm&0o400 == 0 || s.tree.IsBeingWritten(name)
	}
	return s, young
}

// stageBatch stages a batch, and keeps the texts that later rounds may need.
func (l *Live) stageBatch(ctx context.Context, dir string, b *batch) (*stage, error) {
	s, _, err := l.stage(ctx, dir, Ending{Known: l.lineage.Known()}, "")
	if err != nil {
		return nil, err
	}
	read := func(n *nofollow.Node) (content []byte) {
		if n.Is(nofollow.File) && n.Stored && n.Size <= workspace.MaxMerged {
			content, _ = io.ReadAll(s.content(n))
		}
		return content
	}
	room := int64(4 * workspace.MaxMerged)
	for _, e := range s.Areas[0].Entries {
		if room > 0 && !isBuildOutput(string(e.Path), e.Ignored) {
			b.firsts[e.Path], b.content[e.Path] = read(e.Old), read(e.New)
			room -= int64(len(b.firsts[e.Path]) + len(b.content[e.Path]))
		}
	}
	return s, nil
}

// isStill reports whether the task has left a batch's files alone since they were looked at.
func (l *Live) isStill(b *batch) bool {
	tree, err := nofollow.Open(l.copy.Files())
	if err != nil {
		return false
	}
	defer tree.Close()
	return !slices.ContainsFunc(b.entries, func(e entry) bool {
		now, _ := tree.Look(string(e.Path))
		return e.New.Is(nofollow.File) && !b.stamps[e.Path].SameStamp(now)
	})
}

// applyHarmless offers less and less of a stage until the policy allows it, and returns what is left.
func (l *Live) applyHarmless(ctx context.Context, s *stage, name string, b *batch) (waits part, err error) {
	waits = l.held.unchanged(l, s, b)
	for {
		if waits.git = waits.git || waits.isStaged(s); waits.git && !l.goesForward(ctx, s) {
			waits = everything(s)
		}
		r, in, err := l.offer(ctx, s, name, waits)
		switch {
		case err != nil:
			return waits, err
		case r == nil || r.State == ledger.Released:
			l.landed = l.landed || r != nil
			if r == nil && !waits.git {
				l.door.followRemotes(ctx, s)
			}
			l.agree(b, func(name string) bool { return !waits.has(name) }, in)
			if !waits.git {
				err = l.agreeOnGit(ctx, b)
			}
			return waits, err
		case r.Saved():
			_ = l.door.boundary.Discard(ctx, r.ID, "escrow", "it is tried again") // or a person does
			if strings.Contains(r.Reason, "has just been changed") {
				return waits, errAgain
			}
			return waits, errors.New(r.Reason)
		}
		waits.widen(s, r.Findings)
	}
}

// offer has a stage applied without what waits, if the policy allows that. The record is nil if nothing is left.
func (l *Live) offer(ctx context.Context, s *stage, name string, waits part) (*ledger.Record, *facts.Input, error) {
	stages := l.door.boundary.Stages()
	if len(waits.files) > 0 || waits.git {
		var err error
		if name, s, err = l.narrow(s, func(name string) bool { return !waits.has(name) }, !waits.git); err != nil {
			return nil, nil, err
		}
		defer stages.Drop(ctx, name)
		defer s.close()
	}
	if s.isEmpty() {
		return nil, nil, nil
	}
	r, in, err := l.door.boundary.Offer(ctx, flowing{l.door}, s.proposal(name, "", l.actor))
	if err == nil && r.State == ledger.Released && len(in.Changes) == 0 {
		_ = stages.Remove(ctx, name) // a copy of build output is of no use to anybody
	}
	return r, in, err
}

// narrow makes a stage of part of another. The caller closes and drops it.
func (l *Live) narrow(whole *stage, keep func(name string) bool, withGit bool) (string, *stage, error) {
	name, dir, err := l.door.boundary.Stages().New()
	if err == nil {
		err = whole.copyTo(dir)
	}
	if err != nil {
		return "", nil, err
	}
	s, err := openStage(dir)
	if err != nil {
		return "", nil, err
	}
	defer s.close()
	s.Areas[0].Entries = slices.DeleteFunc(s.Areas[0].Entries, func(e entry) bool { return !keep(string(e.Path)) })
	s.Nested = slices.DeleteFunc(s.Nested, func(dir text.Raw) bool {
		return !slices.ContainsFunc(s.Areas[0].Entries, func(e entry) bool { return nofollow.Under(string(e.Path), string(dir)) })
	})
	for _, repo := range s.Repos {
		if !withGit {
			s.leaveOut(path.Join(string(repo.Path), ".git"))
		}
	}
	if err := s.save(); err != nil {
		return "", nil, err
	}
	s, err = openStage(dir)
	return name, s, err
}

// goesForward reports whether the task's files are those of its first commit, or of a later one.
// Those of another line of history must not arrive without their commits.
func (l *Live) goesForward(ctx context.Context, s *stage) bool {
	return !slices.ContainsFunc(s.Repos, func(r *repoChange) bool {
		if r.HeadCommit == "" || r.HeadCommit == r.EndCommit {
			return false
		}
		repo, err := openStagedRepo(ctx, s, r)
		forward := false
		if err == nil {
			forward, _ = repo.repo.Covered(ctx, r.HeadCommit, []string{r.EndCommit})
		}
		return !forward
	})
}

// agree notes that some files of a batch are settled. In is what was judged, if it landed unasked.
func (l *Live) agree(b *batch, settled func(name string) bool, in *facts.Input) {
	judged := map[text.Raw]bool{}
	if in != nil {
		for _, c := range in.Changes {
			judged[c.Path] = c.Local != nil && c.Local.Place == placeFiles || judged[c.Path]
		}
		for _, conflict := range in.Files.Conflicts {
			judged[conflict.Path] = false // the user has a part in it now
		}
	}
	note := func(e entry) {
		name := string(e.Path)
		_, known := l.agreed.First[name]
		switch changed := !sameContent(e.Old, e.New); {
		case !settled(name):
			return
		case changed && !judged[e.Path] && (in == nil || path.Base(name) != ".gitignore"):
			delete(l.agreed.First, name)
		case changed && !known && e.Old.IsBlob():
			if l.agreed.First[name] = *e.Old; b.firsts[e.Path] != nil {
				_ = l.copy.Save(b.firsts[e.Path]) // without it, the whole file counts as new
			}
		case changed && !known:
			l.agreed.First[name] = nofollow.Node{}
		}
		l.agreeOnFile(name, e.New, b.stamps[e.Path], nil, b.content[e.Path])
		l.users.putBack(changes{dirs: dirsOf(name)}, true) // the checkout may have a merge, or have kept its own
	}
	for _, e := range slices.Backward(b.entries) {
		if e.New == nil {
			note(e)
		}
	}
	for _, e := range b.entries {
		if e.New != nil {
			note(e)
		}
	}
}

// moves returns what the task has done to a repository, but for its settings, which wait for the end.
func (r *foundRepo) moves() []git.Move {
	if r.now == nil || r.Problem != "" {
		return nil
	}
	return slices.DeleteFunc(gitstate.Differences(r.start.state, r.State), func(m git.Move) bool { return gitstate.IsSetting(string(m.Key)) })
}

// agreeOnGit notes that the checkout has a batch's commits.
func (l *Live) agreeOnGit(ctx context.Context, b *batch) (err error) {
	for _, repo := range b.repos {
		if moves := repo.moves(); len(moves) > 0 {
			l.agreed.agreeOnMoves(repo.path, moves)
			l.agreed.Logged[repo.path] = append(l.agreed.Logged[repo.path], repo.Log...)
			l.users.putBack(changes{git: true}, true)
			err = l.copy.LinkNewObjects(ctx)
		}
	}
	return err
}

func dirsOf(name string) workspace.Touched {
	dirs := workspace.Touched{}
	dirs.Add(path.Dir(name))
	return dirs
}
