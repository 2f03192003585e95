package change

import (
	"bufio"
	"bytes"
	"hash/maphash"
	"io"
	"slices"
	"unicode/utf8"

	"example.com/git-escrow/internal/facts"
	"example.com/git-escrow/internal/text"
)

const (
	// A line longer than a piece is looked at in pieces, which overlap.
	piece, pieceOverlap = 64 << 10, 1 << 10
	// maxOldLines bounds the earlier lines that are remembered. Past it, an old
	// line counts as added.
	maxOldLines = 1 << 18
)

// hidden returns the first added line of each kind of hidden text.
func (r *reader) hidden(before []byte, b blob, earlier []string) ([]facts.Hidden, error) {
	if _, _, edited := text.Edited(before, b.content); b.content != nil && !isUTF16(b.content) && !mayHide(edited) {
		return nil, nil
	}
	seed, old := maphash.MakeSeed(), map[uint64]bool{}
	firsts := func() (found []facts.Hidden, err error) {
		err = r.hidingLines(b, func(kind string, number int, line []byte) {
			listed := slices.ContainsFunc(found, func(h facts.Hidden) bool { return h.Kind == kind })
			if !listed && !old[maphash.Bytes(seed, line)] {
				found = append(found, facts.Hidden{Kind: kind, Line: number})
			}
		})
		return found, err
	}
	if found, err := firsts(); err != nil || len(found) == 0 || len(earlier) == 0 {
		return found, err
	}
	for _, id := range earlier {
		before, err := r.blob(id)
		if err == nil && before.size <= int64(r.Limits.ScanSize) {
			err = r.hidingLines(before, func(_ string, _ int, line []byte) {
				if len(old) < maxOldLines {
					old[maphash.Bytes(seed, line)] = true
				}
			})
		}
		if err != nil {
			return nil, err
		}
	}
	return firsts()
}

// hidingLines calls visit for each kind of hidden text on each line of a blob.
// It trims the line, so that other indentation or line ends make no new one.
func (r *reader) hidingLines(b blob, visit func(kind string, number int, line []byte)) error {
	wide := false
	err := r.open(b, func(content io.Reader) error {
		buffered := bufio.NewReaderSize(content, sniffed)
		head, err := buffered.Peek(int(min(b.size, sniffed)))
		if err != nil {
			return err
		}
		binary := text.IsBinary(head)
		wide = isUTF16(head) && !binary
		return findHidden(buffered, wide || binary, visit)
	})
	if err != nil || !wide {
		return err
	}
	return r.open(b, func(content io.Reader) error { return findHidden(text.Decode(content), false, visit) })
}

// isUTF16 reports whether content has that mark. A tool that ignores the mark reads other
// text, so such a file is searched both ways.
func isUTF16(head []byte) bool {
	return bytes.HasPrefix(head, []byte{0xff, 0xfe}) || bytes.HasPrefix(head, []byte{0xfe, 0xff})
}

// findHidden takes a binary file's lines for text only if they are valid UTF-8,
// so that one NUL in a source file hides nothing and an image reports nothing.
func findHidden(content io.Reader, binary bool, visit func(kind string, number int, line []byte)) error {
	number, next := 1, 1
	lines := bufio.NewScanner(content)
	lines.Buffer(nil, 2*piece)
	lines.Split(func(data []byte, atEOF bool) (int, []byte, error) {
		number = next
		if i := bytes.IndexByte(data[:min(len(data), piece)], '\n'); i >= 0 {
			next++
			return i + 1, data[:i], nil
		} else if len(data) >= piece {
			return piece - pieceOverlap, data[:piece], nil
		} else if atEOF && len(data) > 0 {
			return len(data), data, nil
		}
		return 0, nil, nil
	})
	for lines.Scan() {
		line := lines.Bytes()
		if !mayHide(line) || binary && (len(line) < 16 || !utf8.Valid(line)) {
			continue
		}
		for _, kind := range hiddenKinds(line) {
			if !binary || kind == kindBidi || kind == kindTag {
				visit(kind, number, bytes.TrimSpace(bytes.TrimPrefix(line, byteOrderMark)))
			}
		}
	}
	return lines.Err()
}
