package ci

import (
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"example.com/git-escrow/internal/facts/match"
)

// A gitlabInput is an input of one use of a file.
type gitlabInput struct {
	values []*node // those that it can have, the usual one first
	sum    string  // of its definition, unless the value is given
}

// A filling is what inputs add to a node besides its text.
type filling struct {
	sum    string   // of their definitions and functions
	others []string // the texts that their other values give
}

// inputs returns the inputs of a file that has a spec. Entry is the include that
// gives them values, or nil where whoever starts the pipeline chooses.
func (g *gitlabReader) inputs(spec, entry *node) map[string]gitlabInput {
	var definitions []field
	for _, from := range spec.exact("include").list() {
		for _, name := range g.filesToInclude(from) {
			for _, document := range g.documents(name) {
				definitions = append(definitions, document.exact("inputs").entries()...)
			}
		}
	}
	inputs := map[string]gitlabInput{}
	for _, f := range append(definitions, spec.exact("inputs").entries()...) {
		if !g.spend(f.value) {
			break
		}
		var values []*node
		for _, choice := range append(f.value.list(), f.value.exact("rules").list()...) {
			if values = append(values, choice.exact("default")); entry == nil {
				values = append(values, choice.exact("options").list()...)
			}
		}
		meaning := slices.DeleteFunc(slices.Clone(f.value.fields), func(f field) bool { return f.key == "description" })
		// An empty value comes last, so that it hides no other.
		slices.SortStableFunc(values, func(a, b *node) int { return min(1, len(b.texts())) - min(1, len(a.texts())) })
		inputs[f.key] = gitlabInput{slices.DeleteFunc(values, func(n *node) bool { return n == nil }), f.value.with(meaning).sum(nil)}
	}
	for _, f := range givenInputs(entry) {
		inputs[f.key] = gitlabInput{values: []*node{f.value}}
	}
	return inputs
}

func givenInputs(entry *node) []field {
	return slices.Concat(entry.exact("with").entries(), entry.exact("inputs").entries())
}

// inputBlock matches $[[ inputs.NAME[0].KEY | FUNCTIONS ]].
var inputBlock = match.Regexp(`\$\[\[\s*inputs\.([^\s|.\[\]]+)((?:\[\d+\]|\.[\w-]+)*)\s*(\|.*?)?\s*\]\]`)

// interpolated returns n with the inputs put into its keys and values.
func (g *gitlabReader) interpolated(n *node, inputs map[string]gitlabInput) *node {
	if g.budget--; g.budget < 0 {
		return n
	} else if n.kind == yaml.ScalarNode {
		return g.interpolatedText(n, inputs)
	}
	out := n.with(mapped(n.fields, func(_ int, f *field) {
		f.key, f.value = g.interpolatedText(&node{text: f.key}, inputs).text, g.interpolated(f.value, inputs)
	}))
	for _, item := range n.items {
		filled := g.interpolated(item, inputs)
		if out.weight += filled.weight; item.kind == yaml.ScalarNode && filled.kind == yaml.SequenceNode {
			out.items, out.filled = append(out.items, filled.items...), &filling{sum: digest(out.inputSum(), filled.inputSum())}
		} else {
			out.items = append(out.items, filled)
		}
	}
	return out
}

func (g *gitlabReader) interpolatedText(n *node, inputs map[string]gitlabInput) *node {
	if !strings.Contains(n.text, "$[[") {
		return n
	}
	out, most := *n, 1
	out.filled = &filling{}
	choices := map[string][]*node{} // by block
	for _, block := range inputBlock().FindAllStringSubmatch(n.text, -1) {
		input := inputs[block[1]]
		out.filled.sum = digest(out.filled.sum, input.sum, block[3])
		values := mapped(input.values, func(_ int, value **node) {
			if g.spend(*value) {
				*value = applied(selected(*value, block[2]), block[3])
			}
		})
		if g.budget < 0 {
			return n
		} else if len(values) > 0 && block[0] == n.text && values[0].kind == yaml.SequenceNode {
			// A block that is the whole value takes the input's type. Every list that it can be counts.
			out.kind, out.text = yaml.SequenceNode, ""
			for _, value := range values {
				out.items, out.weight = append(out.items, value.list()...), out.weight+value.weight
			}
			return &out
		} else if len(values) > 0 && block[0] == n.text && values[0].isMap() {
			return values[0]
		}
		choices[block[0]], most = values, max(most, len(values))
	}
	var texts []string
	for i := 0; i < most && g.budget >= 0; i++ {
		texts = append(texts, inputBlock().ReplaceAllStringFunc(n.text, func(block string) string {
			if values := choices[block]; len(values) > 0 && g.spend(values[i%len(values)]) {
				return strings.Join(values[i%len(values)].texts(), " ")
			}
			return block
		}))
		g.spend(n)
		out.weight += len(texts[i]) / bytesPerNode
	}
	if len(texts) > 0 {
		out.text, out.filled.others = texts[0], texts[1:]
	}
	return &out
}

// selected follows a path such as [0].name as far as it leads.
func selected(value *node, path string) *node {
	for step := range strings.FieldsFuncSeq(path, func(r rune) bool { return strings.ContainsRune("[].", r) }) {
		if i, err := strconv.Atoi(step); err == nil && i >= 0 && i < len(value.items) {
			value = value.items[i]
		} else if below := value.exact(step); below != nil {
			value = below
		}
	}
	return value
}

var inputFunction = match.Regexp(`truncate\(\s*(\d{1,7})\s*,\s*(\d{1,7})\s*\)|split\(\s*["'](.+?)["']\s*\)`)

// applied returns a value after a block's functions. Variables are expanded when
// a script is read, and a value that is escaped is read as if it were not.
func applied(value *node, functions string) *node {
	for _, call := range inputFunction().FindAllStringSubmatch(functions, 3) {
		if value.kind != yaml.ScalarNode {
			break
		}
		out := *value
		if call[3] == "" {
			start, _ := strconv.Atoi(call[1])
			length, _ := strconv.Atoi(call[2])
			runes := []rune(value.text)
			out.text = string(runes[min(start, len(runes)):min(start+length, len(runes))])
		} else {
			out.kind, out.text = yaml.SequenceNode, ""
			for piece := range strings.SplitSeq(value.text, call[3]) {
				if piece = strings.TrimSpace(piece); piece != "" {
					out.items = append(out.items, &node{kind: yaml.ScalarNode, text: piece, file: value.file, line: value.line, weight: 1})
				}
			}
			out.weight += len(out.items)
		}
		value = &out
	}
	return value
}

// inputSum is a digest of the definitions of the inputs that are used at or below n.
func (n *node) inputSum() string {
	var sums []string
	n.walk(func(n *node) {
		if n.filled != nil {
			sums = append(sums, n.filled.sum)
		}
	})
	return digest(set(sums)...)
}
