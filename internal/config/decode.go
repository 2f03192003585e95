package config

import (
	"bytes"
	"errors"
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/pelletier/go-toml/v2"

	"example.com/git-escrow/internal/text"
)

// Decode reads the TOML file called name into settings, however it was saved.
// An unknown setting is an error that names it and its line.
func Decode(name string, file []byte, settings any) error {
	file = text.Normalize(file)
	err := toml.NewDecoder(bytes.NewReader(file)).DisallowUnknownFields().Decode(settings)
	var unknown *toml.StrictMissingError
	var malformed *toml.DecodeError
	switch {
	case err == nil:
		return nil
	case errors.As(err, &unknown):
		line, _ := unknown.Errors[0].Position()
		key := unknown.Errors[0].Key()
		return fmt.Errorf("%s:%d: unknown setting %q; %s", name, line, strings.Join(key, "."), whereItBelongs(settings, key[len(key)-1]))
	case errors.As(err, &malformed):
		line, column := malformed.Position()
		name = fmt.Sprintf("%s:%d", name, line)
		if lines := bytes.Split(file, []byte("\n")); line >= 1 && line <= len(lines) && column >= 1 && column <= len(lines[line-1]) {
			if cause := mistyped(lines[line-1][column-1:]); cause != "" {
				return fmt.Errorf("%s: %s", name, cause)
			}
		}
	}
	return fmt.Errorf("%s: %s; correct it and try again", name, text.Line(inTOMLTerms(strings.TrimPrefix(err.Error(), "toml: "))))
}

// mistyped names what an editor or a web page has put where TOML has no use for it.
func mistyped(rest []byte) string {
	switch r, _ := utf8.DecodeRune(rest); {
	case r == '\r' || r == 0 || r == utf8.RuneError:
		return "the file is not UTF-8 with LF or CRLF line ends; save it so"
	case r >= utf8.RuneSelf && (unicode.IsSpace(r) || unicode.In(r, unicode.Cf, unicode.Pi, unicode.Pf)):
		return fmt.Sprintf("%U is not a plain space or quotation mark; type the line again", r)
	}
	return ""
}

var wrongType = regexp.MustCompile(`^cannot (?:decode|store) (?:TOML|a) (.+?) in(?:to|) (?:.* of type )?(\S+)$`)

// inTOMLTerms takes Go's names out of a complaint about a value's type.
func inTOMLTerms(complaint string) string {
	match := wrongType.FindStringSubmatch(complaint)
	if match == nil {
		return complaint
	}
	wanted, known := map[string]string{
		"string": "text in quotes", "bool": "true or false, without quotes", "int": "a whole number, without quotes",
		"int64": "a whole number, without quotes", "[]int": "a list, such as [1, 2]", "[]config.Published": "a list, such as [1, 2]",
		"[]string": `a list, such as ["a", "b"]`, "config.Places": `a list, such as ["a", "b"]`,
	}[match[2]]
	if !known {
		return complaint
	}
	return "this setting takes " + wanted
}

// whereItBelongs advises on a key that may only be under the wrong heading.
func whereItBelongs(settings any, key string) string {
	has := func(table reflect.Type) bool {
		return table.Kind() == reflect.Struct && slices.ContainsFunc(reflect.VisibleFields(table), func(f reflect.StructField) bool { return f.Tag.Get("toml") == key })
	}
	if top := reflect.TypeOf(settings).Elem(); has(top) {
		return "move it above the first heading"
	} else if top.Kind() == reflect.Struct {
		for _, table := range reflect.VisibleFields(top) {
			if !table.Anonymous && has(table.Type) {
				return fmt.Sprintf("move it under [%s]", table.Tag.Get("toml"))
			}
		}
	}
	return "correct or remove it"
}
