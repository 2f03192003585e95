package policies

import (
	"reflect"
	"regexp"
	"slices"
	"strings"

	"example.com/git-escrow/internal/facts"
)

// A rule finds nothing unless its first lines hold. Where those of every rule in a
// group are a simple test of the input, they say more exactly when it must run.

var (
	ruleStart = regexp.MustCompile(`\nfindings\b(?:.* if (?:\{\n\t)?(.*)\n\t?(.*))?`)
	loopLine  = regexp.MustCompile(`^some (\w+) in input\.([\w.]+)$`)
	testLine  = regexp.MustCompile(`^(?:(?:some \w+|"\w+") in ([\w.]+)|count\(([\w.]+)\) > 0|([\w.]+) != ""|([\w.]+)` +
		"|([\\w.]+) == \"(\\w+)\"|regex\\.match\\(`([^`]+)`, ([\\w.]+)\\))$")
)

// openings returns a test for each rule of a group, or nil if one opens in another way.
func openings(source string) (parts []inputPart) {
	for _, rule := range ruleStart.FindAllStringSubmatch(source, -1) {
		var part inputPart
		if loop := loopLine.FindStringSubmatch(rule[1]); loop != nil {
			part = testOf(rule[2], loop[1]+".", loop[2]+".")
		}
		if part == nil {
			part = testOf(rule[1], "input.", "")
		}
		if part == nil {
			return nil
		}
		parts = append(parts, part)
	}
	return parts
}

// testOf reads a line that tests a field below a variable, which stands for a path in the input.
func testOf(line, variable, path string) inputPart {
	m := testLine.FindStringSubmatch(line)
	if m == nil {
		return nil
	}
	name, ok := strings.CutPrefix(m[1]+m[2]+m[3]+m[4]+m[5]+m[8], variable)
	if !ok {
		return nil
	}
	var indexes [][]int
	typ := reflect.TypeFor[facts.Input]()
	for step := range strings.SplitSeq(path+name, ".") {
		for typ.Kind() == reflect.Pointer || typ.Kind() == reflect.Slice {
			typ = typ.Elem()
		}
		if typ.Kind() != reflect.Struct {
			return nil
		}
		fields := fieldsOf(typ)
		i := slices.IndexFunc(fields, func(f field) bool { return f.name == step })
		if i < 0 {
			return nil
		}
		indexes, typ = append(indexes, fields[i].Index), fields[i].Type
	}
	var holds func(reflect.Value) bool
	switch {
	case typ.Kind() == reflect.Bool && m[4] != "":
		holds = reflect.Value.Bool
	case typ.Kind() == reflect.Slice && m[1]+m[2] != "", typ.Kind() == reflect.String && m[3] != "":
		holds = func(v reflect.Value) bool { return v.Len() > 0 }
	case typ == reflect.TypeFor[string]() && m[5] != "":
		holds = func(v reflect.Value) bool { return v.String() == m[6] }
	case typ == reflect.TypeFor[string]() && m[8] != "":
		pattern, err := regexp.Compile(m[7])
		if err != nil {
			return nil
		}
		holds = func(v reflect.Value) bool { return pattern.MatchString(v.String()) }
	default:
		return nil
	}
	return func(in *facts.Input) bool { return anyAt(reflect.ValueOf(in), indexes, holds) }
}

// anyAt follows fields through pointers and lists, and reports whether any value at their end passes.
func anyAt(v reflect.Value, indexes [][]int, holds func(reflect.Value) bool) bool {
	switch {
	case len(indexes) == 0:
		return holds(v)
	case v.Kind() == reflect.Pointer:
		return !v.IsNil() && anyAt(v.Elem(), indexes, holds)
	case v.Kind() == reflect.Slice:
		for i := range v.Len() {
			if anyAt(v.Index(i), indexes, holds) {
				return true
			}
		}
		return false
	}
	return anyAt(v.FieldByIndex(indexes[0]), indexes[1:], holds)
}
