package sandbox

import (
	"encoding/binary"
	"os"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"
)

// Refusals follows the connections that find nothing at a port inside. It sees
// the kernel's answers go by, and so changes nothing for the programs there.
type Refusals struct {
	refused func(port int)
	reading sync.Mutex
	taps    []tap
}

// A tap is a raw socket. Its packets have the TCP header at an offset.
type tap struct {
	file   *os.File
	conn   syscall.RawConn
	header uint32
}

// WatchRefusals has a function called for each refused connection, one at a time.
// It must come before Build. Where the kernel has no raw sockets, it sees none.
func (b *Box) WatchRefusals(refused func(port int)) *Refusals {
	r := &Refusals{refused: func(port int) {
		if int64(port) != b.probed.Load() {
			refused(port)
		}
	}}
	headers := map[int]uint32{unix.AF_INET: 20, unix.AF_INET6: 0}
	if !b.Mounts() {
		headers = map[int]uint32{unix.AF_UNIX: 0} // the first process sends the bare port
	}
	for family, header := range headers {
		file, err := b.ask(request{Op: opTap, Family: family})
		if err != nil {
			continue
		}
		t := tap{file: file, header: header}
		if t.conn, err = file.SyscallConn(); err == nil && b.Mounts() {
			_ = t.conn.Control(func(fd uintptr) { err = passOnlyRefusals(int(fd), header) })
		}
		if err != nil {
			_ = file.Close()
			continue
		}
		r.taps = append(r.taps, t)
		go func() { _ = t.conn.Read(func(fd uintptr) bool { r.drain(fd, header); return false }) }()
	}
	return r
}

// passOnlyRefusals filters for a reset that answers a SYN, which alone has no sequence number.
func passOnlyRefusals(fd int, header uint32) error {
	const atSequence, atFlags, resetAndAck = 4, 13, 0x14
	code := append(instructions{{Code: unix.BPF_LD | unix.BPF_B | unix.BPF_ABS, K: header + atFlags}},
		when(resetAndAck, append(instructions{load(header + atSequence)}, when(0, verdict(header+2))...)...)...)
	code = append(code, verdict(0))
	return unix.SetsockoptSockFprog(fd, unix.SOL_SOCKET, unix.SO_ATTACH_FILTER, &unix.SockFprog{Len: uint16(len(code)), Filter: &code[0]})
}

// mostQueued is more than a socket holds. A task cannot keep a reader busy past it.
const mostQueued = 4096

func (r *Refusals) drain(fd uintptr, header uint32) {
	r.reading.Lock()
	defer r.reading.Unlock()
	packet := make([]byte, header+2)
	for range mostQueued {
		if n, err := unix.Read(int(fd), packet); err != nil || n < len(packet) {
			return
		}
		r.refused(int(binary.BigEndian.Uint16(packet[header:])))
	}
}

// CatchUp returns once every refusal so far has been reported.
func (r *Refusals) CatchUp() {
	for _, t := range r.taps {
		_ = t.conn.Control(func(fd uintptr) { r.drain(fd, t.header) })
	}
}

// Close ends the watch.
func (r *Refusals) Close() {
	for _, t := range r.taps {
		_ = t.file.Close()
	}
}
