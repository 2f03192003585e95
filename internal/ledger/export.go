package ledger

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"

	"golang.org/x/mod/sumdb/note"
	"golang.org/x/mod/sumdb/tlog"

	"example.com/git-escrow/attest"
)

const exportVersion = 1

// An export is lines of JSON: one head, and then entries in the log's order.
type exportHead struct {
	Version    int    `json:"version"`
	Checkpoint string `json:"checkpoint"`
}

type exportedEntry struct {
	Index int64            `json:"index"`
	Entry string           `json:"entry"`
	Proof tlog.RecordProof `json:"proof"`
}

// ErrUnproven means that an export is not what its checkpoint covers.
var ErrUnproven = errors.New("the export does not check out")

// Export writes the wanted entries that a checkpoint covers, each with the proof
// that it does. An empty checkpoint means the latest.
func (l *View) Export(ctx context.Context, w io.Writer, signed string, wanted func(*Entry) (bool, error)) error {
	latest, err := l.Checkpoint(ctx)
	if err != nil {
		return err
	}
	signed = cmp.Or(signed, latest)
	at, ok := l.authentic(signed)
	if !ok {
		return errors.New(`that is not a checkpoint that this machine has signed; give what "git escrow log checkpoint" printed`)
	}
	out := json.NewEncoder(w)
	if err := out.Encode(exportHead{exportVersion, signed}); err != nil || at.size == 0 {
		return err
	}
	t := newTree(ctx, l.reader, at)
	return l.Entries(ctx, Span{Before: at.size}, func(e *Entry) error {
		if ok, err := wanted(e); !ok || err != nil {
			return err
		}
		if len(t.hashes) > 1<<14 {
			clear(t.hashes)
		}
		proof, err := tlog.ProveRecord(at.size, e.Index, t)
		if err != nil {
			return err
		} else if tlog.CheckRecord(proof, at.size, at.root, e.Index, tlog.RecordHash(e.Stored)) != nil {
			return fmt.Errorf("%w: the checkpoint does not cover entry %d", ErrAltered, e.Index)
		}
		return out.Encode(exportedEntry{e.Index, string(e.Stored), proof})
	})
}

// CheckExport needs no ledger. It visits each entry once it is proved to be under a checkpoint that one of the
// keys signed, and returns how many entries that covers. Unless kept is empty, the checkpoint must be that one.
func CheckExport(export io.Reader, keys []attest.PublicKey, kept string, visit func(*Entry)) (size int64, err error) {
	lines := json.NewDecoder(export)
	var head exportHead
	if lines.Decode(&head) != nil || head.Version < 1 {
		return 0, errors.New(`that is not what "git escrow log export" prints`)
	} else if head.Version > exportVersion {
		return 0, fmt.Errorf("the export has version %d, and this git-escrow reads version %d; upgrade it", head.Version, exportVersion)
	}
	at, ok := signedBy(head.Checkpoint, keys)
	if !ok {
		return 0, fmt.Errorf("%w: none of the keys has signed its checkpoint", ErrUnproven)
	} else if other, _ := parseCheckpoint(kept); kept != "" && other != at {
		return 0, fmt.Errorf(`%w: it is for another checkpoint than yours; ask for one made with "git escrow log export --checkpoint"`, ErrUnproven)
	}
	for line, next := 2, int64(0); ; line++ {
		var x exportedEntry
		if err := lines.Decode(&x); errors.Is(err, io.EOF) {
			return at.size, nil
		} else if err != nil || x.Index < next || tlog.CheckRecord(x.Proof, at.size, at.root, x.Index, tlog.RecordHash([]byte(x.Entry))) != nil {
			return 0, fmt.Errorf("%w: line %d was edited, moved or cut short", ErrUnproven, line)
		}
		e := &Entry{Stored: []byte(x.Entry)}
		if err := json.Unmarshal(e.Stored, e); err != nil {
			return 0, fmt.Errorf("%w: line %d holds no entry", ErrUnproven, line)
		}
		visit(e)
		next = x.Index + 1
	}
}

// signedBy parses a checkpoint, and reports whether one of the keys signed it.
func signedBy(signed string, keys []attest.PublicKey) (checkpoint, bool) {
	c, err := parseCheckpoint(signed)
	return c, err == nil && slices.ContainsFunc(keys, func(key attest.PublicKey) bool {
		verifier, err := noteVerifier(c.origin, key)
		if err == nil {
			_, err = note.Open([]byte(signed), note.VerifierList(verifier))
		}
		return err == nil
	})
}
