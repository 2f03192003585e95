package change

import (
	"errors"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"example.com/git-escrow/internal/facts"
	"example.com/git-escrow/internal/facts/guarded"
	"example.com/git-escrow/internal/facts/secrets"
	"example.com/git-escrow/internal/git"
	"example.com/git-escrow/internal/text"
)

// name returns a name with its secrets masked, and those that reach into its
// new part, which starts at fresh.
//
// A known value is masked only together with a finding. Otherwise a task could
// hide a guarded name from the rules, by reading a file that has it as a value.
func (r *reader) name(name string, fresh int, where string) (masked string, found []facts.Secret) {
	if len(name) < secrets.MinKnown {
		return name, nil
	}
	matches := slices.DeleteFunc(secrets.Scanner{Known: r.Known}.Find([]byte(name)), func(m secrets.Match) bool {
		return m.End <= fresh && (m.Weak || m.Rule == secrets.KnownRule)
	})
	for _, m := range secrets.Distinct(matches) {
		if m.Line = 0; m.End > fresh {
			found = append(found, m.Fact(where))
		}
	}
	// A guess stays, as the rules may let it pass and must then see the real name.
	matches = slices.DeleteFunc(matches, func(m secrets.Match) bool { return m.Weak })
	return string(secrets.Cover([]byte(name), matches)), found
}

// mask reports the secrets in a change's path, and takes all secrets out of
// its facts. Those that its content adds are given.
func (r *reader) mask(c *facts.Change, d git.Difference, added []secrets.Match) {
	fresh := d.Fresh
	if r.underMasked(d.Path) {
		fresh = 0 // an earlier commit has added the name, with a finding
	}
	path, found := r.name(d.Path, fresh, "path")
	if path != d.Path {
		c.Path, c.Folded = text.Raw(path), guarded.Fold(path)
	}
	if fresh == d.Fresh {
		c.Secrets = append(c.Secrets, found...)
	}
	if len(found) > 0 && path != d.Path {
		r.masked[firstMasked(d.Path, path)] = true
	}
	redact := r.redactor(c, added)
	if c.Collides == text.Raw(guarded.Fold(d.Path)) {
		c.Collides = text.Raw(c.Folded) // in lower case, a secret in it would not be seen
	}
	c.Link, c.Collides = text.Raw(redact(string(c.Link))), text.Raw(redact(string(c.Collides)))
	for _, quoting := range []any{c.CI, c.Manifest} {
		facts.RewriteStrings(quoting, func(s string, _ bool) string { return redact(s) })
	}
}

// redactor returns what masks the text that a change's facts quote. An agent
// could plant a "secret" that is a word which the rules look for, to have it masked.
// So known values are masked only once one is reported, and a guess only if it has a digit.
func (r *reader) redactor(c *facts.Change, added []secrets.Match) func(string) string {
	if slices.ContainsFunc(c.Secrets, func(s facts.Secret) bool { return s.Rule == secrets.KnownRule }) {
		r.reported = r.Known
	}
	return func(s string) string {
		for _, m := range added {
			if !m.Weak || strings.ContainsAny(m.Value, "0123456789") {
				s = strings.ReplaceAll(s, m.Value, secrets.Mask)
			}
		}
		return r.reported.Redact(s)
	}
}

// firstMasked returns path up to the end of its first name that is masked.
func firstMasked(path, masked string) string {
	i := 0
	for i < min(len(path), len(masked)) && path[i] == masked[i] {
		i++
	}
	if end := strings.IndexByte(path[i:], '/'); end >= 0 {
		return path[:i+end]
	}
	return path
}

func (r *reader) underMasked(path string) bool {
	for len(r.masked) > 0 && !r.masked[path] {
		end := strings.LastIndexByte(path, '/')
		if end < 0 {
			return false
		}
		path = path[:end]
	}
	return len(r.masked) > 0
}

// CheckOption refuses a push option that cannot go on record as it is.
func CheckOption(option string) error {
	switch {
	case !utf8.ValidString(option) || strings.ContainsFunc(option, func(r rune) bool { return r != '\t' && unicode.IsControl(r) }):
		return errors.New("a push option is not plain text; remove its control characters")
	case HoldsSecret(option):
		return errors.New("a push option holds a secret, and options go on record; leave it out")
	}
	return nil
}

// HoldsSecret reports whether a name or an option must stay out of the log, which
// keeps them as they are, for good. A mere guess is left to the policy.
func HoldsSecret(s string) bool {
	return slices.ContainsFunc(secrets.Scan([]byte(s)), func(found facts.Secret) bool { return !found.Weak })
}
