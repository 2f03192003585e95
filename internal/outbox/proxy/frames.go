package proxy

import (
	"bytes"
	"context"
	"encoding/binary"
	"io"
	"time"
)

// Frames reads a stream of messages as it is, and knows where each ends.
type Frames struct {
	source io.Reader
	size   func(head []byte) (rest uint64, whole bool)
	head   []byte
	left   uint64
}

// GRPCFrames follows messages of gRPC.
func GRPCFrames(source io.Reader) *Frames {
	return &Frames{source: source, size: func(head []byte) (uint64, bool) {
		if len(head) < 5 {
			return 0, false
		}
		return uint64(binary.BigEndian.Uint32(head[1:])), true
	}}
}

// WebSocketFrames follows what the server of a WebSocket sends, which is not masked.
func WebSocketFrames(source io.Reader) *Frames {
	return &Frames{source: source, size: func(head []byte) (uint64, bool) {
		switch {
		case len(head) == 2 && head[1] < 126:
			return uint64(head[1]), true
		case len(head) == 4 && head[1] == 126:
			return uint64(binary.BigEndian.Uint16(head[2:])), true
		case len(head) == 10:
			return binary.BigEndian.Uint64(head[2:]), true
		}
		return 0, false
	}}
}

func (f *Frames) Read(p []byte) (int, error) {
	n, err := f.source.Read(p)
	for rest := p[:n]; len(rest) > 0; {
		if f.left > 0 {
			taken := min(f.left, uint64(len(rest)))
			f.left, rest = f.left-taken, rest[taken:]
			continue
		}
		f.head, rest = append(f.head, rest[0]), rest[1:]
		if size, whole := f.size(f.head); whole {
			f.head, f.left = f.head[:0], size
		}
	}
	return n, err
}

// Between reports whether the last read ended with a message.
func (f *Frames) Between() bool { return f.left == 0 && len(f.head) == 0 }

// Await reads ahead in a body until it ends or has given most bytes. Open means that
// it did neither in time. The reader gives all of the body, until ctx ends.
func Await(ctx context.Context, body io.Reader, most int64, wait time.Duration) (all io.Reader, open bool) {
	a := &ahead{pieces: make(chan []byte)}
	go func() {
		defer close(a.pieces)
		for buffer := make([]byte, 32<<10); a.err == nil; {
			var n int
			n, a.err = body.Read(buffer)
			select {
			case a.pieces <- bytes.Clone(buffer[:n]):
			case <-ctx.Done():
				a.err = ctx.Err()
			}
		}
	}()
	late := time.After(wait)
	for int64(a.read.Len()) < most {
		select {
		case piece, more := <-a.pieces:
			if a.read.Write(piece); !more {
				return a, false
			}
		case <-late:
			return a, true
		}
	}
	return a, false
}

type ahead struct {
	read   bytes.Buffer
	pieces chan []byte
	err    error // set before pieces is closed
}

func (a *ahead) Read(p []byte) (int, error) {
	for a.read.Len() == 0 {
		piece, more := <-a.pieces
		if !more {
			return 0, a.err
		}
		a.read.Write(piece)
	}
	return a.read.Read(p)
}
