package sandbox

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"
)

// A step is one mount, with its folders on the host open and with what is to
// be changed in it. Descriptors keep the host in reach while the new root is
// built on top of it, and spare overlayfs any comma or colon in a path.
type step struct {
	Mount
	from, upper, work *os.File
	real              string   // the source, with symlinks followed
	files             []File   // paths are relative to the target
	hidden            []string // likewise
}

// plan puts the mounts in order, and gives each its files and hidden paths.
// The first step is the root.
func plan(spec Spec) ([]*step, error) {
	steps := []*step{{Mount: Mount{Kind: Memory, Target: "/"}}}
	for _, m := range spec.Mounts {
		s := &step{Mount: m}
		if err := s.open(); err == nil {
			steps = append(steps, s)
		} else if !m.Optional {
			return nil, fmt.Errorf("cannot put %s in the sandbox: %w", m.Target, err)
		}
	}
	slices.SortStableFunc(steps, func(a, b *step) int { return cmp.Compare(len(a.Target), len(b.Target)) })
	for _, file := range spec.Files {
		for _, s := range slices.Backward(steps) {
			if !Within(file.Path, s.Target) {
				continue
			}
			s.files = append(s.files, File{relative(file.Path, s.Target), file.Content, file.Mode, file.Link})
			if !s.Optional { // else the mount below it may be the one that is seen
				break
			}
		}
	}
	for _, path := range spec.Hide {
		path, err := filepath.EvalSymlinks(path)
		if err != nil {
			continue // what cannot be reached here cannot be reached inside
		}
		for _, s := range steps {
			if s.real != "" && Within(path, s.real) {
				s.hidden = append(s.hidden, relative(path, s.real))
			}
		}
	}
	return steps, nil
}

func (s *step) open() (err error) {
	if s.Kind == Memory && s.Source == "" {
		return nil
	}
	if s.from, err = os.OpenFile(s.source(), unix.O_PATH, 0); err != nil {
		return err
	}
	if s.real, err = os.Readlink(fdPath(s.from)); err != nil || s.Kind != Overlay {
		return err
	}
	if s.upper, err = os.OpenFile(s.Upper, unix.O_PATH, 0); err != nil {
		return err
	}
	s.work, err = os.OpenFile(s.Work, unix.O_PATH, 0)
	return err
}

func (s *step) close() { closeAll([]*os.File{s.from, s.upper, s.work}) }

func fdPath(file *os.File) string { return fmt.Sprintf("/proc/self/fd/%d", file.Fd()) }
