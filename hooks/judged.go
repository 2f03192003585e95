package hooks

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"example.com/git-escrow/internal/facts"
)

// judgedAge is past the time that a push can take to land once it is let through.
const judgedAge = 24 * time.Hour

// A judgedPush lists what the hooks let through. It is written before the push
// lands, so whatever a sweep finds in a repository and not here came another way.
type judgedPush struct {
	Version   int       `json:"version"`
	Time      time.Time `json:"time"`
	Commits   []string  `json:"commits,omitempty"`
	Inherited []string  `json:"inherited,omitempty"` // with all their history
}

func judgedFile(gitDir string) string { return filepath.Join(gitDir, "escrow-judged") }

func (j *judgedPush) add(commits []facts.Commit, inherited []string) {
	for _, commit := range commits {
		j.Commits = append(j.Commits, commit.ID)
	}
	j.Inherited = append(j.Inherited, inherited...)
}

// save is not synced: a line that a crash loses only has its commits judged again.
func (j judgedPush) save(gitDir string) error {
	if len(j.Commits)+len(j.Inherited) == 0 {
		return nil
	}
	j.Version, j.Time = repoFileVersion, time.Now().UTC()
	line, _ := json.Marshal(j) // it holds only ids, a number and the time
	file, err := openLocked(judgedFile(gitDir), os.O_WRONLY|os.O_APPEND|os.O_CREATE)
	if err == nil {
		_, err = fmt.Fprintf(file, "\n%s\n", line)
		err = errors.Join(err, file.Close())
	}
	return err
}

// readJudged returns the pushes that were let through, and drops from the file those from before a moment.
func readJudged(gitDir string, dropBefore time.Time) (pushes []judgedPush, err error) {
	file, err := openLocked(judgedFile(gitDir), os.O_RDWR|os.O_APPEND)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	defer file.Close()
	content, err := io.ReadAll(file)
	if err != nil {
		return nil, err
	}
	var kept []byte
	dropped := false
	for line := range bytes.Lines(content) {
		var j judgedPush
		switch {
		case json.Unmarshal(line, &j) != nil:
		case j.Time.Before(dropBefore):
			dropped = true
		default:
			pushes, kept = append(pushes, j), append(kept, line...)
		}
	}
	if dropped {
		if err = file.Truncate(0); err == nil {
			_, err = file.Write(kept)
		}
	}
	return pushes, err
}
