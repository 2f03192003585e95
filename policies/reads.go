package policies

import (
	"reflect"
	"regexp"
	"slices"
	"strings"

	"example.com/git-escrow/internal/facts"
)

// A group of rules finds nothing in the empty input; a test holds each to that.
// So it can be skipped when every part of the input that it reads is empty too.
// Those parts are taken from its source, and any use of the input that is not
// understood here makes the group run.

// inputUse matches a comment or a string, to pass over it, or a use of the input.
var inputUse = regexp.MustCompile(`#.*|"(?:[^"\\]|\\.)*"|` + "`[^`]*`" +
	`|\[change \| some change in input\.changes; change\.(\w+)(?: == "(\w+)")?\]` + // only the changes that have this field or value
	`|\binput\.kind == "(\w+)"` +
	`|\binput\b(?:\.(\w+))?|\bsettings\b|\blib\.agent\b`)

// An inputPart reports whether a part of the input differs from the empty input.
type inputPart func(*facts.Input) bool

// partsRead returns the parts of the input that Rego source reads.
func partsRead(source string) (parts []inputPart) {
	var uses [][]string
	for line := range strings.Lines(source) {
		if line[0] != '#' && (strings.Contains(line, "input") || strings.Contains(line, "settings") || strings.Contains(line, "lib.agent")) {
			uses = append(uses, inputUse.FindAllStringSubmatch(line, -1)...)
		}
	}
	for _, use := range uses {
		ofChange, value, kind, ofInput := fieldOf[facts.Change](use[1]), use[2], facts.Kind(use[3]), fieldOf[facts.Input](use[4])
		switch {
		case strings.ContainsAny(use[0][:1], "#\"`"):
		case ofChange != nil && (value != "" || ofChange.omitEmpty || ofChange.Type.Kind() == reflect.Bool): // Rego takes "" and [] for true
			parts = append(parts, func(in *facts.Input) bool {
				return slices.ContainsFunc(in.Changes, func(c facts.Change) bool { return ofChange.isSet(&c, value) })
			})
		case kind != "":
			parts = append(parts, func(in *facts.Input) bool { return in.Kind == kind })
		case ofInput != nil:
			parts = append(parts, func(in *facts.Input) bool { return ofInput.isSet(in, "") })
		default:
			parts = append(parts, func(*facts.Input) bool { return true })
		}
	}
	return parts
}

// fieldOf returns the field of T that has this name in JSON, or nil.
func fieldOf[T any](name string) *field {
	fields := fieldsOf(reflect.TypeFor[T]())
	if i := slices.IndexFunc(fields, func(f field) bool { return f.name == name }); i >= 0 {
		return &fields[i]
	}
	return nil
}

// isSet reports whether the field of a struct is not empty and, if it is a string, has any value that is given.
func (f *field) isSet(pointer any, value string) bool {
	v := reflect.ValueOf(pointer).Elem().FieldByIndex(f.Index)
	if value != "" && v.Kind() == reflect.String {
		return v.String() == value
	}
	return !v.IsZero() && (v.Kind() != reflect.Slice || v.Len() > 0)
}
