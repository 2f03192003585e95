package nofollow

import (
	"bytes"
	"io"
	"os"
)

// holeSize is the shortest run of zeros that becomes a hole.
const holeSize = 4096

var zeros [holeSize]byte

// IsZero reports whether a piece of a file is all zeros.
func IsZero(piece []byte) bool {
	for ; len(piece) > holeSize; piece = piece[holeSize:] {
		if !bytes.Equal(piece[:holeSize], zeros[:]) {
			return false
		}
	}
	return bytes.Equal(piece, zeros[:len(piece)])
}

// A Writer appends to a file. Flush must follow the last write.
type Writer struct {
	// Holes has it skip the runs of zeros.
	Holes bool

	file    *os.File
	skipped int64
}

// NewWriter returns a Writer that goes on where the file's offset is.
func NewWriter(file *os.File) *Writer { return &Writer{file: file} }

func (w *Writer) Write(p []byte) (n int, err error) {
	for n < len(p) && err == nil {
		piece := p[n:]
		if w.Holes {
			piece = piece[:min(len(piece), holeSize)]
		}
		if n += len(piece); w.Holes && IsZero(piece) {
			w.skipped += int64(len(piece))
		} else if err = w.Flush(); err == nil {
			_, err = w.file.Write(piece)
		}
	}
	return n, err
}

// Flush makes the file as long as what was written.
func (w *Writer) Flush() error {
	if w.skipped == 0 {
		return nil
	}
	end, err := w.file.Seek(w.skipped, io.SeekCurrent)
	if w.skipped = 0; err != nil {
		return err
	}
	return w.file.Truncate(end)
}
