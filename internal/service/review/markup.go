package review

import (
	"fmt"
	"html/template"
	"strings"
	"unicode"
	"unicode/utf8"

	"example.com/git-escrow/internal/text"
)

// This file alone turns outside text into HTML by itself.

// visible returns s as HTML, with a label in place of each character that would not show.
func visible(s string) template.HTML {
	var out strings.Builder
	writeVisible(&out, s)
	return template.HTML(out.String())
}

func writeVisible(out *strings.Builder, s string) {
	plain := 0
	for at := 0; at < len(s); {
		r, size := utf8.DecodeRuneInString(s[at:])
		label := ""
		switch {
		case r == utf8.RuneError && size == 1:
			label = fmt.Sprintf(`\x%02x`, s[at])
		case r != '\t' && r != ' ' && (text.Hidden(r) || unicode.IsSpace(r) || r == '\u2800'): // the last is a blank Braille cell
			label = fmt.Sprintf("U+%04X", r)
		}
		if at += size; label != "" {
			out.WriteString(template.HTMLEscapeString(s[plain : at-size]))
			out.WriteString(`<mark class="unseen" title="A character that would not show">` + label + `</mark>`)
			plain = at
		}
	}
	out.WriteString(template.HTMLEscapeString(s[plain:]))
}

// A byteRange is the bytes of a line from one offset up to another.
type byteRange struct{ from, to int }

// code returns a line as HTML, with its tokens in colour and the edited stretch stressed.
func code(line string, lang *language, edited byteRange) template.HTML {
	line, returns := strings.CutSuffix(line, "\r")
	kinds := lang.kinds(line)
	for i := edited.from; i < min(edited.to, len(kinds)); i++ {
		kinds[i] |= stressed
	}
	var out strings.Builder
	for from := 0; from < len(line); {
		to := from
		for to < len(line) && kinds[to] == kinds[from] {
			_, size := utf8.DecodeRuneInString(line[to:])
			to += size
		}
		if class := kinds[from].class(); class == "" {
			writeVisible(&out, line[from:to])
		} else {
			out.WriteString(`<span class="` + class + `">`)
			writeVisible(&out, line[from:to])
			out.WriteString(`</span>`)
		}
		from = to
	}
	if returns {
		out.WriteString(`<span class="return" title="A carriage return">CR</span>`)
	}
	return template.HTML(out.String())
}
