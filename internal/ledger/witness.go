package ledger

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"time"
)

// A witness is a copy of a recent checkpoint outside the database. It finds out
// a log that was cut back to an earlier checkpoint. It may lag, so it needs no
// flush to disk.
type witness struct {
	path    string
	checked bool
	pending string
	written time.Time
}

func witnessFor(opts Options) witness {
	name := "ledger.checkpoint"
	if opts.URL != "" {
		name = "ledger-" + digestOf([]byte(opts.URL))[:8] + ".checkpoint"
	}
	return witness{path: filepath.Join(opts.Dir, name), written: time.Now()}
}

func (w *witness) saw(checkpoint string) {
	if w.pending = checkpoint; time.Since(w.written) > time.Second {
		w.flush()
	}
}

func (w *witness) flush() {
	if w.pending == "" {
		return
	}
	if draft, err := os.CreateTemp(filepath.Dir(w.path), ".draft-*"); err == nil {
		_, err = draft.WriteString(w.pending)
		if errors.Join(err, draft.Close()) != nil || os.Rename(draft.Name(), w.path) != nil {
			_ = os.Remove(draft.Name())
		}
	}
	w.pending, w.written = "", time.Now()
}

// witnessed returns the witness's checkpoint, if it has a whole one.
func (l *View) witnessed() (checkpoint, bool, error) {
	signed, err := os.ReadFile(l.witness.path)
	if errors.Is(err, fs.ErrNotExist) {
		err = nil
	}
	c, ok := l.authentic(string(signed))
	return c, ok, err
}

// checkWitnessOnce runs before this process first appends, and so before it can
// replace the witness with a checkpoint of an altered log.
func (l *View) checkWitnessOnce(t *tree) error {
	if l.witness.checked { // only the one writer reads and sets this
		return nil
	}
	c, ok, err := l.witnessed()
	if ok {
		err = t.extends(c)
	}
	l.witness.checked = err == nil
	return err
}
