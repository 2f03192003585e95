package policies

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/open-policy-agent/opa/v1/ast"
)

// tables holds the entries of each file of policies/data, by the file's name.
type tables map[string][][]string

// terms returns data.lists and data.tables.
func (all tables) terms() (lists, columns *ast.Term) {
	lines := map[string][]string{}
	for name, rows := range all {
		for _, row := range rows {
			lines[name] = append(lines[name], strings.Join(row, " "))
		}
	}
	return toTerm(reflect.ValueOf(lines)), toTerm(reflect.ValueOf(all))
}

// checkRefs finds a misspelt list, with which a rule would find nothing.
func (all tables) checkRefs(p *program) (err error) {
	lists, columns := ast.MustParseRef("data.lists"), ast.MustParseRef("data.tables")
	for _, file := range slices.Sorted(maps.Keys(p.compiler.Modules)) {
		ast.WalkRefs(p.compiler.Modules[file], func(ref ast.Ref) bool {
			if err != nil || len(ref) < 3 || !ref.HasPrefix(lists) && !ref.HasPrefix(columns) || len(p.compiler.GetRules(ref.GroundPrefix())) > 0 {
				return false
			}
			if name, ok := ref[2].Value.(ast.String); ok && all[string(name)] == nil {
				err = fmt.Errorf("%s: there is no list %s; the lists are %s", file, name, strings.Join(slices.Sorted(maps.Keys(all)), ", "))
			}
			return false
		})
	}
	return err
}
