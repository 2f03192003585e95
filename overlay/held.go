package overlay

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"example.com/git-escrow/internal/display"
	"example.com/git-escrow/internal/git"
	"example.com/git-escrow/internal/ledger"
	"example.com/git-escrow/internal/text"
	"example.com/git-escrow/overlay/internal/gitstate"
	"example.com/git-escrow/overlay/internal/nofollow"
)

// heldPart is what waits for a person while the task goes on.
type heldPart struct {
	part
	batch
	record *ledger.Record
	looks  map[string]string // both sides of each file, and git's moves, as they were when it was judged
	notice []string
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

// settleHeldGit agrees on the commits that waited if the checkout has them now, and else takes them back inside.
func (l *Live) settleHeldGit(ctx context.Context, released bool) error {
	var back []gitstate.ImportRequest
	for _, repo := range l.held.repos {
		moves := slices.DeleteFunc(repo.moves(), func(m git.Move) bool { return gitstate.IsTracking(string(m.Key)) })
		if len(moves) == 0 {
			continue
		}
		present, err := repo.start.host.Repo().PresentObjects(ctx, gitstate.WantedBy(moves))
		released = released && err == nil && len(present) == len(gitstate.WantedBy(moves))
		back = append(back, gitstate.ImportRequest{
			Root: text.Raw(repo.start.host.Root), Moves: gitstate.Inverse(moves),
			From: &[2]text.Raw{text.Raw(repo.State[git.KeyHead]), text.Raw(repo.State.HeadCommit())},
		})
	}
	if released {
		return l.agreeOnGit(ctx, &l.held.batch)
	}
	return l.runImport(ctx, back)
}
