package secrets

import (
	"bytes"
	"hash/maphash"
	"strings"

	"example.com/git-escrow/internal/text"
)

// Added calls found for each match that touches a line which after has and
// before lacks, and perhaps for some near such a line. Its cost follows the
// size of the edit more than that of the file.
func (s Scanner) Added(before, after []byte, found func(Match)) {
	margin := s.margin(after)
	line, counted := 1, 0 // the line of after[counted]
	from, to := 0, 0      // the stretch that waits to be scanned
	flush := func() {
		if from < to {
			line = s.scanPart(after[from:to], from, line+bytes.Count(after[counted:from], newline), found)
			counted = to
		}
	}
	addedLines(before, after, func(start, end int) {
		if end+margin <= to {
			return
		}
		if start-margin > to {
			flush()
			from = max(to, lineStart(after, start-margin))
		}
		to = lineEnd(after, min(len(after), end+margin)-1)
	})
	flush()
}

// margin is how far beyond a line a secret in content can reach.
func (s Scanner) margin(content []byte) int {
	has := func(part string) bool { return bytes.Contains(content, []byte(part)) }
	switch path := strings.ToLower(s.Path); {
	case has("\x00") || has("-----B") || has("-----b"):
		return overlap
	case has("curl") || strings.HasSuffix(path, ".yml") || strings.HasSuffix(path, ".yaml"):
		return max(2*usualReach, s.Known.reach())
	}
	return s.Known.reach()
}

// addedLines calls visit with the bounds of each line that only after has.
func addedLines(before, after []byte, visit func(start, end int)) {
	if len(before) == 0 {
		visit(0, len(after))
		return
	}
	head, was, is := text.Edited(before, after)
	seed, old := maphash.MakeSeed(), make(map[uint64]struct{}, min(bytes.Count(was, newline), 1<<12))
	for line := range bytes.Lines(was) {
		old[maphash.Bytes(seed, line)] = struct{}{}
	}
	for line := range bytes.Lines(is) {
		if _, ok := old[maphash.Bytes(seed, line)]; !ok {
			visit(head, head+len(line))
		}
		head += len(line)
	}
}

func lineStart(content []byte, at int) int { return bytes.LastIndexByte(content[:at], '\n') + 1 }

// lineEnd returns the offset after the line that holds content[at].
func lineEnd(content []byte, at int) int {
	if i := bytes.IndexByte(content[max(0, at):], '\n'); i >= 0 {
		return max(0, at) + i + 1
	}
	return len(content)
}
