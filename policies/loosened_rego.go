package policies

import (
	"maps"
	"slices"
	"strings"

	"github.com/open-policy-agent/opa/v1/ast"

	"example.com/git-escrow/internal/facts"
)

// ruleFiles are the Rego files of an operator or a repository, by name.
type ruleFiles map[string]*ast.Module

// parseEach leaves out the files that do not parse. To make one so has loosened its rules.
func parseEach(files sources) ruleFiles {
	parsed := ruleFiles{}
	for name, source := range files {
		if module, err := parse(name, source, false); err == nil && module != nil && !isTest(name) {
			parsed[name] = module
		}
	}
	return parsed
}

// loosenedBy returns the rules that may find less once the file called name has changed.
func (f ruleFiles) loosenedBy(name string, file *facts.PolicyFile) []string {
	if isTest(name) {
		return nil
	} else if file.Unread {
		return f.names()
	}
	before := f[name]
	after := parseEach(sources{name: clean([]byte(file.After))})[name]
	var changed []ast.Ref
	for _, module := range []*ast.Module{before, after} {
		if module != nil {
			changed = append(changed, module.Package.Path)
		}
	}
	if slices.ContainsFunc(changed, isShared) {
		return f.names()
	}
	affected := f.users(changed)
	if !onlyAddsFindings(before, after) {
		affected = append(affected, changed...)
	}
	return f.namesIn(affected)
}

// isShared reports whether a package overlaps what every rule may reach through the helpers.
func isShared(pkg ast.Ref) bool {
	return slices.ContainsFunc([]string{"data.escrow.lib", "data.settings", "data.lists", "data.tables"}, func(shared string) bool {
		return overlap(pkg, ast.MustParseRef(shared))
	})
}

func overlap(a, b ast.Ref) bool { return a.HasPrefix(b) || b.HasPrefix(a) }

// onlyAddsFindings reports whether a file keeps all its rules, and gains none
// that could change what a name in them means. A nil module is no file.
func onlyAddsFindings(before, after *ast.Module) bool {
	if after == nil {
		return before == nil
	}
	added := slices.Clone(after.Rules)
	if before != nil {
		if !before.Package.Equal(after.Package) || !slices.EqualFunc(before.Imports, after.Imports, (*ast.Import).Equal) {
			return false
		}
		for _, rule := range before.Rules {
			i := slices.IndexFunc(added, rule.Equal)
			if i < 0 {
				return false
			}
			added = slices.Delete(added, i, i+1)
		}
	}
	return !slices.ContainsFunc(added, func(rule *ast.Rule) bool {
		return rule.Head.Ref().String() != "findings" || rule.Head.RuleKind() != ast.MultiValue
	})
}

// users returns the packages that refer to one of these, directly or through others.
func (f ruleFiles) users(packages []ast.Ref) (found []ast.Ref) {
	for queue := slices.Clone(packages); len(queue) > 0; queue = queue[1:] {
		for _, module := range f {
			if pkg := module.Package.Path; refersTo(module, queue[0]) && !hasRef(found, pkg) {
				found, queue = append(found, pkg), append(queue, pkg)
			}
		}
	}
	return found
}

func hasRef(refs []ast.Ref, ref ast.Ref) bool {
	return slices.ContainsFunc(refs, func(other ast.Ref) bool { return other.Equal(ref) })
}

func refersTo(module *ast.Module, pkg ast.Ref) (refers bool) {
	// A package also holds those below it, and its rules see them by their last name.
	refers = len(pkg) > len(module.Package.Path) && pkg.HasPrefix(module.Package.Path)
	visit := func(ref ast.Ref) bool {
		refers = refers || overlap(ref.GroundPrefix(), pkg)
		return refers
	}
	for _, imported := range module.Imports {
		ast.WalkRefs(imported, visit)
	}
	for _, rule := range module.Rules {
		ast.WalkRefs(rule, visit)
	}
	return refers
}

// names returns every rule that the files report findings of.
func (f ruleFiles) names() []string {
	var packages []ast.Ref
	for _, module := range f {
		packages = append(packages, module.Package.Path)
	}
	return f.namesIn(packages)
}

// namesIn returns the rules that some packages report findings of. It has
// facts.AnyRule for a name that is not written where the finding is made.
func (f ruleFiles) namesIn(packages []ast.Ref) []string {
	names := map[string]bool{}
	for _, module := range f {
		if !hasRef(packages, module.Package.Path) {
			continue
		}
		written := ruleNames(module)
		if len(written) == 0 && slices.ContainsFunc(module.Rules, func(rule *ast.Rule) bool { return rule.Head.Ref().String() == "findings" }) {
			written = []string{facts.AnyRule}
		}
		for _, name := range written {
			names[name] = true
		}
	}
	return slices.Sorted(maps.Keys(names))
}

func ruleNames(module *ast.Module) (names []string) {
	ast.WalkTerms(module, func(term *ast.Term) bool {
		var name *ast.Term
		switch value := term.Value.(type) {
		case ast.Object:
			name = value.Get(ast.StringTerm("rule"))
		case ast.Call:
			function := value[0].String()
			if len(value) > 1 && slices.Contains([]string{"hold", "deny", "off", "finding"}, function[strings.LastIndex(function, ".")+1:]) {
				name = value[1]
			}
		}
		if name == nil {
			return false
		} else if written, ok := name.Value.(ast.String); ok {
			names = append(names, strings.ToLower(string(written)))
		} else {
			names = append(names, facts.AnyRule)
		}
		return false
	})
	return names
}

// rulesThatMention returns the operator's and the repository's rules that may read a setting.
func (p *Policy) rulesThatMention(setting string) (rules []string) {
	for _, files := range []sources{p.operator.sources, p.repository.rules.sources} {
		parsed := parseEach(files)
		var packages []ast.Ref
		for name, module := range parsed {
			if strings.Contains(files[name], setting) {
				packages = append(packages, module.Package.Path)
			}
		}
		rules = append(rules, parsed.namesIn(append(packages, parsed.users(packages)...))...)
	}
	return rules
}
