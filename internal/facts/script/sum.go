package script

import (
	"crypto/sha256"
	"encoding/binary"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

func parseShell(code string) *syntax.File {
	if len(code) > MaxParsed || nesting(code) > maxBrackets {
		return nil
	}
	file, err := syntax.NewParser().Parse(strings.NewReader(code), "")
	if err != nil {
		return nil
	}
	return file
}

// nesting returns how deep brackets go, with no regard to quotes.
func nesting(code string) (deepest int) {
	depth := 0
	for i := range len(code) {
		switch code[i] {
		case '(', '{':
			depth++
			deepest = max(deepest, depth)
		case ')', '}':
			depth = max(0, depth-1)
		}
	}
	return deepest
}

// Sum is a digest of shell code without its comments and layout.
func Sum(code string) string {
	var printed strings.Builder
	file := parseShell(code)
	if file == nil || !commentsAreUnambiguous(code, file) || syntax.NewPrinter(syntax.Minify(true)).Print(&printed, file) != nil {
		return Digest("text", strings.TrimSpace(code))
	}
	if first, _, _ := strings.Cut(code, "\n"); strings.HasPrefix(first, "#!") {
		printed.WriteString(first)
	}
	return Digest("shell", printed.String())
}

// commentsAreUnambiguous reports whether every shell sees the comments that the parser
// does. They part ways over control characters, a backslash that ends a comment,
// and comments between backquotes.
func commentsAreUnambiguous(code string, file *syntax.File) bool {
	plain := !strings.ContainsFunc(code, func(r rune) bool { return r < ' ' && r != '\n' && r != '\t' })
	for line := range strings.Lines(code) {
		if strings.HasPrefix(strings.TrimSpace(line), "#") || strings.Contains(line, " #") || strings.Contains(line, "\t#") {
			plain = plain && !strings.HasSuffix(line, "\\\n")
		}
	}
	syntax.Walk(file, func(n syntax.Node) bool {
		if quoted, ok := n.(*syntax.CmdSubst); ok && quoted.Backquotes {
			start := min(int(quoted.Pos().Offset()), len(code))
			plain = plain && !strings.Contains(code[start:max(start, min(int(quoted.End().Offset()), len(code)))], "#")
		}
		return plain
	})
	return plain
}

// Digest returns the SHA-256 of a list of strings, as raw bytes.
func Digest(parts ...string) string {
	hash, field := sha256.New(), make([]byte, 0, 128)
	for _, part := range parts {
		field = append(binary.AppendUvarint(field[:0], uint64(len(part))), part...)
		hash.Write(field)
	}
	return string(hash.Sum(field[:0]))
}
