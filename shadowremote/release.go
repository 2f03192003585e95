package shadowremote

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"example.com/git-escrow/internal/boundary"
	"example.com/git-escrow/internal/facts/secrets"
	"example.com/git-escrow/internal/git"
	"example.com/git-escrow/internal/provenance"
	"example.com/git-escrow/internal/text"
)

// A release is admitted pushes to one real remote, on their way there.
type release struct {
	*Door
	remote   *remote
	upstream *git.Upstream
	admitted []boundary.Admission
	pusher   *push // who waits for the outcome; may be nil
	real     *snapshot
	stages   []stage   // one for each admission
	repo     *git.Repo // the mirror, with the stages
	scratch  string    // takes the attestations' objects
	said     []string  // the real remote's last words, if no pusher hears them
	heard    []string  // what the pusher has heard of earlier tries
	quiet    bool      // the pusher hears nothing
}

// release sends admitted pushes and their attestations to the real remote, as one
// atomic compare-and-swap push where the remote takes that. The pack is a fresh one, never the client's. Nil
// means that the remote has the commits. After ErrRefused or ErrStale no ref has
// moved. After any other error they may have: ask Landed.
func (d *Door) release(ctx context.Context, admitted []boundary.Admission, pusher *push) error {
	ctx, stop := context.WithTimeoutCause(ctx, transferTimeout, errNoAnswer)
	defer stop()
	// The boundary has just had them prepared, so the latest listing will do.
	rel, err := d.newRelease(ctx, admitted, pusher, time.Time{})
	if err != nil {
		return notSent(err)
	}
	defer os.RemoveAll(rel.scratch)
	if err := rel.uploadLFS(ctx); err != nil { // first, so that no pointer lands without its object
		return notSent(err)
	}
	if exists(rel.remote.ledgerOnlyFile()) && !rel.restoreChains(ctx) {
		err = rel.push(ctx, rel.refs(), admitted[0].Record.With)
	} else if err = rel.send(ctx); err == nil {
		rel.restoreChains(ctx)
	}
	for _, a := range admitted {
		if err == nil {
			rel.track(ctx, a.Record)
		}
	}
	return err
}

// A refusal is a release that moved no ref. Its text is the cause alone.
type refusal struct{ error }

func (r refusal) Unwrap() []error { return []error{boundary.ErrRefused, r.error} }

func notSent(cause error) error { return refusal{cause} }

var errChainMoved = notSent(errors.New("its chain of attestations moved on the real remote meanwhile"))

func (d *Door) newRelease(ctx context.Context, admitted []boundary.Admission, pusher *push, since time.Time) (rel *release, err error) {
	rel = &release{Door: d, admitted: admitted, pusher: pusher}
	first := admitted[0].Record
	if _, rel.remote, err = d.about(ctx, first); err != nil {
		return nil, err
	}
	if rel.upstream, err = rel.remote.upstream(ctx); err != nil {
		return nil, err
	}
	if rel.real, err = rel.remote.recent(ctx, since); err != nil {
		return nil, err
	}
	rel.repo = rel.remote.mirror(rel.real.format)
	for _, a := range admitted {
		if a.Record.Repo != first.Repo || !slices.Equal(a.Record.With, first.With) {
			return nil, errors.New("pushes that land as one need the same remote and the same push options; push them with the same options")
		}
		st, err := d.stageOf(ctx, a.Record)
		if errors.Is(err, boundary.ErrNoStage) && !since.IsZero() {
			continue // the real remote alone can tell whether it has landed
		} else if err != nil {
			return nil, err
		}
		if !slices.Contains(rel.stages, st) {
			rel.repo = st.over(rel.repo)
		}
		rel.stages = append(rel.stages, st)
	}
	if rel.scratch, err = os.MkdirTemp(filepath.Dir(rel.repo.Dir), scratchPrefix); err != nil {
		return nil, err
	}
	rel.repo = rel.repo.WithObjects(rel.scratch)
	return rel, nil
}

func (rel *release) refs() (updates []git.RefUpdate) {
	for _, a := range rel.admitted {
		updates = append(updates, git.RefUpdate{Ref: string(a.Record.Target), Old: a.Record.From, New: a.Record.Content})
	}
	return updates
}

// send pushes the refs with their chains, or where the remote will not have that, before them.
func (rel *release) send(ctx context.Context) error {
	refs, options := rel.refs(), rel.admitted[0].Record.With
	var chains []git.RefUpdate
	together := func() (err error) {
		if chains, err = rel.chains(ctx); err != nil {
			return notSent(err)
		}
		return rel.push(ctx, slices.Concat(refs, chains), options)
	}
	err := together()
	if errors.Is(err, errChainMoved) {
		if rel.real, err = rel.remote.sync(ctx, time.Now(), nil); err != nil {
			return notSent(err)
		}
		err = together() // a chain that seems to move again is hidden
	}
	if errors.Is(err, git.ErrNoAtomic) && len(refs) > 1 {
		return notSent(errors.New("the real remote cannot take several refs as all or none; push them one at a time"))
	} else if !errors.Is(err, git.ErrNoAtomic) && !errors.Is(err, errChainMoved) && !errors.Is(err, errChainRefused) {
		return err
	}
	// The refs go first: an attestation must never be there without its ref.
	if err := rel.push(ctx, refs, options); err != nil {
		return err
	}
	if err := rel.pushChains(ctx, chains...); err != nil {
		rel.keepInLedger(ctx, err)
	}
	return nil
}

// push moves refs on the real remote, all or none, and then in the mirror.
func (rel *release) push(ctx context.Context, updates []git.RefUpdate, options []string) error {
	// The mirror's pack is made while the real remote works, and used only once that has taken the push.
	packing, stop := context.WithCancel(ctx)
	packed := sync.OnceValues(func() (string, error) { return rel.packForMirror(packing, updates) })
	var work sync.WaitGroup
	defer work.Wait()
	defer stop()
	work.Go(func() { _, _ = packed() })

	earlier := rel.heard
	rejections, err := rel.upstream.Push(ctx, rel.repo, git.Push{Updates: updates, Options: options, Message: func(line string) {
		rel.hear(line, earlier)
	}})
	var failed *git.Error
	switch {
	case errors.Is(err, git.ErrNoAtomic):
		return err
	case git.NeverReached(err) && errors.As(err, &failed):
		return notSent(fmt.Errorf("cannot push to the real remote: %s", rel.redact(gist(failed.Stderr))))
	case err != nil:
		return fmt.Errorf("the real remote did not confirm the push: %s", rel.redact(err.Error()))
	case len(rejections) > 0:
		return rel.explain(ctx, rejections)
	}
	if strings.HasPrefix(updates[len(updates)-1].Ref, provenance.ChainPrefix) {
		_ = os.Remove(rel.remote.ledgerOnlyFile())
	}
	rel.said = nil // a refusal's words stay for the next try, whose own may say less
	if objects, err := packed(); err != nil || rel.adopt(ctx, updates, objects) != nil {
		rel.remote.synced.Store(nil) // the next fetch catches up
	}
	return nil
}

// hear passes on a line of the real remote's, such as the link to open a pull request.
func (rel *release) hear(line string, earlier []string) {
	const most = 20
	switch line = rel.redact(line); {
	case line != "" && (rel.pusher == nil || rel.quiet):
		if !slices.Contains(rel.said, line) {
			rel.said = append(rel.said[max(0, len(rel.said)-most+1):], line)
		}
	case rel.pusher != nil && !rel.quiet && !slices.Contains(earlier, line):
		rel.pusher.x.Say(line)
		if line != "" && len(rel.heard) < 10*most {
			rel.heard = append(rel.heard, line)
		}
	}
}

func (rel *release) redact(said string) string {
	if password := rel.upstream.Login.Password; password != "" {
		said = strings.ReplaceAll(said, password, secrets.Mask)
	}
	return secrets.Redact(said)
}

// explain says why the real remote took nothing.
func (rel *release) explain(ctx context.Context, rejections []git.Rejection) error {
	// A race that is lost on the remote's side is worded in many ways, so look.
	now, err := rel.remote.list(ctx, time.Now())
	if err != nil {
		now = rel.real
	}
	var own, attestation git.Rejection
	for _, rejection := range rejections {
		i := slices.IndexFunc(rel.admitted, func(a boundary.Admission) bool { return string(a.Record.Target) == rejection.Ref })
		switch {
		case i >= 0 && now.IDs[rejection.Ref] != rel.admitted[i].Record.From:
			return movedError(rel.admitted[i].Record, now.IDs[rejection.Ref])
		case rejection.Along:
		case !strings.HasPrefix(rejection.Ref, provenance.ChainPrefix):
			own = rejection
		default:
			attestation = rejection
		}
	}
	if own.Ref == "" && attestation.Moved {
		return errChainMoved
	}
	reason := own.Reason
	if own.Ref == "" {
		reason = attestation.Reason
	}
	reason = text.Line(strings.Join(append([]string{rel.redact(reason)}, rel.said...), "; "))
	if attestation.Ref != "" { // a pre-receive hook refuses every ref, whichever it minds
		return notSent(fmt.Errorf("%w: %s", errChainRefused, reason))
	}
	return notSent(fmt.Errorf("the real remote refused it: %s", reason))
}
