package facts

import (
	"reflect"

	"example.com/git-escrow/internal/text"
)

// RewriteStrings changes every string that a pointer leads to, so that masking misses no
// field that is added later. It copies each list first, and leaves none nil.
func RewriteStrings(pointer any, rewrite func(s string, isPath bool) string) {
	rewriteValue(reflect.ValueOf(pointer), rewrite)
}

func rewriteValue(v reflect.Value, rewrite func(string, bool) string) {
	switch v.Kind() {
	case reflect.String:
		v.SetString(rewrite(v.String(), v.Type() == reflect.TypeFor[text.Raw]()))
	case reflect.Pointer:
		rewriteValue(v.Elem(), rewrite)
	case reflect.Struct:
		for _, field := range v.Fields() {
			rewriteValue(field, rewrite)
		}
	case reflect.Slice:
		v.Set(reflect.AppendSlice(reflect.MakeSlice(v.Type(), 0, v.Len()), v))
		for i := range v.Len() {
			rewriteValue(v.Index(i), rewrite)
		}
	case reflect.Map, reflect.Interface, reflect.Array:
		panic("a fact that quotes a file cannot be a " + v.Type().String())
	}
}
