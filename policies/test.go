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
// built-ins, the schema and the strictness of a real evaluation.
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
		name := rule.Head.Ref()[0].String()
		if !strings.HasPrefix(name, "test_") {
			continue
		}
		result := TestResult{Name: name, Place: fmt.Sprintf("%s:%d", file, rule.Location.Row)}
		if seen[name] {
			// Rego would pass both if either held.
			result.Failure = errors.New("another test has this name")
		} else {
			result.Printed, result.Failure = e.runTest(ctx, compiled, module.Package.Path.Append(ast.StringTerm(name)), tracer)
		}
		results, seen[name] = append(results, result), true
	}
	return results
}

func (e *evaluation) runTest(ctx context.Context, compiled *program, ref ast.Ref, tracer topdown.QueryTracer) (printed string, failure error) {
	ctx, cancel := e.withDeadline(ctx)
	defer cancel()
	var out strings.Builder
	value, err := compiled.query(ctx, ref, scene{settings: e.settings, adjust: func(q *topdown.Query) {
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
