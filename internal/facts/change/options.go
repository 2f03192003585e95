package change

import (
	"errors"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"example.com/git-escrow/internal/facts"
	"example.com/git-escrow/internal/facts/secrets"
)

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
