package guarded

import (
	"path"
	"strings"
	"sync"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"

	"example.com/git-escrow/internal/facts/match"
	"example.com/git-escrow/internal/text"
)

// Fold returns a path as the most forgiving file system reads it, so that a
// rule need not know each way to spell a guarded name on macOS or Windows.
func Fold(path string) string {
	folded, _ := fold(path)
	return folded
}

// HasShortName reports whether a part of a path is what Windows may call a
// guarded name. Several names can share one, so Fold's choice is only a guess.
func HasShortName(path string) bool {
	_, short := fold(path)
	return short
}

func fold(path string) (folded string, short bool) {
	if isFolded(path) {
		return path, false
	}
	path = strings.Map(func(r rune) rune {
		if r >= utf8.RuneSelf && text.Hidden(r) {
			return -1
		}
		return unicode.ToLower(unicode.ToUpper(r))
	}, norm.NFKC.String(path))
	names := strings.Split(strings.ReplaceAll(norm.NFKC.String(path), `\`, "/"), "/")
	for i, name := range names {
		// NTFS takes "name::$DATA" and "name:$I30:$INDEX_ALLOCATION" for the name itself.
		if i := strings.Index(name, ":$"); i > 0 {
			name = strings.TrimRight(name[:i], ":")
		}
		if trimmed := strings.TrimRight(name, ". "); trimmed != "" {
			name = trimmed
		}
		names[i] = longName(name)
		short = short || names[i] != name
	}
	return strings.Join(names, "/"), short
}

func isFolded(path string) bool {
	for i := range len(path) {
		switch c := path[i]; {
		case c >= '~', 'A' <= c && c <= 'Z', c == '\\', c == ':':
			return false
		case (c == '.' || c == ' ') && (i+1 == len(path) || path[i+1] == '/'):
			return false
		}
	}
	return true
}

var (
	shortName = match.Regexp(`^([^.~]{1,6})~([1-9]\d*)(\.[^.]{1,3})?$`)
	// Once four names share a start, Windows keeps two letters and adds a hash.
	hashedStem = match.Regexp(`^..[0-9a-f]{4}$`)
)

// longName returns the first guarded name that a short name, such as
// "amazon~1" or "packag~2.jso", can stand for. It leaves any other name as it is.
func longName(name string) string {
	if !strings.Contains(name, "~") {
		return name
	}
	parts := shortName().FindStringSubmatch(name)
	if parts == nil {
		return name
	}
	stem, room, ext := parts[1], 7-len(parts[2]), parts[3]
	for _, long := range names() {
		longStem, longExt := split83(long)
		hashed := long != ".git" && hashedStem().MatchString(stem) && strings.HasPrefix(longStem, stem[:2]) // .git is made first
		if ext == longExt[:min(len(longExt), 4)] && (hashed || stem == longStem[:max(0, min(len(longStem), room))]) {
			return long
		}
	}
	for _, e := range Entries() {
		if longExt := path.Ext(e.Path); e.Path == "*"+longExt && len(longExt) > 4 && ext == longExt[:4] {
			return stem + longExt
		}
	}
	return name
}

// split83 splits a name as Windows does to shorten it: only an extension keeps its dot.
func split83(name string) (stem, ext string) {
	name = strings.TrimLeft(name, ".")
	ext = path.Ext(name)
	return strings.ReplaceAll(strings.TrimSuffix(name, ext), ".", ""), ext
}

// names returns the names of files and folders in the catalogue that are too long for MS-DOS.
var names = sync.OnceValue(func() (all []string) {
	for _, e := range Entries() {
		for part := range strings.SplitSeq(e.Path, "/") {
			name := strings.ReplaceAll(part, "*", "")
			stem, ext := split83(name)
			if stem != "" && part != "*"+path.Ext(part) && (len(stem) > 8 || len(ext) > 4 || stem+ext != name) {
				all = append(all, name)
			}
		}
	}
	return all
})
