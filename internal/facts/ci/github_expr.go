package ci

import (
	"fmt"
	"strings"

	"github.com/rhysd/actionlint"

	"example.com/git-escrow/internal/facts/match"
)

// maxExpression is GitHub's own limit. It also bounds the parser's recursion.
const maxExpression = 21000

// An expression is what stands between ${{ and }}.
type expression struct {
	tree   actionlint.ExprNode // nil if it does not parse
	source string
}

// A template is text with expressions in it: texts[i] comes before expressions[i].
type template struct {
	texts       []string
	expressions []expression
}

func parseTemplate(s string) template {
	var t template
	for {
		before, rest, found := strings.Cut(s, "${{")
		t.texts = append(t.texts, before)
		if !found {
			return t
		}
		source, after := cutExpression(rest)
		t.expressions, s = append(t.expressions, parseExpression(source)), after
	}
}

// cutExpression finds the closing braces as the runner does: outside quotes.
func cutExpression(s string) (source, rest string) {
	quoted := false
	for i := range len(s) {
		if s[i] == '\'' {
			quoted = !quoted
		} else if !quoted && strings.HasPrefix(s[i:], "}}") {
			return s[:i], s[i+2:]
		}
	}
	return s, ""
}

func parseExpression(source string) expression {
	e := expression{source: source}
	if len(source) <= maxExpression {
		if tree, err := actionlint.NewExprParser().Parse(actionlint.NewExprLexer(source + "}}")); err == nil && depthOf(tree) <= maxDepth {
			e.tree = tree
		}
	}
	return e
}

func depthOf(tree actionlint.ExprNode) (deepest int) {
	depth := 0
	actionlint.VisitExprNode(tree, func(_, _ actionlint.ExprNode, entering bool) {
		if entering {
			depth++
		} else {
			depth--
		}
		deepest = max(deepest, depth)
	})
	return deepest
}

// canonical gives text with expressions its one spelling: spacing, the case of
// names, and brackets in place of dots make no difference.
func canonical(s string) string {
	if !strings.Contains(s, "${{") {
		return s
	}
	t := parseTemplate(s)
	var out strings.Builder
	for i, e := range t.expressions {
		out.WriteString(t.texts[i] + "${{ " + e.String() + " }}")
	}
	return out.String() + t.texts[len(t.expressions)]
}

func (e expression) String() string {
	if e.tree == nil {
		return e.source
	}
	return format(e.tree)
}

func format(n actionlint.ExprNode) string {
	switch n := n.(type) {
	case *actionlint.VariableNode:
		return strings.ToLower(n.Name)
	case *actionlint.StringNode:
		return "'" + strings.ReplaceAll(n.Value, "'", "''") + "'"
	case *actionlint.ObjectDerefNode:
		return format(n.Receiver) + "." + strings.ToLower(n.Property)
	case *actionlint.ArrayDerefNode:
		return format(n.Receiver) + ".*"
	case *actionlint.IndexAccessNode:
		if name, ok := n.Index.(*actionlint.StringNode); ok && !strings.ContainsAny(name.Value, " .*[]()'") {
			return format(n.Operand) + "." + strings.ToLower(name.Value)
		}
		return format(n.Operand) + "[" + format(n.Index) + "]"
	case *actionlint.NotOpNode:
		return "(!" + format(n.Operand) + ")"
	case *actionlint.CompareOpNode:
		return fmt.Sprintf("(%s %s %s)", format(n.Left), n.Kind, format(n.Right))
	case *actionlint.LogicalOpNode:
		return fmt.Sprintf("(%s %s %s)", format(n.Left), n.Kind, format(n.Right))
	case *actionlint.FuncCallNode:
		var args []string
		for _, arg := range n.Args {
			args = append(args, format(arg))
		}
		return strings.ToLower(n.Callee) + "(" + strings.Join(args, ", ") + ")"
	}
	return strings.ToLower(n.Token().Value)
}

// A reference is an expression's use of a context, such as github.event.issue.title.
// A part that is computed is "?".
type reference struct {
	name  string
	flows bool // its value can end up in the result, and is not only tested
}

func (e expression) references() (all []reference) {
	var visit func(n actionlint.ExprNode, flows bool, suffix string)
	visit = func(n actionlint.ExprNode, flows bool, suffix string) {
		switch n := n.(type) {
		case *actionlint.VariableNode:
			all = append(all, reference{strings.ToLower(n.Name) + suffix, flows})
		case *actionlint.ObjectDerefNode:
			visit(n.Receiver, flows, "."+strings.ToLower(n.Property)+suffix)
		case *actionlint.ArrayDerefNode:
			visit(n.Receiver, flows, ".*"+suffix)
		case *actionlint.IndexAccessNode:
			part := "?"
			if name, ok := n.Index.(*actionlint.StringNode); ok {
				part = strings.ToLower(name.Value)
			}
			visit(n.Operand, flows, "."+part+suffix)
			visit(n.Index, false, "")
		case *actionlint.NotOpNode:
			visit(n.Operand, false, "")
		case *actionlint.CompareOpNode:
			visit(n.Left, false, "")
			visit(n.Right, false, "")
		case *actionlint.LogicalOpNode:
			visit(n.Left, flows && n.Kind == actionlint.LogicalOpNodeKindOr, suffix)
			visit(n.Right, flows, suffix)
		case *actionlint.FuncCallNode:
			for _, arg := range n.Args {
				visit(arg, flows && !match.Is(strings.ToLower(n.Callee), "contains startswith endswith hashfiles"), "")
			}
		}
	}
	visit(e.tree, true, "")
	return all
}

// values returns the contexts whose values can end up in s.
func values(s string) (names []string) {
	for _, e := range parseTemplate(s).expressions {
		names = append(names, e.values()...)
	}
	return names
}

func (e expression) values() (names []string) {
	for _, r := range e.references() {
		if r.flows {
			names = append(names, r.name)
		}
	}
	return names
}

// literals returns the strings that an expression can give as they are written,
// and whether it only chooses among such strings and contexts.
func (e expression) literals() (texts []string, plain bool) {
	switch n := e.tree.(type) {
	case *actionlint.StringNode:
		return []string{n.Value}, true
	case *actionlint.LogicalOpNode:
		texts, plain = expression{tree: n.Right}.literals()
		if n.Kind == actionlint.LogicalOpNodeKindOr {
			left, leftPlain := expression{tree: n.Left}.literals()
			return append(left, texts...), plain && leftPlain
		}
		return texts, plain
	case *actionlint.ObjectDerefNode, *actionlint.IndexAccessNode:
		return nil, !strings.Contains(format(n), "(")
	}
	return nil, false
}
