package secrets

import (
	"strings"

	"example.com/git-escrow/internal/facts/match"
)

// usualAfter gives, for each letter, those that follow it in the 250 pairs that
// are most common in the words of source code. They make up 94% of all pairs
// there, and 37% of those in random letters.
var usualAfter = [26]string{
	"bcdgiklmnprstuvwy", "aeilorsuy", "acehiklorstu", "adeilorsu", "acdefgilmnpqrstvwxy", "aefilorsu", "aehinorsu", "aeiot",
	"abcdefglmnoprstvz", "", "eis", "adeilostuy", "abeimopsu", "acdefgiklnostuv", "bcdfgiklmnoprstuvw", "aeiloprstuy", "u",
	"acdefgiklmnoprstuy", "acehilopstuy", "acdefhilmoprstuy", "abcefilmnprst", "aei", "aeinor", "eipt", "npst", "e",
}

func isLetter(c byte) bool { return isAlnum(c) && !isDigit(c) }

func isUsualPair(a, b byte) bool {
	return isLetter(a) && isLetter(b) && strings.IndexByte(usualAfter[lower(a)-'a'], lower(b)) >= 0
}

// looksGenerated reports whether enough neighbours in a value are ones that words
// and identifiers seldom have. Entropy cannot tell the two apart in a short value.
func looksGenerated(value string) bool {
	odd, all := 0, 0
	for i := 1; i < len(value); i++ {
		a, b := value[i-1], value[i]
		if isDigit(a) && isDigit(b) || strings.ContainsAny(value[i-1:i+1], "_-./:") {
			continue
		}
		usual := isUsualPair(a, b)
		if isLetter(a) && a == lower(a) && b != lower(b) { // a capital is usual where it starts a word
			usual = i+1 < len(value) && value[i+1] == lower(value[i+1]) && isUsualPair(b, value[i+1])
		}
		if all++; !usual {
			odd++
		}
	}
	isHex := len(value) >= 16 && strings.Trim(value, "0123456789abcdef") == ""
	return odd >= 3 && 10*odd >= 3*all || isHex && odd > 0
}

// LooksMadeUp reports whether a value looks like a key or a password, and not like words.
func LooksMadeUp(value string) bool {
	return value != "" && (looksGenerated(value) || looksTyped(value))
}

// looksTyped reports whether a value is what people make up to meet a password rule.
func looksTyped(value string) bool {
	return strings.ContainsAny(value, "0123456789") && strings.ContainsAny(value[1:], "!@#$%^&*?") &&
		strings.ContainsFunc(value, func(r rune) bool { return isLetter(byte(r)) })
}

var notAValue = match.Regexp(strings.Join([]string{
	`[^!-~]`, // prose, or a translation
	`\$\(|\$\{\w|\{\{|<%|\{[\w.]*\}|%\(\w+\)|<[\w-]+>`,                     // filled in later; a mask must not cover code either
	`^(?:[^\w$%]*(?:%[sdvq]|\$\d\b))+\W*$`,                                 // a format
	`^[$%@]?[A-Z]+\d*(?:_+[A-Z0-9]+)+[%@]?$|^\$(?:[A-Z]+|[a-z_]+)\d?$`,     // a variable
	`^\$(?:2[aby]?|[156y]|apr1|argon2\w*|pbkdf2[\w-]*|scrypt)\$|^ENC[\[(]`, // hashed or encrypted
	`^(?:~|\.\.?|\$[A-Z_]+)?(?:/[a-z0-9_.-]+){2,}/?$|^[A-Z]:\\|://|^arn:`,  // where the secret is kept
}, "|"))

// aboutValues are parts of what is written in a secret's place.
var aboutValues = []string{"pass", "ssw0rd", "ssword", "secret", "token", "test", "sample", "fake", "123456", "abc123", "abcdef", "qwerty", "****"}

// isPlaceholder reports whether a value is plainly not the secret itself.
func isPlaceholder(value string) bool {
	folded := strings.ToLower(value)
	return containsAny(folded, aboutValues) || containsAny(folded, examples) || containsAny(folded, madeUp) || notAValue().MatchString(value)
}
