package policies

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"sync"

	"github.com/open-policy-agent/opa/v1/ast"
)

// custom is the rules that an operator or a repository wrote.
type custom struct {
	pack    *pack
	sources sources
	dir     string // where the files are, for messages
	program func() (*customProgram, error)
}

type customProgram struct {
	*program
	findings []ast.Ref // one for each package that has findings
	wants    Wants
}

func newCustom(pack *pack, files sources, dir string) *custom {
	c := &custom{pack: pack, sources: files, dir: dir}
	c.program = sync.OnceValues(func() (*customProgram, error) { return c.compile(false) })
	return c
}

// modules parses the files, with their tests if asked.
func (c *custom) modules(tests bool) (map[string]*ast.Module, error) {
	modules := map[string]*ast.Module{}
	for _, name := range c.sources.names() {
		if tests || !isTest(name) {
			shown := path.Join(c.dir, name)
			if strings.HasPrefix(name, bundleFolder) {
				shown = name
			}
			module, err := parse(shown, c.sources[name], true)
			if err != nil {
				return nil, err
			}
			modules[shown] = module
		}
	}
	return modules, nil
}

// compile checks the rules against the input's schema, so that a misspelt field
// is an error and not a rule that never fires.
func (c *custom) compile(tests bool) (*customProgram, error) {
	own, err := c.modules(tests)
	if err != nil || len(own) == 0 {
		return &customProgram{}, err
	}
	all, err := c.pack.helpers()
	if err != nil {
		return nil, err
	}
	maps.Copy(all, own)
	compiled, err := compile(newCompiler().WithSchemas(schemaSet()).WithEnablePrintStatements(tests), all)
	if err != nil {
		return nil, err
	}
	if err := cmp.Or(checkSettingsRefs(own), c.pack.tables.checkRefs(compiled)); err != nil {
		return nil, err
	}
	result := &customProgram{program: compiled}
	if result.wants, err = wantsOf(own); err != nil {
		return nil, err
	}
	for _, name := range slices.Sorted(maps.Keys(own)) {
		pkg := own[name].Package.Path
		switch ref := pkg.Append(ast.StringTerm("findings")); {
		case isTest(name), slices.ContainsFunc(result.findings, func(r ast.Ref) bool { return r.Equal(ref) }):
		case len(compiled.compiler.GetRulesWithPrefix(ref)) > 0:
			result.findings = append(result.findings, ref)
		case !compiled.uses(pkg):
			return nil, fmt.Errorf("%s:%d: the package has no rule called findings and no other uses it, so it would never find anything",
				name, own[name].Package.Location.Row)
		}
	}
	return result, nil
}

// uses reports whether a rule of another package refers to a package.
func (p *program) uses(pkg ast.Ref) (used bool) {
	for name, module := range p.compiler.Modules {
		if !isTest(name) && !module.Package.Path.Equal(pkg) {
			ast.WalkRules(module, func(rule *ast.Rule) bool {
				ast.WalkRefs(rule, func(ref ast.Ref) bool {
					used = used || ref.HasPrefix(pkg)
					return used
				})
				return used
			})
		}
	}
	return used
}
