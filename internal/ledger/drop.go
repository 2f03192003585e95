package ledger

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"example.com/git-escrow/internal/facts"
)

// ErrDropped means that an input is no longer kept, and that the log says so.
var ErrDropped = errors.New("its input was dropped after ledger.keep_inputs")

// droppedBucket has, for the digest of each dropped input, the index of the entry that says so.
const droppedBucket = "dropped-inputs/v1"

// outlineOf returns the digest of what is left of a dropped input, or "" if the log does not say that it was dropped.
func (r reader) outlineOf(ctx context.Context, digest string) (outline string, err error) {
	var index int64
	if found, err := r.Get(ctx, droppedBucket, digest, &index); !found {
		return "", err
	}
	err = r.Entries(ctx, Span{From: index, Before: index + 1}, func(e *Entry) error {
		if e.Event == Dropped && e.Dropped == digest {
			outline = e.Outline
		}
		return nil
	})
	return outline, err
}

// Outline is Input for showing and searching. Of a dropped input, it returns what is left.
func (r reader) Outline(ctx context.Context, digest string) (*facts.Input, error) {
	in, err := r.Input(ctx, digest)
	if !errors.Is(err, ErrDropped) {
		return in, err
	}
	if digest, err = r.outlineOf(ctx, digest); err != nil {
		return nil, err
	}
	return r.Input(ctx, digest)
}

// DropInputs replaces with its outline each bulky input of a push or of file changes that
// no entry has named since a moment, and logs that. It returns how many; with dry it only counts.
func (l *Ledger) DropInputs(ctx context.Context, before time.Time, dry bool) (dropped int, err error) {
	u := &inputUse{old: map[string]string{}, needed: map[string]bool{}, before: before}
	if err := u.read(ctx, l.reader); err != nil {
		return 0, err
	}
	for batch := range slices.Chunk(slices.Sorted(maps.Keys(u.old)), batchSize) {
		outlines := map[string][]byte{}
		for _, digest := range batch {
			if outline, err := l.outlineIfBulky(ctx, digest, u.old[digest]); err != nil {
				return dropped, err
			} else if outline != nil {
				outlines[digest] = outline
			}
		}
		if len(outlines) == 0 {
			continue
		}
		err := l.Update(ctx, func(tx *Tx) error {
			if err := u.spare(ctx, tx.reader, outlines); err != nil || dry {
				return err
			}
			return tx.drop(ctx, outlines)
		})
		if err != nil {
			return dropped, err
		}
		dropped += len(outlines)
	}
	return dropped, nil
}

// An inputUse follows which inputs the log names, and when.
type inputUse struct {
	before time.Time
	next   int64
	old    map[string]string // to the task, if any
	needed map[string]bool
}

func (u *inputUse) read(ctx context.Context, r reader) error {
	return r.Entries(ctx, Span{From: u.next}, func(e *Entry) error {
		switch u.next = e.Index + 1; {
		case e.Event == Dropped:
			delete(u.old, e.Dropped)
		case e.Input == "" || e.Kind == facts.KindRequest:
		case e.Time.Before(u.before):
			u.old[e.Input] = e.Task
		default:
			u.needed[e.Input] = true
		}
		return nil
	})
}

// spare takes out the inputs that are in use or gone, as things stand inside the transaction.
func (u *inputUse) spare(ctx context.Context, r reader, outlines map[string][]byte) error {
	open, err := r.Records(ctx, Filter{States: Open})
	for _, record := range open {
		u.needed[record.Input] = true
	}
	if err == nil {
		err = u.read(ctx, r)
	}
	maps.DeleteFunc(outlines, func(digest string, _ []byte) bool {
		_, there := u.old[digest]
		return u.needed[digest] || !there
	})
	return err
}

func (r reader) outlineIfBulky(ctx context.Context, digest, task string) ([]byte, error) {
	const bulky = 4 << 10
	encoded, err := r.Blob(ctx, digest)
	if errors.Is(err, ErrDropped) || err == nil && len(encoded) < bulky {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	if task != "" {
		// Labels follow a task's files by its inputs.
		if t, err := r.Task(ctx, task); err == nil && len(t.Labels) > 0 {
			return nil, nil
		} else if err != nil && !errors.Is(err, ErrNotFound) {
			return nil, err
		}
	}
	var in facts.Input
	if err := json.Unmarshal(encoded, &in); err != nil {
		return nil, fmt.Errorf("cannot read the input %.12s: %w", digest, err)
	}
	outline, err := json.Marshal(in.Outline())
	if len(outline) >= len(encoded) {
		return nil, err
	}
	return outline, err
}

func (tx *Tx) drop(ctx context.Context, outlines map[string][]byte) error {
	for _, digest := range slices.Sorted(maps.Keys(outlines)) {
		outline, err := tx.PutBlob(ctx, outlines[digest])
		if err != nil {
			return err
		}
		index, err := tx.Append(ctx, Entry{Event: Dropped, Dropped: digest, Outline: outline, Reason: "the input " + digest[:12]})
		if err != nil {
			return err
		}
		if err := tx.Put(ctx, droppedBucket, digest, index); err != nil {
			return err
		}
		if err := tx.exec(ctx, "DELETE FROM blobs WHERE digest = $1", digest); err != nil {
			return err
		}
	}
	return nil
}
