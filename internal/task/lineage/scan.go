package lineage

import (
	"bytes"
	"io"
	"os"
	"time"

	"example.com/git-escrow/internal/facts/secrets"
	"example.com/git-escrow/internal/text"
)

const (
	scanWindow  = 1 << 20
	scanOverlap = 16 << 10  // holds a whole private key
	scanMost    = 256 << 20 // a file with more that is new counts as secret unread
	leastBare   = 16        // the length from which a bare line of a key file is a value
)

// A scan is what has been found in one file so far.
type scan struct {
	secret   bool
	values   []string // those that the tracker has not taken yet
	size     int64
	modified time.Time
}

// update reads what has changed. A file that cannot be read counts as secret.
func (s *scan) update(file *os.File, certain bool) {
	info, err := file.Stat()
	if err != nil || !info.Mode().IsRegular() {
		s.secret = true
		return
	}
	if info.Size() == s.size && info.ModTime().Equal(s.modified) {
		return
	}
	var from int64
	if s.size > scanWindow && info.Size() > s.size {
		from = s.size - scanOverlap // a log that has grown
	}
	s.size, s.modified = info.Size(), info.ModTime()
	if s.size-from > scanMost {
		s.secret, from = true, s.size-scanWindow
	}
	s.secret = s.secret || certain && s.size > 0
	window := make([]byte, min(s.size-from, scanWindow+scanOverlap))
	for ; from < s.size; from += scanWindow {
		n, err := file.ReadAt(window, from)
		s.secret = s.secret || err != nil && err != io.EOF
		for _, reading := range readings(text.Normalize(window[:n])) {
			s.take(reading, certain && s.size <= scanOverlap)
		}
	}
}

// readings returns a piece of text, and if it has NULs, also what it says without
// them. Only the start of UTF-16 can have a mark, and some has none.
func readings(piece []byte) [][]byte {
	if bytes.IndexByte(piece, 0) < 0 {
		return [][]byte{piece}
	}
	return [][]byte{piece, bytes.ReplaceAll(piece, []byte{0}, nil)}
}

func (s *scan) take(content []byte, bareLines bool) {
	values := secrets.Values(content)
	if bareLines {
		for line := range bytes.Lines(content) {
			if line = bytes.TrimSpace(line); len(line) >= leastBare && !bytes.ContainsAny(line, " \t") {
				values = append(values, string(line))
			}
		}
	}
	s.secret = s.secret || len(values) > 0 || bytes.Contains(content, []byte("PRIVATE KEY-----"))
	s.values = append(s.values, values...)
}
