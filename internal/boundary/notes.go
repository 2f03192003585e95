package boundary

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"example.com/git-escrow/internal/facts/secrets"
	"example.com/git-escrow/internal/ledger"
)

// addNote keeps a person's words on a record, in memory, and reports whether they said anything.
func addNote(r *ledger.Record, by, with, words string, now time.Time) bool {
	const longest = 4 << 10
	if words = secrets.Redact(strings.TrimSpace(words)); words != "" {
		note := ledger.Note{By: by, With: with, Text: strings.ToValidUTF8(words[:min(len(words), longest)], ""), Time: now}
		r.Notes = append(slices.Clip(r.Notes), note)
	}
	return words != ""
}

// note puts a person's words on record, with a log entry of their own.
func (c *change) note(ctx context.Context, r *ledger.Record, by, with, words string) error {
	if !addNote(r, by, with, words, c.Now) {
		return nil
	}
	return c.Save(ctx, r, noteEntry(r))
}

func noteEntry(r *ledger.Record) ledger.Entry {
	note := r.Notes[len(r.Notes)-1]
	return ledger.Entry{Event: ledger.Noted, By: note.By, Reason: note.With + ": " + note.Text}.About(r)
}

// Note keeps a person's words about an action for its proposer, and decides nothing.
func (b *Boundary) Note(ctx context.Context, id, by, words string) error {
	r, err := b.ledger.Record(ctx, id)
	if err != nil {
		return err
	} else if strings.TrimSpace(words) == "" {
		return errors.New("the note is empty")
	}
	// A release in flight must not find its record changed.
	ctx, _, unlock, err := b.lockUnit(ctx, r, b.ledger.Lock)
	if err != nil {
		return err
	}
	defer unlock()
	return b.update(ctx, nil, func(c *change) error {
		if r, err = c.Record(ctx, r.ID); err != nil {
			return err
		}
		return c.note(ctx, r, by, ledger.Noted, words)
	})
}
