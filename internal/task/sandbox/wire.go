package sandbox

import (
	"bytes"
	"encoding/binary"
	"encoding/gob"
	"errors"
	"io"
	"net"
	"net/netip"
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

// An operation is something that the supervisor asks of the sandbox's first process.
type operation int

const (
	opBuild      operation = iota // confine commands to Spec, or without mounts to Access, and try Probe
	opSocket                      // answer with a TCP socket of Family
	opTap                         // answer with a raw TCP socket of Family, which takes a capability
	opOpen                        // answer with an O_PATH descriptor of Path
	opStart                       // start Args on three descriptors; a fourth gets its reports, and a fifth may be its terminal
	opSignal                      // send Signal to the running command
	opTerminal                    // answer with the outer end of a new terminal
	opForeground                  // let the running command read its terminal
	opRoute                       // send the task's connections to Address on to To
	opVouch                       // fail unless the connection from Address to To is the task's
)

type request struct {
	Op          operation
	Spec        Spec
	Access      access
	ABI         int
	Probe       probe
	Address, To netip.AddrPort
	Family      int
	Path        string
	Args, Env   []string
	Signal      int
	Background  bool
}

// A report on a command is two bytes: one of these, and a status or a signal.
const (
	reportEnded = iota
	reportStopped
)

type answer struct {
	Error string
	Errno syscall.Errno
	Leaks bool
}

func answerFor(err error) answer {
	if err == nil {
		return answer{}
	}
	a := answer{Error: err.Error(), Leaks: errors.Is(err, ErrLeaks)}
	errors.As(err, &a.Errno)
	return a
}

// An innerError is an error from inside that keeps its error number.
type innerError struct{ answer answer }

func (e innerError) Error() string { return e.answer.Error }
func (e innerError) Unwrap() error { return e.answer.Errno }

func (e innerError) Is(target error) bool { return e.answer.Leaks && target == ErrLeaks }

// A wire carries messages and descriptors between the two processes. Messages
// are gob, since JSON would alter a path or an argument that is not UTF-8.
type wire struct{ conn *net.UnixConn }

const mostFiles = 5

func newWire(socket *os.File) (wire, error) {
	defer socket.Close()
	conn, err := net.FileConn(socket)
	if err != nil {
		return wire{}, err
	}
	return wire{conn.(*net.UnixConn)}, nil
}

// newWirePair returns a wire, and its other end for a new process.
func newWirePair() (w wire, theirs *os.File, _ error) {
	syscall.ForkLock.RLock()
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM, 0)
	if err == nil {
		unix.CloseOnExec(pair[0])
		unix.CloseOnExec(pair[1])
	}
	if syscall.ForkLock.RUnlock(); err != nil {
		return w, nil, err
	}
	theirs = os.NewFile(uintptr(pair[1]), "supervisor")
	if w, err = newWire(os.NewFile(uintptr(pair[0]), "sandbox")); err != nil {
		return w, nil, errors.Join(err, theirs.Close())
	}
	return w, theirs, nil
}

// hear receives an answer. Its error is an innerError.
func (w wire) hear() ([]*os.File, error) {
	var a answer
	files, err := w.receive(&a)
	if err == nil && a.Error != "" {
		return nil, innerError{a}
	}
	return files, err
}

func (w wire) send(message any, files ...*os.File) error {
	var body bytes.Buffer
	if err := gob.NewEncoder(&body).Encode(message); err != nil {
		return err
	}
	var rights []byte
	if len(files) > 0 {
		fds := make([]int, len(files))
		for i, file := range files {
			fds[i] = int(file.Fd())
		}
		rights = unix.UnixRights(fds...)
	}
	if _, _, err := w.conn.WriteMsgUnix(binary.BigEndian.AppendUint32(nil, uint32(body.Len())), rights, nil); err != nil {
		return err
	}
	_, err := w.conn.Write(body.Bytes())
	return err
}

func (w wire) receive(message any) ([]*os.File, error) {
	length, rights := make([]byte, 4), make([]byte, unix.CmsgSpace(4*mostFiles))
	n, rightsLen, _, _, err := w.conn.ReadMsgUnix(length, rights)
	if err != nil {
		return nil, err
	} else if n < len(length) {
		return nil, io.ErrUnexpectedEOF
	}
	var files []*os.File
	controls, _ := unix.ParseSocketControlMessage(rights[:rightsLen])
	for _, control := range controls {
		fds, _ := unix.ParseUnixRights(&control)
		for _, fd := range fds {
			files = append(files, os.NewFile(uintptr(fd), "sandbox"))
		}
	}
	body := make([]byte, binary.BigEndian.Uint32(length))
	if _, err = io.ReadFull(w.conn, body); err == nil {
		err = gob.NewDecoder(bytes.NewReader(body)).Decode(message)
	}
	if err != nil {
		closeAll(files)
		return nil, err
	}
	return files, nil
}

func closeAll(files []*os.File) {
	for _, file := range files {
		_ = file.Close()
	}
}
