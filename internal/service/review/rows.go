package review

import (
	"html/template"
	"strings"
	"unicode/utf8"

	"example.com/git-escrow/internal/facts/change"
)

// bytesPerRow is where a long line goes on in another row, so that pages can
// hold all of it and none of it is cut off.
const bytesPerRow = 2000

// A row is one line of a diff's table.
type row struct {
	Class    string // add, del, hunk, or empty
	Old, New int
	Code     template.HTML // set once the row is on a page
	Notes    []note

	text   string
	edited byteRange
}

func textRows(text string) (rows []row) {
	number := 0
	for line := range strings.Lines(text) {
		number++
		rows = appendLine(rows, row{New: number, text: strings.TrimSuffix(line, "\n")})
	}
	return rows
}

func diffRows(hunks []change.Hunk) (rows []row) {
	for _, hunk := range hunks {
		rows = append(rows, row{Class: "hunk", text: hunk.Header()})
		edits := editsOf(hunk.Lines)
		for i, line := range hunk.Lines {
			next := row{Old: line.Old, New: line.New, text: line.Text, edited: edits[i]}
			switch line.Kind {
			case '+':
				next.Class = "add"
			case '-':
				next.Class = "del"
			}
			if rows = appendLine(rows, next); line.Unended {
				rows = append(rows, row{Class: "hunk", text: "No line feed at the end of the file"})
			}
		}
	}
	return rows
}

func appendLine(rows []row, line row) []row {
	for len(line.text) > bytesPerRow {
		cut := bytesPerRow
		for cut > bytesPerRow-utf8.UTFMax && !utf8.RuneStart(line.text[cut]) {
			cut--
		}
		start := line
		start.text = line.text[:cut]
		rows = append(rows, start)
		line = row{Class: line.Class, text: line.text[cut:], edited: byteRange{max(0, line.edited.from-cut), line.edited.to - cut}}
	}
	return append(rows, line)
}

// editsOf returns the stretch of each line that differs from the line that it
// replaces, where as many lines come as go.
func editsOf(lines []change.Line) []byteRange {
	edits := make([]byteRange, len(lines))
	run := func(at int, kind byte) (n int) {
		for at+n < len(lines) && lines[at+n].Kind == kind {
			n++
		}
		return n
	}
	for at := 0; at < len(lines); {
		gone := run(at, '-')
		come := run(at+gone, '+')
		for i := at; gone == come && i < at+gone; i++ {
			edits[i], edits[i+gone] = differing(lines[i].Text, lines[i+gone].Text)
		}
		at += max(1, gone+come)
	}
	return edits
}

// differing returns what lies between the whole words that two lines share at
// each end, or nothing if they share little.
func differing(was, is string) (byteRange, byteRange) {
	start, end, most := 0, 0, min(len(was), len(is))
	for start < most && was[start] == is[start] {
		start++
	}
	for end < most-start && was[len(was)-1-end] == is[len(is)-1-end] {
		end++
	}
	for start > 0 && isWordByte(was[start-1]) {
		start--
	}
	for end > 0 && isWordByte(was[len(was)-end]) {
		end--
	}
	if len(strings.TrimSpace(was[:start]))+end < 3 {
		return byteRange{}, byteRange{}
	}
	return byteRange{start, len(was) - end}, byteRange{start, len(is) - end}
}
