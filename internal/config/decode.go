package config

import (
	"bytes"
	"errors"
	"fmt"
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
		return fmt.Errorf("%s:%d: unknown setting %q; correct or remove it", name, line, strings.Join(unknown.Errors[0].Key(), "."))
	case errors.As(err, &malformed):
		line, _ := malformed.Position()
		name = fmt.Sprintf("%s:%d", name, line)
	}
	return fmt.Errorf("%s: %s; correct it and try again", name, text.Line(strings.TrimPrefix(err.Error(), "toml: ")))
}
