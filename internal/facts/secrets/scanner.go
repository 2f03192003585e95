package secrets

import (
	"bytes"
	"errors"
	"io"
	"slices"
)

const (
	// chunk is how much of a stream is scanned at a time.
	chunk = 1 << 20
	// overlap is how much is kept on each side of a chunk. No match is longer.
	overlap = 32 << 10
)

// A Scanner finds secrets. The zero Scanner finds the formats that any file can
// hold. It is safe for concurrent use.
type Scanner struct {
	Known *Known // values to find as well
	Path  string // adds the formats of that type of file
	// Only limits the search to these rules, unless it is nil.
	Only map[string]bool
}

// Find returns every match in content, in order.
func (s Scanner) Find(content []byte) []Match {
	var matches []Match
	s.Each(content, func(m Match) { matches = append(matches, m) })
	return matches
}

// Each calls found for every match in content, in order.
func (s Scanner) Each(content []byte, found func(Match)) { s.scanPart(content, 0, 1, found) }

// scanPart scans whole lines, which lie at offset in the content and start on
// the given line. It returns the line that they end on.
func (s Scanner) scanPart(part []byte, offset, line int, found func(Match)) int {
	for from := 0; from < len(part); from += chunk {
		left, to := max(0, from-overlap), min(len(part), from+chunk)
		line = s.window(part[left:min(len(part), to+overlap)], from-left, to-left, offset+left, line, found)
	}
	return line
}

// Stream calls found for each match in r. It needs the same small amount of
// memory whatever the length of r or of its lines.
func (s Scanner) Stream(r io.Reader, found func(Match)) error {
	buffer := make([]byte, chunk+2*overlap)
	offset, line, from, kept := 0, 1, 0, 0
	for {
		n, err := fill(r, buffer[kept:])
		if errors.Is(err, io.EOF) {
			s.window(buffer[:kept+n], from, kept+n, offset, line, found)
			return nil
		} else if err != nil {
			return err
		}
		line = s.window(buffer, from, len(buffer)-overlap, offset, line, found)
		from, kept = overlap, copy(buffer, buffer[chunk:])
		offset += chunk
	}
}

// fill is io.ReadFull, except that it does not make a reader's own
// io.ErrUnexpectedEOF look like the end.
func fill(r io.Reader, buffer []byte) (n int, err error) {
	for n < len(buffer) && err == nil {
		var more int
		more, err = r.Read(buffer[n:])
		n += more
	}
	return n, err
}

// window reports the matches that start in data[from:to]. The data lies at
// offset in the content, and from is on the given line. It returns the line of to.
func (s Scanner) window(data []byte, from, to, offset, line int, found func(Match)) int {
	matches := s.search(data)
	if bytes.IndexByte(data, 0) >= 0 {
		// Without their NULs, UTF-16 and UTF-32 read as plain text.
		narrow := withoutNULs(data)
		matches = append(matches, narrow.locate(s.search(narrow.text))...)
	}
	if decoded := decodedText(data); len(decoded.text) > 0 {
		sure := slices.DeleteFunc(s.search(decoded.text), func(m Match) bool { return m.Weak })
		matches = append(matches, decoded.locate(sure)...)
	}
	for _, m := range withoutRepeats(matches) {
		if from <= m.Start && m.Start < to {
			line += bytes.Count(data[from:m.Start], newline)
			from = m.Start
			m.Line, m.Start, m.End = line, m.Start+offset, m.End+offset
			found(m)
		}
	}
	return line + bytes.Count(data[from:to], newline)
}

func (s Scanner) search(data []byte) (matches []Match) {
	if s.Only == nil || s.Only[KnownRule] {
		matches = s.Known.search(data)
	}
	set := rules()
	var tried []int // by rule: keywords before this offset need no other try
	set.keywords.each(data, func(at int, r *rule) {
		if tried == nil {
			tried = make([]int, len(set.Rules))
		}
		if at < tried[r.index] || s.Only != nil && !s.Only[r.ID] {
			return
		}
		if r.Path != "" && (s.Path == "" || !r.path().MatchString(s.Path)) {
			tried[r.index] = len(data)
		} else {
			matches, tried[r.index] = r.find(matches, data, at)
		}
	})
	return matches
}

// try is find for a rule that has a pattern.
func (r *rule) try(matches []Match, data []byte, at int) (_ []Match, tried int) {
	start, end := max(0, at-r.reach), min(len(data), at+2*r.reach)
	cutStart, cutEnd := start > 0, end < len(data)
	if !r.multiline {
		if i := bytes.LastIndexByte(data[start:at], '\n'); i >= 0 {
			start, cutStart = start+i+1, false
		}
		if i := bytes.IndexByte(data[at:end], '\n'); i >= 0 {
			end, cutEnd = at+i, false
		}
	}
	if tried = end; cutEnd {
		tried -= r.reach
	}
	text := data[start:end]
	if !r.multiline && r.Path == "" && !mayHoldToken(text) {
		return matches, tried
	}
	for _, groups := range r.pattern().findAll(text, tried-start) {
		if cutStart && groups[0] == 0 || start+groups[0] > tried {
			continue // the cut may have made it; if not, another try has it whole
		}
		first, last := r.secretIn(groups)
		value := string(text[first:last])
		if !r.isExample(value, string(text[nameStart(text, groups[0]):groups[1]])) {
			matches = append(matches, Match{Rule: r.ID, Weak: r.isGuess(value), Start: start + first, End: start + last, Value: value})
		}
	}
	return matches, tried
}

// secretIn picks the secret among the groups of a match.
func (r *rule) secretIn(groups []int) (start, end int) {
	if r.ID == "jwt-base64" || r.ID == "microsoft-teams-webhook" {
		return groups[0], groups[1] // their groups are mere parts
	}
	for i := 2 * max(1, r.SecretGroup); i < len(groups); i += 2 {
		if groups[i] < groups[i+1] {
			return groups[i], groups[i+1]
		}
	}
	return groups[0], groups[1]
}

// nameStart goes back to the start of the name that text[at] is part of.
func nameStart(text []byte, at int) int {
	for limit := max(0, at-50); at > limit; at-- {
		if c := text[at-1]; !isAlnum(c) && c != '_' && c != '.' && c != '-' {
			break
		}
	}
	return at
}

// withoutRepeats sorts matches, and drops repeats and each guess at a secret
// that a surer format has named.
func withoutRepeats(matches []Match) []Match {
	slices.SortStableFunc(matches, func(a, b Match) int {
		if a.Start != b.Start || a.Weak == b.Weak {
			return a.Start - b.Start
		} else if a.Weak {
			return 1
		}
		return -1
	})
	var kept []Match
	sureUntil, here := 0, 0 // kept[here:] start where m does
	for _, m := range matches {
		for here < len(kept) && kept[here].Start < m.Start {
			here++
		}
		repeat := slices.ContainsFunc(kept[here:], func(k Match) bool {
			return k.End >= m.End && (k.Rule == m.Rule && k.Value == m.Value || m.Weak)
		})
		if repeat || m.Weak && m.End <= sureUntil {
			continue
		}
		if kept = append(kept, m); !m.Weak {
			sureUntil = max(sureUntil, m.End)
		}
	}
	return kept
}
