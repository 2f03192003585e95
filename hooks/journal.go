package hooks

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"example.com/git-escrow/internal/config"
	"example.com/git-escrow/internal/ledger"
	"example.com/git-escrow/internal/text"
)

// The events that hooks add to the log.
const (
	eventInstalled   = "hooked"
	eventUninstalled = "unhooked"
	eventRenamed     = "renamed"
	eventUnjudged    = "unjudged"   // audit mode let a push through that could not be judged
	eventUnattested  = "unattested" // a push landed, and post-receive could not record it
)

const journalVersion = 1

// A journal is a file of entries that wait for the log. It keeps on record what
// happens while the ledger is out of order, which is when an admin needs it most.
type journal string

type journalLine struct {
	Version int `json:"version"`
	ledger.Entry
}

// journalOf holds what admins did to the hooks of a home.
func journalOf(home config.Home) journal {
	return journal(filepath.Join(home.State, "forge", "journal"))
}

// journalIn holds what went wrong with pushes to a repository. It lies in the
// repository, since the fault may be the state folder itself.
func journalIn(gitDir string) journal { return journal(filepath.Join(gitDir, "escrow-journal")) }

// openLocked opens a file or a folder, which is this process's alone until it is closed.
func openLocked(path string, flags int) (*os.File, error) {
	file, err := os.OpenFile(path, flags, 0o600)
	if err == nil {
		if err = syscall.Flock(int(file.Fd()), syscall.LOCK_EX); err != nil {
			_ = file.Close()
		}
	}
	return file, err
}

func (j journal) add(event, by, repo, reason string) error {
	return j.append(ledger.Entry{Event: event, By: by, Repo: text.Raw(repo), Reason: reason})
}

func (j journal) append(e ledger.Entry) error {
	e.Time = time.Now().UTC()
	line, err := json.Marshal(journalLine{journalVersion, e})
	if err != nil {
		return err
	}
	file, err := openLocked(string(j), os.O_WRONLY|os.O_APPEND|os.O_CREATE)
	if err == nil {
		// The first line end closes a line that a crash cut short.
		_, err = file.Write(append(append([]byte{'\n'}, line...), '\n'))
		err = errors.Join(err, file.Sync(), file.Close())
	}
	if err != nil {
		return fmt.Errorf("cannot keep this on record: %w", err)
	}
	return nil
}

func (j journal) parse(content []byte) ([]ledger.Entry, error) {
	var entries []ledger.Entry
	for encoded := range bytes.Lines(content) {
		var line journalLine
		if json.Unmarshal(encoded, &line) != nil {
			continue
		} else if line.Version > journalVersion {
			return nil, fmt.Errorf("%s was written by a newer git-escrow; upgrade this one", j)
		}
		entries = append(entries, line.Entry)
	}
	return entries, nil
}

// last returns the newest entry that waits, if there is one.
func (j journal) last() *ledger.Entry {
	content, _ := os.ReadFile(string(j))
	if entries, _ := j.parse(content); len(entries) > 0 {
		return &entries[len(entries)-1]
	}
	return nil
}

// drain moves the entries to the log. After an error they are still in the file.
func (j journal) drain(ctx context.Context, l *ledger.Store) error {
	if info, err := os.Stat(string(j)); err != nil || info.Size() == 0 {
		return nil
	}
	file, err := openLocked(string(j), os.O_RDWR)
	if err != nil {
		return err
	}
	defer file.Close()
	content, err := io.ReadAll(file)
	if err != nil {
		return err
	}
	entries, err := j.parse(content)
	if err != nil {
		return err
	}
	if err := l.Note(ctx, entries...); err != nil {
		return err
	}
	return file.Truncate(0)
}
