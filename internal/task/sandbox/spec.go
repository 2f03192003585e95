// Package sandbox runs a command so that it can read, write and reach only what a
// [Spec] lists. It knows nothing of git or of what is being guarded.
//
// With namespaces the command has a root and a loopback of its own. Landlock and
// Seatbelt can only forbid, so there each thing stays at its path on the host: see [Box.Path].
package sandbox

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"
	"syscall"
)

// A Kind says how a path appears inside.
type Kind int

// The kinds of mount.
const (
	ReadOnly Kind = iota // Source, which cannot be changed
	Bind                 // Source itself: changes reach the host at once
	Overlay              // Source, with changes going to Upper; without mounts, ReadOnly
	Memory               // a folder of the sandbox's own: in memory, or kept in Source if there is one
)

// A Mount puts something at a path inside. Mounts are made from the outermost
// path inward, and of two at one path the later is seen.
type Mount struct {
	Kind   Kind
	Target string // the absolute path inside
	Source string // the path on the host; empty means Target

	// Upper takes an overlay's changes. Work is an empty folder on the same file
	// system. It is good for one mount, and [RemoveAll] removes it afterwards.
	Upper, Work string

	// Copy means that a Bind's Source was made for the sandbox, so that links can be put in it.
	Copy bool

	// Optional means that the sandbox does without the mount if it cannot be made.
	Optional bool
}

func (m Mount) source() string { return cmp.Or(m.Source, m.Target) }

// A File is made for the sandbox. It takes the place of whatever a mount has at
// its path, and the host sees it only in a scratch folder that is kept.
type File struct {
	Path    string
	Content []byte
	Mode    fs.FileMode // zero means 0644
	Link    string      // makes it a symlink
}

// A Spec lists all that a sandbox holds, besides /proc and /dev.
type Spec struct {
	Mounts []Mount
	Files  []File
	// Hide lists paths on the host that no mount of a folder above them may show.
	Hide []string
	// Ports and Sockets are the host's that can be reached directly, where the box does not [Box.Relays].
	Ports   []int
	Sockets []string
	// Key is a file on the host that the probe tries to read. See [Box.Build].
	Key string
}

// The back ends.
const (
	Namespaces = "namespaces" // Linux, with user namespaces
	Landlock   = "landlock"   // Linux without them
	Seatbelt   = "seatbelt"   // macOS
)

// ChoiceVariable names the one back end to use, if it is set.
const ChoiceVariable = "ESCROW_SANDBOX"

// OwnFolder is for the files of whoever builds the sandbox. Without mounts it is
// elsewhere, and its name is replaced in each [File] and in a command's variables.
const OwnFolder = "/run/escrow"

// A Command is a program to run inside. It is looked up on Env's PATH.
type Command struct {
	Args []string
	Env  []string
	Dir  string

	// Nil is the null device.
	Stdin          io.Reader
	Stdout, Stderr io.Writer

	// Terminal, from [Box.Terminal], becomes the controlling terminal. In the
	// Background the command stops when it first asks for the keyboard.
	Terminal   *os.File
	Background bool

	// Either may be nil. A command that has stopped goes on at SIGCONT.
	Started func()
	Stopped func(by syscall.Signal)
}

// ShellStatus gives the end of a process as a shell does: its exit status, or
// 128 and the number of the signal that killed it.
func ShellStatus(status syscall.WaitStatus) int {
	if status.Signaled() {
		return 128 + int(status.Signal())
	}
	return status.ExitStatus()
}

// ErrNotFound means that a command's program is not inside.
var ErrNotFound = errors.New("command not found")

// ErrEnded means that a sandbox was ended from outside.
var ErrEnded = errors.New("the sandbox ended unexpectedly")

// An UnavailableError means that this machine offers no sandbox.
type UnavailableError struct {
	Cause  error
	Remedy string
}

func (e *UnavailableError) Error() string { return fmt.Sprintf("%v; %s", e.Cause, e.Remedy) }

// Within reports whether path is dir or lies below it. Both must be clean.
func Within(path, dir string) bool {
	return path == dir || dir == "/" || strings.HasPrefix(path, dir+"/")
}
