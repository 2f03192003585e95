package ledger

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"example.com/git-escrow/internal/facts"
	"example.com/git-escrow/internal/text"
)

// The events that are not simply the state that an action entered.
const (
	Judged     = "judged"     // judged again, with no change of state
	Resumed    = "resumed"    // an interrupted release goes on under its receipt
	Observed   = "observed"   // judged in audit mode
	Refused    = "refused"    // not judged or not admitted, because of an error or a limit
	Issued     = "issued"     // a person signed a pass
	Revoked    = "revoked"    // a pass, key or agent
	Reinstated = "reinstated" // an agent
	Rotated    = "rotated"    // the signing key
	Restored   = "restored"   // a chain of attestations was missing or rewound
	Unnoticed  = "unnoticed"  // a notice could not be delivered
	Noted      = "noted"      // a person wrote something about an action
	Dropped    = "dropped"    // an old input was replaced by its outline
	Folded     = "folded"     // the chains of branches that are gone moved to an archive
	Reopened   = "reopened"   // the log goes on after a restore
)

// An Entry is one line of the log. It never holds a secret.
type Entry struct {
	Index int64     `json:"index"`
	Time  time.Time `json:"time"`
	Event string    `json:"event"`

	Action string     `json:"action,omitempty"` // the action's id
	Digest string     `json:"digest,omitempty"`
	Kind   facts.Kind `json:"kind,omitempty"`
	Actor  string     `json:"actor,omitempty"`
	Repo   text.Raw   `json:"repo,omitempty"`
	Target text.Raw   `json:"target,omitempty"`
	Task   string     `json:"task,omitempty"`
	State  State      `json:"state,omitempty"`

	Verdict facts.Verdict `json:"verdict,omitempty"`
	Rules   []string      `json:"rules,omitempty"`  // those that fired
	Input   string        `json:"input,omitempty"`  // the digest of the blob that was judged
	Policy  string        `json:"policy,omitempty"` // the digest of the blob that judged it
	Bundle  int64         `json:"bundle,omitempty"` // the revision of the bundle in that policy

	Receipt string   `json:"receipt,omitempty"`
	Nonces  []string `json:"nonces,omitempty"`
	By      string   `json:"by,omitempty"` // the person who did it
	Reason  string   `json:"reason,omitempty"`
	Record  string   `json:"record,omitempty"` // the digest of the record as it was saved

	Dropped string `json:"dropped,omitempty"` // the digest of an input that is no longer kept
	Outline string `json:"outline,omitempty"` // the digest of what is left of it

	// Stored is the entry as the log holds it, once it has been read from there.
	Stored []byte `json:"-"`
}

// About fills in what a record says of its action. An entry with no Event gets the record's state.
func (e Entry) About(r *Record) Entry {
	e.Event, e.Reason = cmp.Or(e.Event, string(r.State)), cmp.Or(e.Reason, r.Error, r.Reason)
	e.Action, e.Digest, e.Kind, e.Actor, e.Repo, e.Target = r.ID, r.Digest(), r.Kind, r.Actor.Name, r.Repo, r.Target
	e.Task, e.State, e.Receipt = r.Task, r.State, r.Receipt
	e.Verdict, e.Rules, e.Input, e.Policy = r.Verdict, RulesOf(r.Findings), r.Input, r.Policy
	e.Bundle = r.Bundle
	return e
}

// RulesOf names the rules behind findings, in order and once each.
func RulesOf(findings []facts.Finding) []string {
	var rules []string
	for _, f := range findings {
		rules = append(rules, f.Rule)
	}
	slices.Sort(rules)
	return slices.Compact(rules)
}

// Note appends entries to the log, in one transaction.
func (l *Store) Note(ctx context.Context, entries ...Entry) error {
	return l.Edit(ctx, func(tx *Edit) error {
		for _, e := range entries {
			if _, err := tx.Append(ctx, e); err != nil {
				return err
			}
		}
		return nil
	})
}

// A Span is a part of the log. The zero Span is all of it, oldest first.
type Span struct {
	From   int64 // the first index
	Before int64 // the index after the last; 0 for the end
	Newest bool  // newest first
}

// ErrStop ends Entries early, with no error.
var ErrStop = errors.New("stop")

// Entries calls visit for each entry in the span, with flat memory. Visit may use the ledger.
func (r reader) Entries(ctx context.Context, span Span, visit func(*Entry) error) error {
	order := "ASC"
	if span.Newest {
		order = "DESC"
	}
	if span.Before == 0 {
		span.Before = math.MaxInt64
	}
	for {
		var page []*Entry
		var at int64
		var encoded []byte
		query := "SELECT idx, entry FROM log WHERE idx >= $1 AND idx < $2 ORDER BY idx " + order + " LIMIT 200"
		err := r.each(ctx, query, []any{span.From, span.Before}, []any{&at, &encoded}, func() error {
			page = append(page, &Entry{Index: at, Stored: encoded})
			if json.Unmarshal(encoded, page[len(page)-1]) != nil {
				return fmt.Errorf("%w: entry %d cannot be read", ErrAltered, at)
			}
			return nil
		})
		if err != nil || len(page) == 0 {
			return err
		}
		for _, e := range page {
			if err := visit(e); errors.Is(err, ErrStop) {
				return nil
			} else if err != nil {
				return err
			}
		}
		if span.Newest {
			span.Before = at
		} else {
			span.From = at + 1
		}
	}
}
