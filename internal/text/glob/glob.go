// Package glob matches paths and names against lists of patterns, as
// .gitignore does. Settings, scopes and rules all use it.
package glob

import (
	"fmt"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
)

// A List is a list of patterns. The last one that matches decides, and one that
// starts with "!" takes a match back. To match a folder is to match all below it.
type List []pattern

type pattern struct {
	glob     string
	negated  bool
	anywhere bool // it has no slash, and matches a name at any depth
	folder   bool // it ends in a slash, and matches only what has something below it
}

// Paths reads patterns for paths. One without a slash matches at any depth.
func Paths(patterns []string) (List, error) { return read(patterns, true) }

// Names reads patterns for branches, tags, hosts and rules. Each matches from
// the start of the name, so "main" does not match "fix/main".
func Names(patterns []string) (List, error) { return read(patterns, false) }

func read(patterns []string, floating bool) (List, error) {
	list := make(List, len(patterns))
	for i, written := range patterns {
		p := &list[i]
		p.glob, p.negated = strings.CutPrefix(strings.TrimSpace(written), "!")
		p.glob, p.folder = strings.CutSuffix(p.glob, "/")
		p.anywhere = floating && p.glob != "." && !strings.Contains(p.glob, "/")
		p.glob = strings.TrimPrefix(strings.TrimPrefix(p.glob, "./"), "/")
		if p.glob == "." {
			p.glob, p.folder = "*", false
		}
		if strings.HasSuffix(p.glob, "/**") {
			p.glob += "/*" // what is inside, and not the name itself
		}
		if p.glob == "" || !doublestar.ValidatePattern(p.glob) {
			return nil, fmt.Errorf("%q is not a valid glob", written)
		}
	}
	return list, nil
}

// Match reports whether the list matches a slash-separated name.
func (l List) Match(name string) bool {
	for i := len(l) - 1; i >= 0; i-- {
		if l[i].match(name) {
			return !l[i].negated
		}
	}
	return false
}

func (p pattern) match(name string) bool {
	for start, end := 0, 0; end <= len(name); end++ {
		last := end == len(name)
		if !last && name[end] != '/' {
			continue
		}
		if (!last || !p.folder) && doublestar.MatchUnvalidated(p.glob, name[start:end]) {
			return true
		}
		if p.anywhere {
			start = end + 1
		}
	}
	return false
}
