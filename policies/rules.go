package policies

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/open-policy-agent/opa/v1/ast"

	"example.com/git-escrow/internal/facts"
)

// A Rule is what a METADATA block declares, and what the settings make of it.
type Rule struct {
	Name    string   `json:"name"`
	Reason  string   `json:"reason"`
	Default string   `json:"default"` // hold, deny or off
	Verdict string   `json:"verdict"` // the same, after the settings
	Exempt  []string `json:"exempt"`
	Locked  bool     `json:"locked"`  // a repository cannot loosen it
	Tunable bool     `json:"tunable"` // false if no setting changes it
	Origin  string   `json:"origin"`  // built-in, operator or repository
	File    string   `json:"file"`
	Line    int      `json:"line"`
	Source  string   `json:"-"` // the Rego below its block, up to the next one
}

// Rules returns every declared rule: the pack's, the operator's, then the
// repository's, each by file and line.
func (p *Policy) Rules(ctx context.Context) ([]Rule, error) {
	if err := p.repository.compile(); err != nil {
		return nil, p.repository.explain(err)
	}
	rules, err := p.declaredRules()
	if err != nil {
		return nil, err
	}
	return rules, p.applySettings(ctx, rules)
}

// declaredRules returns the rules as their METADATA blocks have them.
func (p *Policy) declaredRules() (rules []Rule, err error) {
	for _, layer := range []struct {
		origin string
		files  sources
	}{{"built-in", p.pack.sources}, {"operator", p.operator.sources}, {"repository", p.repository.rules.sources}} {
		for _, name := range slices.DeleteFunc(layer.files.names(), isTest) {
			declared, err := rulesIn(layer.origin, name, layer.files[name])
			if err != nil {
				return nil, err
			}
			rules = append(rules, declared...)
		}
	}
	return rules, nil
}

// Rule returns the rule of that name.
func (p *Policy) Rule(ctx context.Context, name string) (Rule, error) {
	rules, err := p.Rules(ctx)
	if err != nil {
		return Rule{}, err
	}
	if i := slices.IndexFunc(rules, func(r Rule) bool { return strings.EqualFold(r.Name, name) }); i >= 0 {
		return rules[i], nil
	}
	return Rule{}, unknownRule(name, slices.Sorted(maps.Keys(declared(p.pack.sources, p.operator.sources, p.repository.rules.sources))))
}

func rulesIn(origin, name, source string) ([]Rule, error) {
	module, err := parse(name, source, true)
	if err != nil {
		return nil, err
	}
	var rules []Rule
	lines := strings.SplitAfter(source, "\n")
	for _, block := range module.Annotations {
		if block.Title == "" {
			continue
		}
		rule := Rule{Name: block.Title, Reason: strings.TrimSpace(block.Description), Default: "hold", Origin: origin, File: name, Line: block.Location.Row}
		switch verdict := block.Custom["verdict"]; verdict {
		case "deny", "off":
			rule.Default = verdict.(string)
		case false: // what YAML 1.1 makes of a bare off
			rule.Default = "off"
		}
		below, _, _ := strings.Cut(strings.Join(lines[rule.Line:], ""), "# METADATA\n")
		for strings.HasPrefix(below, "#") {
			_, below, _ = strings.Cut(below, "\n")
		}
		rule.Source = strings.TrimSpace(below)
		rules = append(rules, rule)
	}
	return rules, nil
}

// applySettings asks the Rego that tunes findings what it would make of each rule's.
func (p *Policy) applySettings(ctx context.Context, rules []Rule) error {
	samples := make([]*ast.Term, len(rules))
	for i, rule := range rules {
		samples[i] = ast.ObjectTerm(ast.InternedItem("rule", rule.Name), ast.InternedItem("verdict", rule.Default))
	}
	value, err := newEvaluation(p, &facts.Input{}).ask(ctx, "in_force", samples, lockedRules(p.pack.sources, p.operator.sources))
	if err != nil {
		return err
	}
	for i := range rules {
		if err := ast.As(value.Get(ast.IntNumberTerm(i)).Value, &rules[i]); err != nil {
			return fmt.Errorf("cannot apply the settings to %q: %w", rules[i].Name, err)
		}
	}
	return nil
}
