package policies

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/open-policy-agent/opa/v1/ast"
	"github.com/open-policy-agent/opa/v1/storage"
	"github.com/open-policy-agent/opa/v1/storage/inmem"
	"github.com/open-policy-agent/opa/v1/topdown"
)

// A program is compiled Rego. Programs share nothing, so that a rule in one
// cannot change what a rule in another finds.
type program struct{ compiler *ast.Compiler }

func parse(name, source string, annotations bool) (*ast.Module, error) {
	module, err := ast.ParseModuleWithOpts(name, source, ast.ParserOptions{
		RegoVersion: ast.RegoV1, Capabilities: capabilities(), ProcessAnnotation: annotations,
	})
	return module, plainError(err)
}

func newCompiler() *ast.Compiler {
	return ast.NewCompiler().WithCapabilities(capabilities()).WithDefaultRegoVersion(ast.RegoV1)
}

func compile(compiler *ast.Compiler, modules map[string]*ast.Module) (*program, error) {
	if compiler.Compile(modules); compiler.Failed() {
		return nil, plainError(compiler.Errors)
	}
	return &program{compiler}, nil
}

// plainError gives each of OPA's errors one line: the place, then the problem.
func plainError(err error) error {
	var all ast.Errors
	if !errors.As(err, &all) {
		return err
	}
	var lines []string
	for _, e := range all {
		line := e.Message
		if wrong, ok := e.Details.(*ast.RefErrInvalidDetail); ok && len(wrong.OneOf) > 0 {
			line = fmt.Sprintf("there is no field %s; the fields are %s", wrong.Ref[wrong.Pos], joinValues(wrong.OneOf))
		}
		if e.Location != nil {
			line = fmt.Sprintf("%s:%d: %s", e.Location.File, e.Location.Row, line)
		}
		lines = append(lines, line)
	}
	return errors.New(strings.Join(lines, "; "))
}

func joinValues(values []ast.Value) string {
	words := make([]string, len(values))
	for i, value := range values {
		words[i] = strings.Trim(value.String(), `"`)
	}
	return strings.Join(words, ", ")
}

// A queryContext is what a query runs against.
type queryContext struct {
	input  *ast.Term
	data   ast.Object
	cache  topdown.VirtualCache // shared by the queries of one program
	adjust func(*topdown.Query)
}

// query returns the value of a rule, or nil if it is undefined.
func (p *program) query(ctx context.Context, ref ast.Ref, s queryContext) (value *ast.Term, err error) {
	const result = ast.Var("result")
	body := ast.NewBody(ast.Equality.Expr(ast.NewTerm(ref), ast.NewTerm(result)))
	err = p.solve(ctx, body, s, func(found topdown.QueryResult) { value = found[result] })
	return value, err
}

// solve visits each solution of a compiled body. An error of a built-in is an
// error here: by default OPA would let the rule go quiet.
func (p *program) solve(ctx context.Context, body ast.Body, s queryContext, visit func(topdown.QueryResult)) error {
	store := inmem.NewFromASTObject(s.data)
	cancel := topdown.NewCancel()
	defer context.AfterFunc(ctx, cancel.Cancel)()

	err := storage.Txn(ctx, store, storage.TransactionParams{}, func(txn storage.Transaction) error {
		query := topdown.NewQuery(body).
			WithCompiler(p.compiler).WithStore(store).WithTransaction(txn).WithInput(s.input).
			WithBuiltins(ownBuiltins()).WithStrictBuiltinErrors(true).WithCancel(cancel).WithVirtualCache(s.cache)
		if s.adjust != nil {
			s.adjust(query)
		}
		return query.Iter(ctx, func(found topdown.QueryResult) error {
			visit(found)
			return nil
		})
	})
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}
