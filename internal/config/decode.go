package config

import (
	"bytes"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"

	"example.com/git-escrow/internal/text"
)

// Decode reads the TOML file called name into settings, however it was saved.
// An unknown setting is an error that names it and its line.
func Decode(name string, file []byte, settings any) error {
	err := toml.NewDecoder(bytes.NewReader(text.Normalize(file))).DisallowUnknownFields().Decode(settings)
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
		line, _ := malformed.Position()
		name = fmt.Sprintf("%s:%d", name, line)
	}
	return fmt.Errorf("%s: %s; correct it and try again", name, text.Line(strings.TrimPrefix(err.Error(), "toml: ")))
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
