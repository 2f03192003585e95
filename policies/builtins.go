package policies

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/open-policy-agent/opa/v1/ast"
	"github.com/open-policy-agent/opa/v1/topdown"
	"github.com/open-policy-agent/opa/v1/types"

	"example.com/git-escrow/internal/text/glob"
)

// allowedBuiltins lists what a rule may call. None of them reads the network,
// the clock, the time zone or the environment, so a decision can be replayed.
const allowedBuiltins = `
	eq assign equal neq gt gte lt lte and or internal.member_2 internal.member_3
	internal.template_string internal.print print
	plus minus mul div rem round ceil floor abs to_number format_int units.parse_bytes
	bits.or bits.and bits.xor
	count sum product max min sort intersection union walk graph.reachable
	array.concat array.flatten array.slice array.reverse
	object.get object.keys object.filter object.remove object.subset object.union object.union_n
	concat contains startswith endswith indexof indexof_n substring lower upper split replace sprintf
	trim trim_left trim_right trim_prefix trim_suffix trim_space
	strings.any_prefix_match strings.any_suffix_match strings.count strings.replace_n strings.reverse
	regex.match regex.is_valid regex.find_n regex.find_all_string_submatch_n regex.replace regex.split
	glob.match glob.quote_meta semver.is_valid semver.compare
	json.marshal json.unmarshal json.is_valid json.filter json.remove json.patch
	base64.encode base64.decode base64.is_valid base64url.encode base64url.decode hex.encode hex.decode
	urlquery.encode urlquery.decode urlquery.decode_object crypto.sha256
	net.cidr_contains net.cidr_intersects net.cidr_is_valid
	time.parse_rfc3339_ns time.parse_duration_ns rego.metadata.rule rego.metadata.chain
	is_number is_string is_boolean is_array is_set is_object is_null type_name`

var capabilities = sync.OnceValue(func() *ast.Capabilities {
	allowed := strings.Fields(allowedBuiltins)
	c := ast.CapabilitiesForThisVersion()
	c.Builtins = slices.DeleteFunc(c.Builtins, func(b *ast.Builtin) bool { return !slices.Contains(allowed, b.Name) })
	for _, own := range ownBuiltins() {
		c.Builtins = append(c.Builtins, own.Decl)
	}
	c.AllowNet = []string{} // nil would mean any host
	return c
})

// ownBuiltins returns the built-ins for one query. OPA's glob.match is not the
// glob that people know from .gitignore: "**/go.mod" misses the root's file.
func ownBuiltins() map[string]*topdown.Builtin {
	return map[string]*topdown.Builtin{
		"escrow.match_path": matcher("escrow.match_path", glob.Paths),
		"escrow.match_name": matcher("escrow.match_name", glob.Names),
	}
}

func matcher(name string, read func([]string) (glob.List, error)) *topdown.Builtin {
	patterns := types.NewAny(types.S, types.NewArray(nil, types.S), types.NewSet(types.S))
	return &topdown.Builtin{
		Decl: &ast.Builtin{Name: name, Decl: types.NewFunction(types.Args(patterns, types.S), types.B)},
		Func: func(_ topdown.BuiltinContext, operands []*ast.Term, yield func(*ast.Term) error) error {
			written, ok := stringsOf(operands[0])
			subject, isString := operands[1].Value.(ast.String)
			if !ok || !isString {
				return fmt.Errorf("%s takes one glob or several, and a string", name)
			}
			list, err := read(written)
			if err != nil {
				return fmt.Errorf("%s: %w", name, err)
			}
			return yield(ast.InternedTerm(list.Match(string(subject))))
		},
	}
}

func stringsOf(term *ast.Term) (list []string, ok bool) {
	ok = true
	add := func(element *ast.Term) {
		s, isString := element.Value.(ast.String)
		list, ok = append(list, string(s)), ok && isString
	}
	switch many := term.Value.(type) {
	case *ast.Array:
		many.Foreach(add)
	case ast.Set:
		many.Foreach(add)
	default:
		add(term)
	}
	return list, ok
}

// Capabilities returns what rules may call, in the JSON form that the opa program takes.
func Capabilities() ([]byte, error) { return json.MarshalIndent(capabilities(), "", "  ") }
