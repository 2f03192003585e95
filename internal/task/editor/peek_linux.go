package editor

import (
	"errors"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// peek returns the start of what comes on a pipe or a socket within a time, and leaves it there.
func peek(f *os.File, patience time.Duration) []byte {
	fd, start := int(f.Fd()), make([]byte, 16<<10)
	for end := time.Now().Add(patience); time.Now().Before(end); {
		if _, err := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, int(time.Until(end).Milliseconds())); !errors.Is(err, unix.EINTR) {
			break
		}
	}
	if n, _, err := unix.Recvfrom(fd, start, unix.MSG_PEEK|unix.MSG_DONTWAIT); err == nil {
		return start[:n]
	}
	out, in, err := os.Pipe()
	if err != nil {
		return nil
	}
	defer out.Close()
	_, _ = unix.Tee(fd, int(in.Fd()), len(start), unix.SPLICE_F_NONBLOCK)
	_ = in.Close()
	n, _ := out.Read(start)
	return start[:n]
}
