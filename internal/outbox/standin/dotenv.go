package standin

import (
	"fmt"
	"strings"

	"golang.org/x/text/encoding/unicode"

	"example.com/git-escrow/internal/facts/match"
)

// inUTF8 returns a file's text, and what turns text into the file's encoding.
// UTF-16 that could not be written back byte for byte stays as it is.
func inUTF8(file string) (decoded string, encode func(string) string) {
	for mark, order := range map[string]unicode.Endianness{"\xff\xfe": unicode.LittleEndian, "\xfe\xff": unicode.BigEndian} {
		if !strings.HasPrefix(file, mark) {
			continue
		}
		// Both ways replace what they cannot read, and never fail.
		utf16 := unicode.UTF16(order, unicode.IgnoreBOM)
		encode = func(text string) string { encoded, _ := utf16.NewEncoder().String(text); return encoded }
		if decoded, _ = utf16.NewDecoder().String(file); encode(decoded) == file {
			return decoded, encode
		}
	}
	return file, func(text string) string { return text }
}

// A variable is one assignment of a .env file, also if it is commented out. Text
// that is no assignment is a variable with no name.
type variable struct {
	name       string
	entry      string // its name, numbered from the second of that name
	start, end int    // of its value in the file, with the quotes
	quote      string
	value      string // as it is written between the quotes
}

var assignment = match.Regexp(`^(\x{feff})?[ \t]*(?:(#+)[ \t]*)?(?:export[ \t]+)?([A-Za-z_][\w.-]*)(?:[ \t]*=|(:)[ \t])[ \t]*`)

// variablesIn reads a .env file as its common readers do.
func variablesIn(file string) (all []variable) {
	seen := map[string]int{}
	add := func(v variable) {
		if v.entry = v.name; v.name == "" {
			v.entry = "a comment"
		}
		if v.start == v.end {
			return
		} else if seen[v.name]++; seen[v.name] > 1 {
			v.entry += fmt.Sprintf(" (%d)", seen[v.name])
		}
		all = append(all, v)
	}
	lineEnd := func(at int) int {
		if end := strings.IndexByte(file[at:], '\n'); end >= 0 {
			return at + end
		}
		return len(file)
	}
	for at := 0; at < len(file); at = lineEnd(at) + 1 {
		end := lineEnd(at)
		if found := assignment().FindStringSubmatch(file[at:end]); found != nil && (found[2] == "" || found[4] == "") {
			if found[2] == "" {
				end = len(file) // its quotes may hold several lines
			}
			v := valueAt(file[:end], at+len(found[0]))
			v.name, at = found[3], v.end
			add(v)
		}
		rest := strings.TrimRight(file[at:lineEnd(at)], " \t\r")
		add(variable{start: at, end: at + len(rest), value: rest})
	}
	return all
}

var unquoted = match.Regexp(`^(?:#[^\n]*|([^\n]*?)[ \t\r]*(?:[ \t]#[^\n]*)?)(?:\n|$)`)

func valueAt(file string, start int) variable {
	rest := file[start:]
	for i := 1; i < len(rest) && strings.Contains("\"'`", rest[:1]); i++ {
		if rest[i] == rest[0] {
			return variable{start: start, end: start + i + 1, quote: rest[:1], value: rest[1:i]}
		} else if rest[i] == '\\' && rest[0] == '"' {
			i++
		}
	}
	value := unquoted().FindStringSubmatch(rest)[1]
	return variable{start: start, end: start + len(value), value: value}
}

// with returns what stands in the file for another value.
func (v variable) with(value string) string { return v.quote + value + v.quote }

// rewritten returns the file with the text at each variable, quotes included, that change gives.
func rewritten(file string, all []variable, change func(i int) string) string {
	var out strings.Builder
	done := 0
	for i, v := range all {
		out.WriteString(file[done:v.start] + change(i))
		done = v.end
	}
	return out.String() + file[done:]
}
