package overlay

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"path"
	"slices"
	"strings"
	"time"

	"example.com/git-escrow/internal/boundary"
	"example.com/git-escrow/internal/display"
	"example.com/git-escrow/internal/facts"
	"example.com/git-escrow/internal/git"
	"example.com/git-escrow/internal/ledger"
	"example.com/git-escrow/internal/text"
	"example.com/git-escrow/overlay/internal/nofollow"
	"example.com/git-escrow/overlay/internal/workspace"
)

// deletionsRule names one of the deletions that it minds, and means them all.
const deletionsRule = "mass-deletion"

// A part is some of a task's changes.
type part struct {
	files map[string]bool
	git   bool
}

// A batch is the changes that one round has found, with what it takes to agree on them.
type batch struct {
	entries []entry
	stamps  map[text.Raw]*nofollow.Node // of the task's files
	firsts  map[text.Raw][]byte         // what the files held before
	content map[text.Raw][]byte         // and what they hold now
	repos   []*foundRepo
}

// heldPart is what waits for a person while the task goes on.
type heldPart struct {
	part
	batch
	record *ledger.Record
	looks  map[string]string // both sides of each file, and git's moves, as they were when it was judged
	notice []string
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
	if err := l.lineage.Label(ctx); err != nil {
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

func everything(s *stage) part {
	p := part{files: map[string]bool{}, git: true}
	p.add(s, func(entry) bool { return true })
	return p
}

// has reports whether a path, or a folder above it, is in the part.
func (p part) has(name string) bool {
	for ; name != "." && !p.files[name]; name = path.Dir(name) {
	}
	return name != "."
}

// add adds the entries that pass a test, and reports whether any was new.
func (p part) add(s *stage, which func(entry) bool) (grew bool) {
	for _, e := range s.Areas[0].Entries {
		if !p.has(string(e.Path)) && which(e) {
			p.files[string(e.Path)], grew = true, true
		}
	}
	return grew
}

// isStaged reports whether git's state has a change of one of the part's files, and so cannot go without it.
func (p part) isStaged(s *stage) bool {
	return slices.ContainsFunc(s.Repos, func(r *repoChange) bool {
		return slices.ContainsFunc(r.Moves, func(m git.Move) bool {
			return strings.HasPrefix(string(m.Key), git.KeyIndex) && p.has(placeOf(string(r.Path), string(m.Key)))
		})
	})
}

// widen adds what some findings are about. It always adds something, and in the end everything.
func (p *part) widen(s *stage, findings []facts.Finding) {
	named, deletions := part{files: map[string]bool{}}, false
	for _, f := range findings {
		if f.Verdict != facts.Allow {
			named.files[string(f.Path)], deletions = true, deletions || f.Rule == deletionsRule
		}
	}
	hasGit := slices.ContainsFunc(s.Repos, func(r *repoChange) bool { return len(r.Moves) > 0 || r.Stranded })
	switch {
	case p.add(s, func(e entry) bool { return named.has(string(e.Path)) || deletions && e.New == nil && !e.Ignored }):
	case hasGit && !p.git:
		p.git = true
	default:
		*p = everything(s)
	}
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
	if r.now == nil || r.problem != "" {
		return nil
	}
	return slices.DeleteFunc(differences(r.start.state, r.state), func(m git.Move) bool { return isSetting(string(m.Key)) })
}

// agreeOnGit notes that the checkout has a batch's commits.
func (l *Live) agreeOnGit(ctx context.Context, b *batch) (err error) {
	for _, repo := range b.repos {
		if moves := repo.moves(); len(moves) > 0 {
			l.agreed.agreeOnMoves(repo.path, moves)
			l.agreed.Logged[repo.path] = append(l.agreed.Logged[repo.path], repo.log...)
			l.users.putBack(changes{git: true}, true)
			err = l.copy.LinkNewObjects(ctx)
		}
	}
	return err
}

// settleHeldGit agrees on the commits that waited if the checkout has them now, and else takes them back inside.
func (l *Live) settleHeldGit(ctx context.Context, released bool) error {
	var back []importRequest
	for _, repo := range l.held.repos {
		moves := slices.DeleteFunc(repo.moves(), func(m git.Move) bool { return isTracking(string(m.Key)) })
		if len(moves) == 0 {
			continue
		}
		present, err := repo.start.host.Repo().PresentObjects(ctx, wantedBy(moves))
		released = released && err == nil && len(present) == len(wantedBy(moves))
		back = append(back, importRequest{
			Root: text.Raw(repo.start.host.Root), Moves: inverse(moves),
			From: &[2]text.Raw{text.Raw(repo.state[git.KeyHead]), text.Raw(repo.state.HeadCommit())},
		})
	}
	if released {
		return l.agreeOnGit(ctx, &l.held.batch)
	}
	return l.runImport(ctx, back)
}

func dirsOf(name string) workspace.Touched {
	dirs := workspace.Touched{}
	dirs.Add(path.Dir(name))
	return dirs
}

// look describes both sides of a path, so that a change of either shows.
func (l *Live) look(name string, tasks *nofollow.Node) string {
	var users *nofollow.Node
	if tree, err := nofollow.Open(l.checkout.Root); err == nil {
		defer tree.Close()
		users, _ = tree.Look(name)
	}
	describe := func(n *nofollow.Node) string {
		if n.IsBlob() {
			return fmt.Sprint(*n)
		}
		return fmt.Sprint(n != nil)
	}
	return describe(tasks) + describe(users)
}

func movesOf(s *stage) string {
	var all []git.Move
	for _, repo := range s.Repos {
		all = append(all, repo.Moves...)
	}
	return fmt.Sprint(all)
}

// isAll reports whether a scan has found just what waits, as it was judged.
func (h *heldPart) isAll(l *Live, files *scanner) bool {
	return len(files.entries) == len(h.files) && !slices.ContainsFunc(files.entries, func(e entry) bool {
		return h.looks[string(e.Path)] != l.look(string(e.Path), files.stamps[e.Path])
	})
}

// unchanged returns what of a stage is known to wait. Deletions are judged together, so they never are.
func (h *heldPart) unchanged(l *Live, s *stage, b *batch) part {
	p := part{files: map[string]bool{}}
	if h.git && h.looks[".git"] != movesOf(s) {
		return p // files may have waited only for its sake
	}
	p.git = h.git
	p.add(s, func(e entry) bool {
		name := string(e.Path)
		return e.New.IsBlob() && h.files[name] && h.looks[name] == l.look(name, b.stamps[e.Path])
	})
	return p
}

// hold has part of a stage wait for a person, in the place of what waited before.
func (l *Live) hold(ctx context.Context, s *stage, b *batch, waits part) error {
	next := heldPart{part: part{files: map[string]bool{}, git: waits.git}, batch: *b, looks: map[string]string{}}
	for _, e := range b.entries {
		if name := string(e.Path); waits.has(name) {
			next.files[name], next.looks[name] = true, l.look(name, b.stamps[e.Path])
		}
	}
	if waits.git {
		next.looks[".git"] = movesOf(s)
	}
	switch {
	case maps.Equal(next.looks, l.held.looks):
		return nil
	case len(next.looks) == 0:
		l.held = heldPart{}
		l.tellAgent()
		return l.withdraw(ctx, l.task.ID)
	}
	name, s, err := l.narrow(s, waits.has, waits.git)
	if err != nil {
		return err
	}
	defer l.door.boundary.Stages().Drop(ctx, name)
	defer s.close()
	if next.record, err = l.door.boundary.ProposeOne(ctx, l.door, "", s.proposal(name, l.task.ID, l.actor)); err != nil {
		return err
	}
	if next.record.State != ledger.Released {
		next.notice = display.Explain(next.record, "the checkout")
		l.Say("%s", strings.TrimPrefix(strings.Join(next.notice, "\n"), "escrow: "))
		next.notice = append(next.notice, "escrow: go on with your own version; your other changes still reach the user")
	}
	l.held = next
	l.tellAgent()
	return nil
}

// takeDecision reports whether a person has approved or discarded what waits.
// Either way the checkout's version then counts, and reaches the task.
func (l *Live) takeDecision(ctx context.Context) bool {
	if l.held.record == nil {
		return false
	}
	latest, err := l.door.boundary.Ledger().Records(ctx, ledger.Filter{ReplaceKey: l.task.ID, Door: doorName, Newest: true, Limit: 1})
	if err != nil || len(latest) == 0 || latest[0].State != ledger.Released && latest[0].State != ledger.Discarded {
		return false
	}
	first := maps.Clone(l.agreed.First)
	if !l.held.git || l.settleHeldGit(ctx, latest[0].State == ledger.Released) == nil {
		l.agree(&l.held.batch, l.held.has, nil)
	} else {
		l.tasks.note("") // the task has built on it, so it is asked about again
	}
	if l.held = (heldPart{}); latest[0].State == ledger.Discarded {
		l.agreed.First = first
		l.held.notice = []string{"escrow: a person discarded " + latest[0].Short() + ", so those changes are taken back here too, unless you have built on them. " + text.Line(latest[0].Reason)}
	}
	l.landed = l.landed || latest[0].State == ledger.Released
	l.tellAgent()
	return true
}
