package ledger

import (
	"encoding/json"
	"errors"
	"slices"
	"testing"
	"time"

	"example.com/git-escrow/internal/facts"
	"example.com/git-escrow/internal/text"
)

func onlyOldInputsOfEndedActionsAreDropped(t *testing.T, opts Options) {
	now := time.Now()
	opts.Now = func() time.Time { return now }
	l, ctx := connect(t, opts), t.Context()
	judge := func(path text.Raw, state State) string {
		r := heldPush(path)
		input, err := json.Marshal(facts.Input{Changes: slices.Repeat([]facts.Change{{Path: path}}, 50)})
		check(t, err)
		check(t, l.Update(ctx, func(tx *Tx) (err error) {
			r.State = state
			r.Input, err = tx.PutBlob(ctx, input)
			return errors.Join(err, tx.Save(ctx, r, Entry{}))
		}))
		return r.Input
	}
	old, waiting, reused := judge("old", Released), judge("waiting", Held), judge("reused", Released)
	now = now.Add(time.Hour)
	judge("reused", Released)
	if n, err := l.DropInputs(ctx, now.Add(-time.Minute), false); n != 1 || err != nil {
		t.Fatalf("dropped %d: %v", n, err)
	}
	for digest, want := range map[string]error{old: ErrDropped, waiting: nil, reused: nil} {
		if _, err := l.Input(ctx, digest); !errors.Is(err, want) {
			t.Errorf("got %v, want %v", err, want)
		}
	}
	if in, err := l.Outline(ctx, old); err != nil || len(in.Changes) != 1 || in.Changes[0].Path != "old" {
		t.Errorf("the outline is %v: %v", in, err)
	}
	_, err := l.Verify(ctx)
	check(t, err)

	// The same input, judged again, is whole again.
	_, err = l.Input(ctx, judge("old", Held))
	check(t, err)

	// Only the log can say that an input was dropped.
	var index int64
	_, err = l.Get(ctx, droppedBucket, old, &index)
	check(t, errors.Join(err, l.Put(ctx, droppedBucket, reused, index), l.exec(ctx, "DELETE FROM blobs WHERE digest = $1", reused)))
	if _, err := l.Verify(ctx); !errors.Is(err, ErrAltered) {
		t.Errorf("a removed input gave %v", err)
	}
}
