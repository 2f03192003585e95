package profile

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/bmatcuk/doublestar/v4"

	"example.com/git-escrow/internal/outbox/standin"
)

// mostShown bounds the earlier conversations that are copied for each task. The newest come first.
const mostShown = 256 << 20

// logs shows a task its own project's part of the agent's logs, and appends to
// the host's files what the task appends to its copies.
type logs struct {
	*folderCopy
	conversations map[string]bool  // the project's, by id
	saved         map[string]int64 // how much of each copy the host has
}

func newLogs(c *folderCopy) *logs {
	return &logs{folderCopy: c, conversations: map[string]bool{}, saved: map[string]int64{}}
}

// owner returns the folder and the conversation that a line names.
func (log Log) owner(line []byte) (folder, conversation string) {
	var fields standin.Fields
	_ = json.Unmarshal(line, &fields) // a line that cannot be read names none
	return fields.Text(strings.Split(log.Project, ".")...), fields.Text(strings.Split(log.Conversation, ".")...)
}

// isOurs reports whether a line is the project's, and notes its conversation.
func (l *logs) isOurs(log Log, line []byte) bool {
	folder, conversation := log.owner(line)
	if l.task.owns(folder) && conversation != "" {
		l.conversations[conversation] = true
	}
	return log.ours || l.task.owns(folder) || log.Project == "" && l.conversations[conversation]
}

func (l *logs) ourLines(log Log, content []byte) (ours []byte) {
	for line := range bytes.Lines(content) {
		if bytes.HasSuffix(line, []byte("\n")) && l.isOurs(log, line) {
			ours = append(ours, line...)
		}
	}
	return ours
}

func (l *logs) names(log Log, folder fs.FS) []string {
	names, _ := doublestar.Glob(folder, log.Files, doublestar.WithFilesOnly(), doublestar.WithNoFollow()) // what cannot be listed is not shown
	return slices.DeleteFunc(names, l.isMemory)
}

func (l *logs) show() error {
	room := int64(mostShown)
	for _, log := range l.Logs {
		// Their names hold the date.
		for _, name := range slices.Backward(slices.Sorted(slices.Values(l.names(log, os.DirFS(l.state.Folder))))) {
			if log.Whole && room <= 0 {
				break
			}
			if err := l.showFile(log, name); err != nil {
				return fmt.Errorf("cannot copy %q: %w", l.state.path(name), err)
			}
			room -= l.saved[name]
		}
	}
	return nil
}

func (l *logs) showFile(log Log, name string) error {
	real, err := os.Open(l.state.path(name))
	if err != nil {
		return nil // the agent could not read it either
	}
	defer real.Close()
	var shown io.Reader = real
	if log.Whole {
		if first, _ := bufio.NewReader(real).ReadBytes('\n'); !l.isOurs(log, first) {
			return nil
		}
		_, err = real.Seek(0, io.SeekStart)
	} else {
		var content []byte
		content, err = io.ReadAll(real)
		shown = bytes.NewReader(l.ourLines(log, content))
	}
	info, statErr := real.Stat()
	if err = errors.Join(err, statErr, l.root.MkdirAll(path.Dir(name), 0o700)); err != nil {
		return err
	}
	copied, err := l.root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	l.saved[name], err = io.Copy(copied, shown)
	// The agent resumes the conversation that changed last.
	return errors.Join(err, copied.Close(), l.root.Chtimes(name, info.ModTime(), info.ModTime()))
}

// save appends the whole lines that the task has added. After an error they are still to be saved.
func (l *logs) save() (problems error) {
	for _, log := range l.Logs {
		for _, name := range l.names(log, l.root.FS()) {
			if err := l.saveFile(log, name); err != nil {
				problems = errors.Join(problems, fmt.Errorf("%s is not kept: %w", name, err))
			}
		}
	}
	return problems
}

func (l *logs) saveFile(log Log, name string) error {
	from, known := l.saved[name]
	if info, err := l.root.Lstat(name); err != nil || !info.Mode().IsRegular() || info.Size() <= from {
		return err
	}
	copied, err := l.root.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0) // it may have become a pipe
	if err != nil {
		return err
	}
	defer copied.Close()
	added, err := io.ReadAll(io.NewSectionReader(copied, from, mostBytes))
	if added = added[:bytes.LastIndexByte(added, '\n')+1]; err != nil || len(added) == 0 {
		return err
	}
	length := int64(len(added))
	added = l.task.forHost(added)
	kept, flags := added, os.O_WRONLY|os.O_CREATE|os.O_APPEND
	if !log.Whole {
		kept = l.ourLines(log, added)
	} else if !known {
		first, _, _ := bytes.Cut(added, []byte("\n"))
		if folder, _ := log.owner(first); !l.isOurs(log, first) && folder != "" {
			return errors.New("it is a conversation in another project")
		}
		flags |= os.O_EXCL // a file that the task was not shown is not its own
	}
	if err := os.MkdirAll(filepath.Dir(l.state.path(name)), 0o700); err != nil {
		return err
	}
	real, err := os.OpenFile(l.state.path(name), flags, 0o600)
	if err != nil {
		return err
	}
	_, err = real.Write(kept)
	if err = errors.Join(err, real.Close()); err == nil {
		l.saved[name] = from + length
	}
	return err
}
