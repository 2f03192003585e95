// Package handover carries a hook's work to a serve on the same state folder,
// which has the policy compiled and the ledger open. They meet at a Unix socket
// in that folder, so only its owner can call.
//
// A hook pays for every package that it starts, so this one imports only what os does.
package handover

import (
	"errors"
	"io"
	"os"
	"syscall"
	"time"
)

// greeting opens each conversation, and carries the version of its format.
const greeting = "git-escrow hook handover 2\n"

// patience is how long a hook waits for the greeting before it decides alone.
const patience = 3 * time.Second

const maxInput = 64 << 20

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
	input, err := io.ReadAll(io.LimitReader(os.Stdin, maxInput+1))
	if err != nil {
		return err
	} else if len(input) > maxInput {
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
// proposal again joins its record. What serve tells meanwhile goes to standard error.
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
	if write(conn, c.fields()...) != nil {
		return Reply{}, false
	}
	fields, err := read(conn)
	for ; err == nil && len(fields) == 1; fields, err = read(conn) {
		_, _ = os.Stderr.WriteString(fields[0])
	}
	if err != nil || len(fields) != 2 {
		return Reply{}, false
	}
	return Reply{Refuse: fields[0] != "accept", Text: fields[1]}, true
}

func (c *Call) fields() []string {
	mode := "enforce"
	if c.Audit {
		mode = "audit"
	}
	return append([]string{c.Hook, c.Forge, c.Settings, mode, string(appendNumber(nil, c.UID)), c.Dir, c.Input}, c.Env...)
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
	f, err := read(conn)
	if err != nil {
		return Call{}, err
	} else if len(f) < 7 || len(f[4]) != numberSize {
		return Call{}, errors.New("not a hook's call")
	}
	return Call{Hook: f[0], Forge: f[1], Settings: f[2], Audit: f[3] == "audit", UID: number([]byte(f[4])), Dir: f[5], Input: f[6], Env: f[7:]}, nil
}

// Tell gives the pusher some text before the answer.
func Tell(conn io.Writer, text string) error { return write(conn, text) }

// Answer ends a call.
func Answer(conn io.Writer, r Reply) error {
	if r.Refuse {
		return write(conn, "refuse", r.Text)
	}
	return write(conn, "accept", r.Text)
}

// A message is its size and then its fields, each after its own size.
func write(w io.Writer, fields ...string) error {
	var body []byte
	for _, field := range fields {
		body = append(appendNumber(body, len(field)), field...)
	}
	_, err := w.Write(append(appendNumber(nil, len(body)), body...))
	return err
}

func read(r io.Reader) (fields []string, err error) {
	head := make([]byte, numberSize)
	if _, err := io.ReadFull(r, head); err != nil {
		return nil, err
	} else if number(head) > 2*maxInput {
		return nil, errors.New("too long to hand over")
	}
	body := make([]byte, number(head))
	if _, err := io.ReadFull(r, body); err != nil {
		return nil, err
	}
	for len(body) > 0 {
		if len(body) < numberSize || number(body) > len(body)-numberSize {
			return nil, io.ErrUnexpectedEOF
		}
		end := numberSize + number(body)
		fields, body = append(fields, string(body[numberSize:end])), body[end:]
	}
	return fields, nil
}

const numberSize = 4

func appendNumber(b []byte, n int) []byte {
	return append(b, byte(n>>24), byte(n>>16), byte(n>>8), byte(n))
}

func number(b []byte) int { return int(b[0])<<24 | int(b[1])<<16 | int(b[2])<<8 | int(b[3]) }
