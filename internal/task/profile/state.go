package profile

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"example.com/git-escrow/internal/fsutil/durable"
)

// mostBytes bounds a file that is read from a task's copy.
const mostBytes = 64 << 20

// A state is an agent's state on the host.
type state struct {
	Agent   string `json:"agent"`
	Folder  string `json:"folder"`
	Mixed   string `json:"mixed,omitempty"`   // the file with both state and settings
	Project string `json:"project,omitempty"` // the folder that the agent worked in
}

// A file is the content of a settings file. The zero file does not exist.
type file struct {
	Content []byte      `json:"content"`
	Mode    fs.FileMode `json:"mode"` // 0600, or 0700 for a program
}

func (f file) equal(other file) bool {
	return f.Mode == other.Mode && string(f.Content) == string(other.Content)
}

func (s state) isMixed(name string) bool { return s.Mixed != "" && name == filepath.Base(s.Mixed) }

func (s state) path(name string) string {
	if s.isMixed(name) {
		return s.Mixed
	}
	return filepath.Join(s.Folder, name)
}

// setting reads a settings file, or the settings in the mixed file.
func (s state) setting(name string) (file, error) {
	f, err := readFile(os.OpenFile, s.path(name))
	if err != nil || !s.isMixed(name) {
		return f, err
	}
	_, settings, err := s.split(f.Content)
	return settings.file(), err
}

// putSetting undoes setting.
func (s state) putSetting(name string, f file) error {
	if !s.isMixed(name) {
		return replace(s.path(name), f)
	}
	_, settings, err := s.split(f.Content)
	if err != nil {
		return err
	}
	return s.updateMixed(func(values, old entries) (entries, entries) { return values, settings })
}

// readFile reads a plain file. A missing one is the zero file.
func readFile(open func(string, int, fs.FileMode) (*os.File, error), name string) (file, error) {
	opened, err := open(name, os.O_RDONLY|syscall.O_NONBLOCK, 0) // a pipe must not make us wait
	if errors.Is(err, fs.ErrNotExist) {
		return file{}, nil
	} else if err != nil {
		return file{}, err
	}
	defer opened.Close()
	info, err := opened.Stat()
	if err != nil {
		return file{}, err
	}
	if !info.Mode().IsRegular() || info.Size() > mostBytes {
		return file{}, fmt.Errorf("%q is not a plain file of at most 64 MiB", name)
	}
	content, err := io.ReadAll(io.LimitReader(opened, mostBytes))
	return file{Content: content, Mode: 0o600 | info.Mode()&0o100}, err
}

// replace writes or removes one of the user's files, whole or not at all. If it
// is a symlink, as into a folder of dotfiles, it stays one.
func replace(path string, f file) error {
	if f.Mode == 0 {
		if err := os.Remove(path); !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		return nil
	}
	if real, err := filepath.EvalSymlinks(path); err == nil {
		path = real
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	return durable.ReplaceAs(path, f.Content, f.Mode)
}
