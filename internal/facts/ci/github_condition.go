package ci

import (
	"slices"
	"strings"

	"github.com/rhysd/actionlint"

	"example.com/git-escrow/internal/facts/match"
)

// A condition is the value of an "if" key.
type condition struct {
	expression
	always, never bool
}

func parseCondition(n *node) condition {
	if n.empty() {
		return condition{}
	}
	t := parseTemplate(n.text)
	var c condition
	switch {
	case len(t.expressions) == 0:
		c.expression = parseExpression(n.text)
	case len(t.expressions) == 1 && strings.Join(t.texts, "") == "":
		c.expression = t.expressions[0]
	default: // text around an expression makes a string, and a string is true
		return condition{expression: expression{source: canonical(n.text)}, always: true}
	}
	c.always, c.never = constant(c.tree)
	return c
}

// constant reports whether an expression is true, or false, whatever the event.
func constant(n actionlint.ExprNode) (always, never bool) {
	switch n := n.(type) {
	case *actionlint.BoolNode:
		return n.Value, !n.Value
	case *actionlint.IntNode:
		return n.Value != 0, n.Value == 0
	case *actionlint.StringNode:
		return n.Value != "", n.Value == ""
	case *actionlint.NullNode:
		return false, true
	case *actionlint.NotOpNode:
		never, always = constant(n.Operand)
	case *actionlint.CompareOpNode:
		same := strings.EqualFold(format(n.Left), format(n.Right))
		if n.Kind.IsEqualityOp() && (same || isLiteral(n.Left) && isLiteral(n.Right)) {
			always = same == (n.Kind == actionlint.CompareOpNodeKindEq)
			return always, !always
		}
	case *actionlint.LogicalOpNode:
		leftAlways, leftNever := constant(n.Left)
		rightAlways, rightNever := constant(n.Right)
		if n.Kind == actionlint.LogicalOpNodeKindOr {
			return leftAlways || rightAlways, leftNever && rightNever
		}
		return leftAlways && rightAlways, leftNever || rightNever
	}
	return always, never
}

func isLiteral(n actionlint.ExprNode) bool {
	return len(expression{tree: n}.references()) == 0 && !strings.Contains(format(n), "(")
}

// trustedActor returns the context by which a condition lets a bot in. It names
// whoever acted last, which an outsider can get a bot to do.
func trustedActor(n actionlint.ExprNode) string {
	var operands []actionlint.ExprNode
	switch n := n.(type) {
	case *actionlint.LogicalOpNode:
		if found := trustedActor(n.Left); found != "" {
			return found
		}
		return trustedActor(n.Right)
	case *actionlint.CompareOpNode:
		if n.Kind == actionlint.CompareOpNodeKindEq {
			operands = []actionlint.ExprNode{n.Left, n.Right}
		}
	case *actionlint.FuncCallNode:
		operands = n.Args
	}
	isBot := func(n actionlint.ExprNode) bool {
		return match.Part(strings.ToLower(format(n)), "bot renovate")
	}
	for _, operand := range operands {
		name := format(operand)
		if match.Is(name, "github.actor github.triggering_actor github.event.sender.login") && slices.ContainsFunc(operands, isBot) {
			return name
		}
	}
	return ""
}
