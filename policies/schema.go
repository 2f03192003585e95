package policies

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/open-policy-agent/opa/v1/ast"

	"example.com/git-escrow/internal/facts"
)

// Schema returns the JSON Schema of the document that rules read as input.
func Schema() map[string]any {
	schema := schemaOf(reflect.TypeFor[facts.Input](), nil)
	schema["$schema"] = "http://json-schema.org/draft-07/schema#"
	schema["title"] = fmt.Sprintf("git-escrow policy input, version %d", facts.Version)
	return schema
}

// Document returns an input as rules see it, in a form that encodes as JSON.
func Document(in *facts.Input) (any, error) { return ast.JSON(toTerm(reflect.ValueOf(in)).Value) }

func schemaSet() *ast.SchemaSet {
	set := ast.NewSchemaSet()
	set.Put(ast.SchemaRootRef, Schema())
	return set
}

// schemaOf describes what toTerm makes of a type. Within lists the enclosing types.
func schemaOf(t reflect.Type, within []reflect.Type) map[string]any {
	switch kind := t.Kind(); {
	case kind == reflect.Interface, slices.Contains(within, t):
		return map[string]any{}
	case kind == reflect.Pointer:
		return schemaOf(t.Elem(), within)
	case kind == reflect.String, t.Implements(textMarshaler), kind == reflect.Slice && t.Elem().Kind() == reflect.Uint8:
		return map[string]any{"type": "string"}
	case kind == reflect.Bool:
		return map[string]any{"type": "boolean"}
	case kind == reflect.Slice:
		return map[string]any{"type": "array", "items": schemaOf(t.Elem(), within)}
	case kind == reflect.Map:
		return map[string]any{"type": "object", "additionalProperties": schemaOf(t.Elem(), within)}
	case kind == reflect.Struct:
		return structSchema(t, append(within, t))
	case kind == reflect.Float32, kind == reflect.Float64:
		return map[string]any{"type": "number"}
	}
	return map[string]any{"type": "integer"}
}

func structSchema(t reflect.Type, within []reflect.Type) map[string]any {
	properties, required := map[string]any{}, []any{}
	for _, f := range fieldsOf(t) {
		property := schemaOf(f.Type, within)
		property["description"] = f.Tag.Get("doc")
		properties[f.name] = property
		if !f.omitEmpty && !f.omitZero {
			required = append(required, f.name)
		}
	}
	return map[string]any{"type": "object", "properties": properties, "required": required}
}

// checkSettingsRefs finds a misspelt setting, which the type checker would take
// for any other data.
func checkSettingsRefs(modules map[string]*ast.Module) (err error) {
	root := ast.MustParseRef("data.settings")
	for _, name := range slices.Sorted(maps.Keys(modules)) {
		ast.WalkRefs(modules[name], func(ref ast.Ref) bool {
			if err == nil && ref.HasPrefix(root) {
				err = checkPath(reflect.TypeFor[settings](), ref[len(root):])
			}
			return false
		})
	}
	return err
}

func checkPath(t reflect.Type, path ast.Ref) error {
	if len(path) == 0 || t.Kind() != reflect.Struct {
		return nil
	}
	name, isName := path[0].Value.(ast.String)
	var names []string
	for _, f := range fieldsOf(t) {
		if names = append(names, f.name); !isName || f.name == string(name) {
			return checkPath(f.Type, path[1:])
		}
	}
	return fmt.Errorf("%s:%d: there is no field %s; the fields are %s", path[0].Location.File, path[0].Location.Row, name, strings.Join(names, ", "))
}
