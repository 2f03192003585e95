package policies

import (
	"encoding"
	"encoding/base64"
	"fmt"
	"reflect"
	"strings"
	"sync"
	"unicode/utf8"

	"github.com/open-policy-agent/opa/v1/ast"
)

// A field is a struct field as JSON sees it.
type field struct {
	reflect.StructField
	name                string
	key                 *ast.Term
	omitEmpty, omitZero bool
}

var fieldCache sync.Map // reflect.Type to []field

func fieldsOf(t reflect.Type) []field {
	if cached, ok := fieldCache.Load(t); ok {
		return cached.([]field)
	}
	if t.Kind() != reflect.Struct {
		return nil
	}
	var fields []field
	for _, f := range reflect.VisibleFields(t) {
		name, options, _ := strings.Cut(f.Tag.Get("json"), ",")
		if f.IsExported() && name != "" && name != "-" {
			fields = append(fields, field{
				StructField: f, name: name, key: ast.StringTerm(name),
				omitEmpty: strings.Contains(options, "omitempty"), omitZero: strings.Contains(options, "omitzero"),
			})
		}
	}
	fieldCache.Store(t, fields)
	return fields
}

func (f *field) omits(v reflect.Value) bool {
	switch kind := v.Kind(); {
	case f.omitEmpty && (kind == reflect.Slice || kind == reflect.Map):
		return v.Len() == 0
	case f.omitZero, f.omitEmpty && kind != reflect.Struct:
		return v.IsZero()
	}
	return false
}

var (
	textMarshaler = reflect.TypeFor[encoding.TextMarshaler]()
	emptyString   = ast.StringTerm("")
	emptyArray    = ast.ArrayTerm()
)

// toTerm returns the JSON form of a Go value without writing the JSON. A nil
// slice or map is empty and not null, so that a rule can count it.
func toTerm(v reflect.Value) *ast.Term {
	switch v.Kind() {
	case reflect.Pointer, reflect.Interface:
		if v.IsNil() {
			return ast.NullTerm()
		}
		return toTerm(v.Elem())
	case reflect.Bool:
		return ast.InternedTerm(v.Bool())
	}
	if v.Type().NumMethod() > 0 && v.Type().Implements(textMarshaler) {
		// The facts' marshalers fail only on a time outside the years 0 to 9999.
		text, _ := v.Interface().(encoding.TextMarshaler).MarshalText()
		return stringTerm(string(text))
	}
	switch {
	case v.Kind() == reflect.String:
		return stringTerm(v.String())
	case v.Kind() == reflect.Struct:
		return structTerm(v)
	case v.Kind() == reflect.Slice:
		return sliceTerm(v)
	case v.Kind() == reflect.Map:
		object := ast.NewObjectWithCapacity(v.Len())
		for key, value := range v.Seq2() {
			object.Insert(toTerm(key), toTerm(value))
		}
		return ast.NewTerm(object)
	case v.CanInt():
		return ast.InternedTerm(v.Int())
	case v.CanUint():
		return ast.UIntNumberTerm(v.Uint())
	case v.CanFloat():
		return ast.FloatNumberTerm(v.Float())
	}
	panic(fmt.Sprintf("a fact cannot be a %s", v.Type()))
}

func stringTerm(s string) *ast.Term {
	if s == "" {
		return emptyString
	}
	return ast.StringTerm(validUTF8(s))
}

// validUTF8 replaces each invalid byte, as JSON does.
func validUTF8(s string) string {
	if utf8.ValidString(s) {
		return s
	}
	return string([]rune(s))
}

func structTerm(v reflect.Value) *ast.Term {
	fields := fieldsOf(v.Type())
	items := make([][2]*ast.Term, 0, len(fields))
	for i := range fields {
		if f, value := &fields[i], v.FieldByIndex(fields[i].Index); !f.omits(value) {
			items = append(items, ast.Item(f.key, toTerm(value)))
		}
	}
	return ast.ObjectTerm(items...)
}

func sliceTerm(v reflect.Value) *ast.Term {
	if v.Type().Elem().Kind() == reflect.Uint8 {
		return stringTerm(base64.StdEncoding.EncodeToString(v.Bytes()))
	}
	if v.Len() == 0 {
		return emptyArray
	}
	terms := make([]*ast.Term, v.Len())
	for i := range terms {
		terms[i] = toTerm(v.Index(i))
	}
	return ast.ArrayTerm(terms...)
}
