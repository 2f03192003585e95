package shadowremote

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"example.com/git-escrow/internal/boundary"
	"example.com/git-escrow/internal/facts/change"
	"example.com/git-escrow/internal/git"
	"example.com/git-escrow/internal/ledger"
	"example.com/git-escrow/internal/provenance"
	"example.com/git-escrow/internal/text"
)

// Prepare reads the push from its stage, against the real remote as it is now.
func (d *Door) Prepare(ctx context.Context, record *ledger.Record) (*boundary.Prepared, error) {
	return d.prepare(ctx, record, nil)
}

// prepare is Prepare for a pusher who waits, if that is not nil.
func (d *Door) prepare(ctx context.Context, record *ledger.Record, pusher *push) (*boundary.Prepared, error) {
	note, r, err := d.about(ctx, record)
	if err != nil {
		return nil, err
	}
	s, err := d.expect(ctx, r, record, pusher != nil)
	if err != nil {
		return nil, err
	}
	update := git.RefUpdate{Ref: string(record.Target), Old: record.From, New: record.Content}
	if s.format != note.Format {
		return nil, fmt.Errorf("%s now uses %s object ids: %w", r.name, s.format, boundary.ErrStale)
	}
	if err := checkName(update, s); err != nil {
		return nil, fmt.Errorf("cannot push %q: %w", update.Ref, err)
	}
	st, err := d.stageOf(ctx, record)
	if err != nil {
		return nil, err
	}
	mirror := r.mirror(s.format)
	repo, options := st.over(mirror), change.Options{Limits: d.b.Settings().Limits, Known: d.known(record.Task)}
	prepared := &boundary.Prepared{Action: record.Action, Remote: mirror, Chains: provenance.ChainTips(s.IDs)}
	prepared.Action.Repo = text.Raw(git.RepoName(string(note.Source.URL))) // a path may lead elsewhere by now
	prepared.Input, err = change.Push(ctx, repo, change.Update{
		Ref: update.Ref, Old: update.Old, New: update.New, DefaultRef: s.defaultRef(update.Ref), Options: record.With, IsOpen: d.b.IsOpen(ctx),
	}, options)
	if err != nil {
		return nil, err
	}
	if err := r.describeLFS(ctx, pusher, st, repo, record, prepared.Input.Changes, options); err != nil {
		return nil, err
	}
	prepared.Release = func(ctx context.Context, admitted []boundary.Admission) error {
		return d.release(ctx, admitted, pusher)
	}
	if d.ConfirmGuard != nil {
		prepared.ConfirmGuard = func(ctx context.Context, of boundary.Deferral) error { return d.ConfirmGuard(ctx, r.name, of) }
	}
	prepared.PatchID = func(ctx context.Context) (string, error) {
		if prepared.Input.Update.Peeled != "commit" {
			return "", nil
		}
		base, err := patchBase(ctx, repo, update, s)
		if err != nil {
			return "", err
		}
		return repo.PatchID(ctx, base, update.New)
	}
	prepared.RepoPolicy, err = r.repoPolicy(ctx, s)
	return prepared, err
}

// expect returns the real remote's refs, or ErrStale unless the record's ref is
// where the push starts from.
func (d *Door) expect(ctx context.Context, r *remote, record *ledger.Record, justListed bool) (*snapshot, error) {
	// Another process may have just released this very push. The compare-and-swap
	// would not notice, since git takes a ref that is already there for a success.
	attempts, err := d.b.Ledger().Records(ctx, ledger.Filter{Digest: record.Digest(), Door: record.Door})
	if err != nil {
		return nil, err
	}
	released := slices.ContainsFunc(attempts, func(earlier *ledger.Record) bool { return earlier.State == ledger.Released })
	ref := string(record.Target)
	if justListed && !released {
		if s, err := r.recent(ctx, time.Now().Add(-reuse)); err != nil || s.IDs[ref] == record.From {
			return s, err
		}
	}
	s, err := r.sync(ctx, time.Now(), nil)
	if err == nil && s.IDs[ref] != record.From {
		return nil, movedError(record, s.IDs[ref])
	}
	return s, err
}

// Forecast looks where the push's ref is now: on the real remote, or else in the mirror.
func (d *Door) Forecast(ctx context.Context, record *ledger.Record, online bool) error {
	note, r, err := d.about(ctx, record)
	if err != nil {
		return err
	}
	var refs map[string]string
	ref := string(record.Target)
	if online {
		s, err := r.list(ctx, slices.MaxFunc([]time.Time{time.Now().Add(-10 * time.Second), record.ProposedAt}, time.Time.Compare))
		if err != nil {
			return err
		}
		refs = s.IDs
	} else if d.b.Ledger().Shared() {
		return nil // another node's mirror may be ahead of this one
	} else if refs, err = r.mirror(note.Format).Refs(ctx, ref); err != nil {
		return err
	}
	if refs[ref] != record.From {
		return movedError(record, refs[ref])
	}
	return nil
}

func movedError(record *ledger.Record, now string) error {
	where := "is now at " + text.Short(now)
	if now == "" {
		where = "is gone"
	}
	return fmt.Errorf("%w: %s %s on the real remote; fetch, and push again", boundary.ErrStale, text.Line(record.Target), where)
}

// patchBase returns where a push's own work starts. After a rebase that is no
// longer the ref's old place, but where the work leaves the default branch.
func patchBase(ctx context.Context, repo *git.Repo, u git.RefUpdate, s *snapshot) (string, error) {
	if fork, err := repo.ForkPoint(ctx, u.Old, u.New); err != nil || fork != "" && fork == u.Old {
		return fork, err
	}
	return repo.ForkPoint(ctx, u.New, s.IDs[s.defaultRef(u.Ref)])
}

// A repoPolicy is the policy files of one commit.
type repoPolicy struct {
	commit string
	files  map[string][]byte
}

// repoPolicy returns the policy files on the real default branch.
func (r *remote) repoPolicy(ctx context.Context, s *snapshot) (map[string][]byte, error) {
	commit := s.IDs[s.defaultRef("")]
	if cached := r.policy.Load(); cached != nil && cached.commit == commit {
		return cached.files, nil
	}
	files, err := change.RepoPolicy(ctx, r.mirror(s.format), commit)
	if err == nil {
		r.policy.Store(&repoPolicy{commit: commit, files: files})
	}
	return files, err
}

// Preview returns the push's net change. It needs neither the network nor the
// mirror. Once a push has landed and its stage is gone, the mirror serves.
func (d *Door) Preview(ctx context.Context, record *ledger.Record) (*boundary.Preview, error) {
	note, r, err := d.about(ctx, record)
	if err != nil {
		return nil, err
	}
	var notes []string
	if len(record.With) > 0 {
		notes = append(notes, fmt.Sprintf("push options: %q", record.With))
	}
	textOnly := func(line string) *boundary.Preview {
		return &boundary.Preview{Text: strings.Join(append(notes, line), "\n")}
	}
	if record.Content == "" {
		return textOnly(fmt.Sprintf("deletes %s, which is at %s", text.Line(record.Target), text.Short(record.From))), nil
	}
	repo := r.mirror(note.Format)
	if !exists(repo.Dir) {
		if repo, err = d.emptyRepo(ctx, note.Format); err != nil {
			return nil, err
		}
	}
	if st, err := d.stageOf(ctx, record); err == nil && exists(st.objects()) {
		repo = st.over(repo)
	}
	objects := repo.Objects(ctx)
	defer objects.Close()
	tip, err := objects.Stat(record.Content + "^{}")
	switch {
	case err != nil && record.State != ledger.Held:
		return textOnly("its content is no longer kept here"), nil
	case err != nil:
		return nil, fmt.Errorf("cannot read the staged push: %w", err)
	case tip.Type == "blob":
		return textOnly(fmt.Sprintf("names the file %s, of %d bytes, and no commit", text.Short(tip.ID), tip.Size)), nil
	}
	preview := &boundary.Preview{Repo: repo, Tip: tip.ID, Text: strings.Join(notes, "\n")}
	if old, err := objects.Stat(record.From + "^{commit}"); record.From != "" && err == nil {
		preview.Base = old.ID
	} else if _, err := objects.Stat(note.DefaultTip); err == nil && tip.Type == "commit" {
		preview.Base, err = repo.ForkPoint(ctx, tip.ID, note.DefaultTip)
		return preview, err
	}
	return preview, nil
}
