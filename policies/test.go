package policies

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/open-policy-agent/opa/v1/ast"
	"github.com/open-policy-agent/opa/v1/topdown"

	"example.com/git-escrow/internal/facts"
)

// A TestResult is the outcome of one rule whose name starts with "test_".
type TestResult struct {
	Name    string
	Place   string // file:line
	Printed string // what it wrote with print
	Failure error  // nil if it passed
}

// Test runs the tests of the operator's and the repository's rules, with the
// built-ins, the schema and the strictness of a real evaluation. OPA's own runner
// would link fifty more packages, which every hook would then start.
func (p *Policy) Test(ctx context.Context) ([]TestResult, error) {
	if err := p.repository.broken; err != nil {
		return nil, err
	}
	var results []TestResult
	e := newEvaluation(p, &facts.Input{})
	for _, rules := range []*custom{p.operator, p.repository.rules} {
		compiled, err := rules.compile(true)
		if err != nil {
			return nil, err
		}
		if compiled.program == nil {
			continue
		}
		for _, name := range slices.Sorted(maps.Keys(compiled.compiler.Modules)) {
			results = append(results, e.runTests(ctx, compiled.program, name, nil)...)
		}
	}
	return results, nil
}

// runTests runs the tests in one file. A tracer may watch them.
func (e *evaluation) runTests(ctx context.Context, compiled *program, file string, tracer topdown.QueryTracer) []TestResult {
	var results []TestResult
	module, seen := compiled.compiler.Modules[file], map[string]bool{}
	for _, rule := range module.Rules {
		if !strings.HasPrefix(rule.Head.Ref()[0].String(), "test_") {
			continue
		}
		place := fmt.Sprintf("%s:%d", file, rule.Location.Row)
		cases, err := e.casesOf(ctx, compiled, rule)
		if err != nil {
			results = append(results, TestResult{Name: rule.Head.Ref()[0].String(), Place: place, Failure: err})
		}
		for _, name := range cases {
			result := TestResult{Name: name.String(), Place: place}
			if seen[result.Name] {
				// Rego would pass both if either held.
				result.Failure = errors.New("another test has this name")
			} else {
				result.Printed, result.Failure = e.runTest(ctx, compiled, module.Package.Path.Extend(name), tracer)
			}
			results, seen[result.Name] = append(results, result), true
		}
	}
	return results
}

// casesOf returns a test's name, or for test_x[name] one for each name that the
// start of its body yields. A case that fails is simply absent from the rule's value.
func (e *evaluation) casesOf(ctx context.Context, compiled *program, rule *ast.Rule) ([]ast.Ref, error) {
	head := rule.Head.Ref()
	unbound, end := head.OutputVars(), 0
	if len(unbound) == 0 {
		return []ast.Ref{head}, nil
	}
	for ; end < len(rule.Body) && len(unbound) > 0; end++ {
		unbound = unbound.Diff(rule.Body[end].Vars(ast.VarVisitorParams{}))
	}
	ctx, cancel := e.withDeadline(ctx)
	defer cancel()
	var cases []ast.Ref
	err := compiled.solve(ctx, rule.Body[:end], queryContext{data: e.data}, func(found topdown.QueryResult) {
		name := head.Copy()
		for i, part := range name {
			if variable, ok := part.Value.(ast.Var); ok && i > 0 {
				name[i] = found[variable]
			}
		}
		cases = append(cases, name)
	})
	if err == nil && len(cases) == 0 {
		err = errors.New("it has no case")
	}
	return cases, err
}

func (e *evaluation) runTest(ctx context.Context, compiled *program, ref ast.Ref, tracer topdown.QueryTracer) (printed string, failure error) {
	ctx, cancel := e.withDeadline(ctx)
	defer cancel()
	var out strings.Builder
	value, err := compiled.query(ctx, ref, queryContext{data: e.data, adjust: func(q *topdown.Query) {
		q.WithPrintHook(topdown.NewPrintHook(&out))
		if tracer != nil {
			q.WithQueryTracer(tracer)
		}
	}})
	if err == nil && (value == nil || !value.Equal(ast.BooleanTerm(true))) {
		err = errors.New("it is not true")
	}
	return out.String(), err
}
