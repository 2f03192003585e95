package policies

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/open-policy-agent/opa/v1/ast"

	"example.com/git-escrow/internal/facts"
	"example.com/git-escrow/internal/text/glob"
)

// Wants are the paths whose content rules have asked for: one list of globs for each rule.
type Wants struct {
	Reads  [][]string `json:"reads"`
	Parses [][]string `json:"parses"`
}

// wantsOf reads "reads" and "parses" from METADATA blocks. A rule that looks at
// content which none has asked for is an error, since it would never fire.
func wantsOf(modules map[string]*ast.Module) (w Wants, err error) {
	names := slices.DeleteFunc(slices.Sorted(maps.Keys(modules)), isTest)
	for _, name := range names {
		for _, block := range modules[name].Annotations {
			for key, lists := range map[string]*[][]string{"reads": &w.Reads, "parses": &w.Parses} {
				if written, ok := block.Custom[key]; ok {
					globs, err := globsOf(written)
					if err != nil {
						return w, fmt.Errorf("%s:%d: %s: %w", name, block.Location.Row, key, err)
					}
					*lists = append(*lists, globs)
				}
			}
		}
	}
	for _, name := range names {
		ast.WalkRefs(modules[name], func(ref ast.Ref) bool {
			for i := 1; i+1 < len(ref) && err == nil; i++ {
				if !ref[i].Equal(ast.StringTerm("content")) {
					continue
				}
				const missing = "%s:%d: no rule asks for this content; list its paths as %q under \"custom\" in the rule's METADATA"
				if ref[i+1].Equal(ast.StringTerm("added")) && len(w.Reads)+len(w.Parses) == 0 {
					err = fmt.Errorf(missing, name, ref[i].Location.Row, "reads")
				} else if ref[i+1].Equal(ast.StringTerm("parsed")) && len(w.Parses) == 0 {
					err = fmt.Errorf(missing, name, ref[i].Location.Row, "parses")
				}
			}
			return false
		})
	}
	return w, err
}

func globsOf(written any) (globs []string, err error) {
	list, isList := written.([]any)
	if !isList {
		list = []any{written}
	}
	for _, item := range list {
		pattern, ok := item.(string)
		if !ok {
			return nil, fmt.Errorf("%v is not a glob; write a list such as [\"migrations/\"]", item)
		}
		globs = append(globs, pattern)
	}
	_, err = glob.Paths(globs)
	return globs, err
}

// Wants returns what the operator's and the repository's rules ask for. Rules
// that are broken ask for nothing, and Evaluate reports them.
func (p *Policy) Wants() (w Wants) {
	for _, rules := range []*custom{p.operator, p.repository.rules} {
		if compiled, err := rules.program(); err == nil {
			w.Reads, w.Parses = append(w.Reads, compiled.wants.Reads...), append(w.Parses, compiled.wants.Parses...)
		}
	}
	return w
}

// Fill adds the wanted content to an input. Without a source, it marks what the input lacks as unread.
func (w Wants) Fill(ctx context.Context, in *facts.Input) error {
	if len(w.Reads)+len(w.Parses) == 0 {
		return nil
	}
	reads, parses := anyOf(w.Reads), anyOf(w.Parses)
	var wanted []facts.Want
	for i := range in.Changes {
		c := &in.Changes[i]
		switch parse := parses(c); {
		case !parse && !reads(c):
		case in.Source != nil:
			wanted = append(wanted, facts.Want{Change: c, Parse: parse})
		case c.Content == nil, parse && c.NewBlob != "" && c.Content.Unread == "" && c.Content.Parsed == nil:
			c.Content = &facts.Content{Unread: "is not on record"}
		}
	}
	if len(wanted) == 0 {
		return nil
	} else if err := in.Source.Read(ctx, wanted); err != nil {
		return fmt.Errorf("cannot read the content that the rules ask for: %w", err)
	}
	return nil
}

func anyOf(all [][]string) func(*facts.Change) bool {
	lists := make([]glob.List, len(all))
	for i, globs := range all {
		lists[i], _ = glob.Paths(globs) // globsOf has checked them
	}
	return func(c *facts.Change) bool {
		return slices.ContainsFunc(lists, func(list glob.List) bool { return list.Match(string(c.Path)) || list.Match(c.Folded) })
	}
}
