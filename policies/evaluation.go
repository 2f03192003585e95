package policies

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"sync"

	"github.com/open-policy-agent/opa/v1/ast"
	"github.com/open-policy-agent/opa/v1/topdown"

	"example.com/git-escrow/internal/config"
	"example.com/git-escrow/internal/facts"
)

// An evaluation is the judgement of one action.
type evaluation struct {
	policy *Policy
	facts  *facts.Input
	input  func() *ast.Term // made only if some rule reads it
	data   ast.Object
	broken string // why the repository's policy was left out

	loosened []loosening
}

// settings is data.settings.
type settings struct {
	Operator   config.Policy `json:"operator" doc:"The operator's settings."`
	Repository config.Tuning `json:"repository" doc:"The repository's settings."`
}

func newEvaluation(p *Policy, in *facts.Input) *evaluation {
	lists, columns := p.pack.lists()
	return &evaluation{
		policy: p, facts: in,
		data: ast.NewObject(
			ast.Item(ast.StringTerm("settings"), toTerm(reflect.ValueOf(settings{p.settings, p.repository.settings}))),
			ast.Item(ast.StringTerm("lists"), lists), ast.Item(ast.StringTerm("tables"), columns),
		),
		input: sync.OnceValue(func() *ast.Term { return toTerm(reflect.ValueOf(in)) }),
	}
}

func (e *evaluation) withDeadline(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeoutCause(ctx, e.policy.deadline,
		&config.LimitError{What: "the policy took too long", Setting: "evaluation", Limit: e.policy.deadline})
}

// repositoryFindings has a deadline of its own, so that the repair of a rule
// that never ends can still be judged.
func (e *evaluation) repositoryFindings(ctx context.Context) ([]*ast.Term, error) {
	if err := e.policy.repository.broken; err != nil {
		return nil, err
	}
	ctx, cancel := e.withDeadline(ctx)
	defer cancel()
	return e.customFindings(ctx, e.policy.repository.rules)
}

func (e *evaluation) customFindings(ctx context.Context, rules *custom) ([]*ast.Term, error) {
	compiled, err := rules.program()
	if err != nil {
		return nil, err
	}
	return e.findings(ctx, compiled.program, compiled.findings)
}

func (e *evaluation) packFindings(ctx context.Context, groups []string) ([]*ast.Term, error) {
	if len(groups) == 0 {
		return nil, nil
	}
	compiled, err := e.policy.pack.program(groups)
	if err != nil {
		return nil, err
	}
	refs := make([]ast.Ref, len(groups))
	for i, name := range groups {
		refs[i] = compiled.compiler.Modules[name].Package.Path.Append(ast.StringTerm("findings"))
	}
	return e.findings(ctx, compiled, refs)
}

// findings returns the members of the sets at refs, each checked for its form.
func (e *evaluation) findings(ctx context.Context, compiled *program, refs []ast.Ref) ([]*ast.Term, error) {
	var all []*ast.Term
	cache := topdown.NewVirtualCache()
	for _, ref := range refs {
		value, err := compiled.query(ctx, ref, queryContext{input: e.input(), data: e.data, cache: cache})
		if err != nil {
			return nil, err
		}
		var set ast.Set
		if value != nil {
			set, _ = value.Value.(ast.Set)
		}
		if set == nil {
			return nil, fmt.Errorf("%s is not a set; write each rule as \"findings contains ... if\"", ref)
		}
		for _, term := range set.Slice() {
			if _, err := readFinding(term); err != nil {
				return nil, fmt.Errorf("%s: %w", ref, err)
			}
		}
		all = append(all, set.Slice()...)
	}
	return all, nil
}

// decide adds the findings of the pack and the operator to the repository's.
func (e *evaluation) decide(ctx context.Context, fromRepository []*ast.Term) (facts.Decision, error) {
	if err := checkInput(e.facts); err != nil {
		return facts.Decision{}, err
	}
	ctx, cancel := e.withDeadline(ctx)
	defer cancel()
	fromPack, err := e.packFindings(ctx, e.policy.pack.groupsFor(e.facts))
	if err != nil {
		return facts.Decision{}, err
	}
	fromOperator, err := e.customFindings(ctx, e.policy.operator)
	if err != nil && ctx.Err() == nil {
		err = operatorError(err)
	}
	if err != nil {
		return facts.Decision{}, err
	}
	return e.tune(ctx, slices.Concat(fromPack, fromOperator, fromRepository))
}

func checkInput(in *facts.Input) error {
	switch {
	case in.Version > facts.Version:
		return fmt.Errorf("the policy's input has version %d, and this git-escrow reads version %d; upgrade it", in.Version, facts.Version)
	case in.Kind == facts.KindRequest && in.Request == nil:
		return errors.New("the policy's input lacks the request")
	}
	return nil
}

// tune has Rego apply the settings to the findings and give the verdict.
func (e *evaluation) tune(ctx context.Context, findings []*ast.Term) (facts.Decision, error) {
	var locked []string
	if len(e.policy.repository.settings.Rules) > 0 {
		locked = lockedRules(e.policy.pack.sources, e.policy.operator.sources)
	}
	value, err := e.ask(ctx, "decision", findings, locked)
	if err != nil {
		return facts.Decision{}, err
	}
	verdict, _ := value.Get(ast.StringTerm("verdict")).Value.(ast.String)
	decision := facts.Decision{Verdict: facts.Verdict(verdict), Findings: []facts.Finding{}}
	for _, term := range value.Get(ast.StringTerm("findings")).Value.(ast.Set).Slice() {
		finding, err := readFinding(term)
		if err != nil {
			return facts.Decision{}, err
		}
		decision.Findings = append(decision.Findings, finding)
	}
	decision.Findings = sortFindings(decision.Findings)
	return decision, nil
}

// ask returns a rule of the decision's package.
func (e *evaluation) ask(ctx context.Context, rule string, findings []*ast.Term, locked []string) (*ast.Term, error) {
	decider, err := e.policy.pack.decider()
	if err != nil {
		return nil, err
	}
	input := ast.ObjectTerm(
		ast.Item(ast.StringTerm("findings"), ast.ArrayTerm(findings...)),
		ast.Item(ast.StringTerm("kind"), stringTerm(string(e.facts.Kind))),
		ast.Item(ast.StringTerm("locked"), toTerm(reflect.ValueOf(locked))),
		ast.Item(ast.StringTerm("broken"), stringTerm(e.broken)),
		ast.Item(ast.StringTerm("loosened"), toTerm(reflect.ValueOf(e.loosened))),
	)
	ref := decider.compiler.Modules[decisionFile].Package.Path.Append(ast.StringTerm(rule))
	value, err := decider.query(ctx, ref, queryContext{input: input, data: e.data})
	if err == nil && value == nil {
		err = errors.New("the policy gave no verdict")
	}
	return value, err
}

// readFinding refuses a finding of the wrong form, which must not pass for none.
func readFinding(term *ast.Term) (facts.Finding, error) {
	f := facts.Finding{When: facts.AtPush}
	var path string
	object, ok := term.Value.(ast.Object)
	if !ok {
		return f, fmt.Errorf("a finding must be an object with a rule, a verdict and a message, and is %s", term)
	}
	texts := map[ast.Value]*string{
		ast.String("rule"): &f.Rule, ast.String("verdict"): (*string)(&f.Verdict), ast.String("message"): &f.Message,
		ast.String("path"): &path, ast.String("job"): &f.Job, ast.String("commit"): &f.Commit, ast.String("next"): &f.Next,
		ast.String("loosens"): &f.Loosens, ast.String("when"): &f.When,
	}
	err := object.Iter(func(key, value *ast.Term) error {
		name, _ := key.Value.(ast.String)
		if s, ok := value.Value.(ast.String); ok && texts[name] != nil {
			*texts[name] = string(s)
			return nil
		}
		if n, ok := value.Value.(ast.Number); ok && name == "line" {
			f.Line, _ = n.Int()
			return nil
		}
		return fmt.Errorf("a finding cannot have %s: %s; it has rule, verdict, message, path, job, commit, next and when as strings, and line as a number", key, value)
	})
	switch {
	case err != nil:
		return f, err
	case f.Rule == "" || f.Message == "":
		return f, fmt.Errorf("a finding needs a rule and a message, and is %s", term)
	case f.Verdict != facts.Hold && f.Verdict != facts.Deny && f.Verdict != "off":
		return f, fmt.Errorf("the rule %q has the verdict %q; a rule can only hold or deny", f.Rule, f.Verdict)
	case f.When != facts.AtPush && f.When != facts.AtMerge:
		return f, fmt.Errorf("the rule %q has %q for when; it can only be \"push\" or \"merge\"", f.Rule, f.When)
	}
	return f, f.Path.UnmarshalText([]byte(path))
}

// sortFindings sorts findings, and drops those of the net change that only repeat a commit's.
// The two may differ in when they matter, and then the earlier time stands.
func sortFindings(findings []facts.Finding) []facts.Finding {
	same := func(a, b facts.Finding) int {
		// "deny" sorts before "hold".
		return cmp.Or(cmp.Compare(a.Verdict, b.Verdict), cmp.Compare(a.Path, b.Path),
			strings.Compare(a.Rule, b.Rule), strings.Compare(a.Job, b.Job), strings.Compare(a.Message, b.Message))
	}
	slices.SortFunc(findings, func(a, b facts.Finding) int {
		return cmp.Or(same(a, b), strings.Compare(b.Commit, a.Commit), strings.Compare(b.When, a.When), cmp.Compare(a.Line, b.Line), strings.Compare(a.Next, b.Next))
	})
	kept := findings[:0]
	for _, f := range findings {
		if n := len(kept); n == 0 || f.Commit != "" || kept[n-1].Commit == "" || same(kept[n-1], f) != 0 {
			kept = append(kept, f)
		} else if f.When == facts.AtPush {
			kept[n-1].When = facts.AtPush
		}
	}
	return kept
}
