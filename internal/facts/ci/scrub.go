package ci

import (
	"reflect"
	"slices"
	"strings"

	"example.com/git-escrow/internal/facts"
	"example.com/git-escrow/internal/facts/secrets"
	"example.com/git-escrow/internal/text"
)

const (
	maxFactText = 300
	masked      = "[secret]"
)

// scrub makes facts fit to leave: no text holds a secret or is very long, no
// list is nil, and none is shared with the cache. Names lose their letter case
// and their surroundings on the way here, after which the scanner would not know
// a secret, so it is asked about the files that they come from.
func (c *comparison) scrub(ci *facts.CI, name string) {
	var hidden []string
	for _, file := range set(c.quoted, []string{name}) {
		hidden = append(append(hidden, c.before.secretsIn(file)...), c.after.secretsIn(file)...)
	}
	c.quoted = nil
	scrubValue(reflect.ValueOf(ci), set(hidden))
}

func (v *view) secretsIn(name string) []string {
	return cached(v, name, "secrets", func(content []byte, _ error) []string {
		// A planted "secret" must not blank a word that the rules look for, and those have no digit.
		found := slices.DeleteFunc(secrets.Values(content), func(value string) bool { return !strings.ContainsAny(value, "0123456789") })
		return mapped(found, func(_ int, value *string) { *value = strings.ToLower(*value) })
	})
}

func scrubValue(v reflect.Value, hidden []string) {
	switch v.Kind() {
	case reflect.Pointer:
		scrubValue(v.Elem(), hidden)
	case reflect.Struct:
		for i := range v.NumField() {
			scrubValue(v.Field(i), hidden)
		}
	case reflect.Slice:
		v.Set(reflect.AppendSlice(reflect.MakeSlice(v.Type(), 0, v.Len()), v))
		for i := range v.Len() {
			scrubValue(v.Index(i), hidden)
		}
	case reflect.String:
		if v.Type() == reflect.TypeFor[text.Raw]() {
			v.SetString(secrets.Redact(v.String()))
		} else {
			v.SetString(scrubText(v.String(), hidden))
		}
	}
}

func scrubText(s string, hidden []string) string {
	for _, value := range hidden {
		if len(s) >= len(value) && strings.Contains(strings.ToLower(s), value) {
			s = strings.ReplaceAll(strings.ToLower(s), value, masked)
		}
	}
	if len(s) > maxFactText {
		s = s[:maxFactText] + "..."
	}
	return strings.ToValidUTF8(s, "?")
}
