package overlay

import (
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"example.com/git-escrow/internal/text"
)

// GitShim returns a shell script to stand in for git inside a task. An
// unprivileged overlay cannot rename a folder of the lower layer, so before
// "git mv" the script has escrow call Lift.
func GitShim(realGit, escrow string) []byte {
	return fmt.Appendf(nil, "#!/bin/sh\ncase \" $* \" in *' mv '*) %s __lift \"$@\";; esac\nexec %s \"$@\"\n", text.ShellQuote(escrow), text.ShellQuote(realGit))
}

// Lift runs inside a task. If args are git's and the command is mv, it copies
// the folders that are to be moved into the upper layer, where they can be renamed.
func Lift(args []string) error {
	dir := "."
	for ; len(args) > 0 && strings.HasPrefix(args[0], "-"); args = args[1:] {
		if option := args[0]; len(args) > 1 && (option == "-C" || option == "-c" || option == "--git-dir" || option == "--work-tree") {
			if args = args[1:]; option == "-C" {
				dir = settingPath(args[0], dir)
			}
		}
	}
	if len(args) < 3 || args[0] != "mv" {
		return nil
	}
	for _, source := range args[1 : len(args)-1] {
		source = settingPath(source, dir)
		if info, err := os.Lstat(source); err == nil && info.IsDir() && filepath.Base(source) != ".." && source != "." {
			lifted := source + ".lift-" + rand.Text()[:8]
			if err := moveFolder(source, lifted); err != nil {
				return errors.Join(err, moveBack(lifted, source))
			}
			if err := os.Rename(lifted, source); err != nil {
				return err
			}
		}
	}
	return nil
}

// moveFolder renames a path, and where the overlay refuses, each thing in it.
func moveFolder(from, to string) error {
	if err := os.Rename(from, to); !errors.Is(err, syscall.EXDEV) {
		return err
	}
	info, err := os.Lstat(from)
	if err != nil {
		return err
	}
	children, err := os.ReadDir(from)
	if err = errors.Join(err, os.Mkdir(to, 0o700)); err != nil {
		return err
	}
	for _, child := range children {
		if err := moveFolder(filepath.Join(from, child.Name()), filepath.Join(to, child.Name())); err != nil {
			return err
		}
	}
	return errors.Join(os.Chmod(to, info.Mode()), os.Remove(from))
}

// moveBack returns to a folder what a failed moveFolder took from it.
func moveBack(lifted, source string) error {
	if _, err := os.Lstat(source); err != nil {
		return os.Rename(lifted, source)
	}
	children, err := os.ReadDir(lifted)
	if err != nil {
		return nil // nothing had been moved
	}
	for _, child := range children {
		err = errors.Join(err, moveBack(filepath.Join(lifted, child.Name()), filepath.Join(source, child.Name())))
	}
	return errors.Join(err, os.Remove(lifted))
}
