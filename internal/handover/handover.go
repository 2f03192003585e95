// Package handover carries a hook's work to a serve on the same state folder,
// which has the policy compiled and the ledger open. They meet at a Unix socket
// in that folder, so only its owner can call.
//
// A hook pays for every package that it starts, so this one imports next to nothing.
package handover

import (
	"errors"
	"io"
	"os"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// greeting opens each conversation, and carries the version of its format.
const greeting = "git-escrow hook handover 1\n"

// patience is how long a hook waits for the greeting before it decides alone.
const patience = 3 * time.Second

// A Call is one run of a hook.
type Call struct {
	Hook     string // pre-receive or post-receive
	Forge    string
	Settings string // the folder of config.toml
	Audit    bool
	UID      int
	Dir      string // the working folder
	Env      []string
	Input    string
}

// FromProcess fills in what git gave this process.
func (c *Call) FromProcess() (err error) {
	const most = 64 << 20
	input, err := io.ReadAll(io.LimitReader(os.Stdin, most+1))
	if err != nil {
		return err
	} else if len(input) > most {
		return errors.New("the list of refs is larger than 64 MiB")
	}
	c.Input, c.Env, c.UID = string(input), os.Environ(), os.Getuid()
	c.Dir, err = os.Getwd()
	return err
}

// A Reply is how a hook ends.
type Reply struct {
	Refuse bool
	Text   string // for the pusher
}

// Socket returns where serve listens.
func Socket(state string) string { return state + "/hooks.sock" }

// Send hands a call to serve. It reports false if none answered, and the hook
// should then decide alone. That is safe even if serve had begun: the same
// proposal again joins its record.
func Send(state string, c Call) (Reply, bool) {
	conn, err := dial(Socket(state))
	if err != nil {
		return Reply{}, false
	}
	defer conn.Close()
	heard := make([]byte, len(greeting))
	_ = conn.SetDeadline(time.Now().Add(patience))
	if _, err := io.ReadFull(conn, heard); err != nil || string(heard) != greeting {
		return Reply{}, false
	}
	_ = conn.SetDeadline(time.Time{})
	if write(conn, c.Hook, c.Forge, c.Settings, strconv.FormatBool(c.Audit), strconv.Itoa(c.UID), c.Dir, strings.Join(c.Env, "\x00"), c.Input) != nil {
		return Reply{}, false
	}
	fields, err := read(conn, 2)
	if err != nil {
		return Reply{}, false
	}
	return Reply{Refuse: fields[0] != "accept", Text: fields[1]}, true
}

func dial(path string) (*os.File, error) {
	fd, err := syscall.Socket(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)
	if err != nil {
		return nil, err
	}
	if err = syscall.SetNonblock(fd, true); err == nil {
		err = syscall.Connect(fd, &syscall.SockaddrUnix{Name: path})
	}
	if err != nil {
		return nil, errors.Join(err, syscall.Close(fd))
	}
	return os.NewFile(uintptr(fd), path), nil
}

// Receive is serve's side of Send. Without an Answer, the hook decides alone.
func Receive(conn io.ReadWriter) (Call, error) {
	if _, err := io.WriteString(conn, greeting); err != nil {
		return Call{}, err
	}
	f, err := read(conn, 8)
	if err != nil {
		return Call{}, err
	}
	uid, err := strconv.Atoi(f[4])
	return Call{Hook: f[0], Forge: f[1], Settings: f[2], Audit: f[3] == "true", UID: uid, Dir: f[5], Env: strings.Split(f[6], "\x00"), Input: f[7]}, err
}

// Answer ends a call.
func Answer(conn io.Writer, r Reply) error {
	if r.Refuse {
		return write(conn, "refuse", r.Text)
	}
	return write(conn, "accept", r.Text)
}

// Each field follows its length, in this many decimal digits.
const digits = 8

func write(w io.Writer, fields ...string) error {
	var message []byte
	for _, field := range fields {
		length := strconv.Itoa(len(field))
		if len(length) > digits {
			return errors.New("too long to hand over")
		}
		message = append(append(message, strings.Repeat("0", digits-len(length))+length...), field...)
	}
	_, err := w.Write(message)
	return err
}

func read(r io.Reader, count int) ([]string, error) {
	fields := make([]string, count)
	for i := range fields {
		var head [digits]byte
		if _, err := io.ReadFull(r, head[:]); err != nil {
			return nil, err
		}
		length, err := strconv.ParseUint(string(head[:]), 10, 32)
		if err != nil {
			return nil, err
		}
		field := make([]byte, length)
		if _, err := io.ReadFull(r, field); err != nil {
			return nil, err
		}
		fields[i] = string(field)
	}
	return fields, nil
}
