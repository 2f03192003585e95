package ledger

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"golang.org/x/mod/sumdb/note"
	"golang.org/x/mod/sumdb/tlog"

	"example.com/git-escrow/attest"
)

// ErrAltered means that the ledger is not what escrow wrote.
var ErrAltered = errors.New("the ledger has been altered")

const reopenHint = `nothing is released until you have looked into it and run "git escrow log reopen"`

// An origin names one unbroken run of a log. Reopening starts a later one, so
// that two checkpoints of one origin never contradict each other.
type origin struct {
	ledger string
	since  int64
}

func (o origin) String() string { return fmt.Sprintf("git-escrow/%s/%d", o.ledger, o.since) }

// A checkpoint is the log's size and root, as in the C2SP format.
type checkpoint struct {
	origin origin
	size   int64
	root   tlog.Hash
}

func parseCheckpoint(signed string) (c checkpoint, err error) {
	lines := strings.SplitN(signed, "\n", 4)
	parts := strings.Split(lines[0], "/")
	if len(lines) < 4 || len(parts) != 3 {
		return c, errors.New("not a checkpoint")
	}
	var bad [3]error
	c.origin.ledger = parts[1]
	c.origin.since, bad[0] = strconv.ParseInt(parts[2], 10, 64)
	c.size, bad[1] = strconv.ParseInt(lines[1], 10, 62)
	c.root, bad[2] = tlog.ParseHash(lines[2])
	if errors.Join(bad[:]...) != nil || c.size < 0 {
		return c, errors.New("not a checkpoint")
	}
	return c, nil
}

type noteSigner struct {
	note.Verifier
	key attest.Signer
}

func (s noteSigner) Sign(message []byte) ([]byte, error) { return s.key.Sign(message) }

func noteVerifier(o origin, key attest.PublicKey) (note.Verifier, error) {
	encoded, err := note.NewEd25519VerifierKey(o.String(), key[:])
	if err != nil {
		return nil, err
	}
	return note.NewVerifier(encoded)
}

func (l *View) sign(c checkpoint) (string, error) {
	verifier, err := noteVerifier(c.origin, l.opts.Key.Public())
	if err != nil {
		return "", err
	}
	signed, err := note.Sign(&note.Note{Text: fmt.Sprintf("%s\n%d\n%s\n", c.origin, c.size, c.root)}, noteSigner{verifier, l.opts.Key})
	return string(signed), err
}

// authentic parses a checkpoint, and reports whether one of our keys signed it.
func (l *View) authentic(signed string) (checkpoint, bool) {
	return signedBy(signed, append([]attest.PublicKey{l.opts.Key.Public()}, l.opts.Retired...))
}

// Checkpoint returns the latest signed checkpoint as it is stored.
func (l *View) Checkpoint(ctx context.Context) (string, error) { return l.storedCheckpoint(ctx) }

func (r reader) storedCheckpoint(ctx context.Context) (signed string, err error) {
	_, err = r.one(ctx, &signed, "SELECT value FROM meta WHERE name = 'checkpoint'")
	return signed, err
}

func (l *View) latest(ctx context.Context, r reader) (checkpoint, error) {
	signed, err := r.storedCheckpoint(ctx)
	if err != nil {
		return checkpoint{}, err
	}
	l.mu.Lock()
	known := signed != "" && signed == l.verified
	l.mu.Unlock()
	if known {
		return parseCheckpoint(signed)
	}
	c, ok := l.authentic(signed)
	if !ok {
		return c, fmt.Errorf("%w, or belongs to another key: its checkpoint is not signed by this machine's key.pem", ErrAltered)
	}
	return c, nil
}

// CheckAgainst compares the log with checkpoints that were kept elsewhere, such
// as in attestations. It returns ErrAltered if the log lacks what one of them
// covers. Checkpoints of other ledgers, or from before a reopening, say nothing.
func (l *View) CheckAgainst(ctx context.Context, kept ...string) error {
	t, err := l.openTree(ctx, l.reader)
	for _, signed := range kept {
		if c, ok := l.authentic(signed); err == nil && ok && c.origin.ledger == t.origin.ledger {
			err = t.extends(c)
		}
	}
	if errors.Is(err, ErrAltered) {
		return fmt.Errorf("%w; %s", err, reopenHint)
	}
	return err
}

// extends returns ErrAltered unless the tree grew from c.
func (t *tree) extends(c checkpoint) error {
	older := fmt.Errorf("%w or put back from a backup: it once had %d entries, and they are not all there", ErrAltered, c.size)
	switch {
	case c.origin.ledger != t.origin.ledger:
		return fmt.Errorf("%w: it was replaced by another one", ErrAltered)
	case c.origin.since < t.origin.since, c.size == 0:
		return nil
	case c.origin.since > t.origin.since, c.size > t.size:
		return older
	}
	root, err := t.root()
	if err != nil {
		return err
	}
	proof, err := tlog.ProveTree(t.size, c.size, t)
	if err == nil && tlog.CheckTree(proof, t.size, root, c.size, c.root) != nil {
		return older
	}
	return err
}
