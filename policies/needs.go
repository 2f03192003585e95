package policies

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"example.com/git-escrow/internal/config"
	"example.com/git-escrow/internal/facts"
)

// A subject is all that a rule can read.
type subject struct {
	facts.Input
	Settings settings `json:"settings" doc:"The settings that tune the rules."`
}

// settings is data.settings.
type settings struct {
	Operator   config.Policy `json:"operator" doc:"The operator's settings."`
	Repository config.Tuning `json:"repository" doc:"The repository's settings."`
}

// needs says without which facts a group of rules finds nothing. It is the
// group's first line, in which a comma is "or" and an ampersand "and":
//
//	# needs: update & actor.agent, changes.status=deleted, changes.folded=.escrow*
type needs [][]need

// A need is a path through the subject and its arrays. It is met by any value
// that is not empty, or with "=" by that text, where a "*" at either end stands
// for anything.
type need struct {
	path             [][]int // for each step, the index of a struct field
	text             string
	anyStart, anyEnd bool
}

func parseNeeds(source string) (needs, error) {
	first, _, _ := strings.Cut(source, "\n")
	list, ok := strings.CutPrefix(first, "# needs:")
	if !ok {
		return nil, errors.New(`the first line does not start with "# needs:"`)
	}
	var choices needs
	for choice := range strings.SplitSeq(list, ",") {
		var all []need
		for written := range strings.SplitSeq(choice, "&") {
			n, err := parseNeed(strings.TrimSpace(written))
			if err != nil {
				return nil, err
			}
			all = append(all, n)
		}
		choices = append(choices, all)
	}
	return choices, nil
}

func parseNeed(written string) (n need, err error) {
	path, text, _ := strings.Cut(written, "=")
	text, n.anyStart = strings.CutPrefix(text, "*")
	n.text, n.anyEnd = strings.CutSuffix(text, "*")
	t := reflect.TypeFor[subject]()
	for name := range strings.SplitSeq(path, ".") {
		for t.Kind() == reflect.Pointer || t.Kind() == reflect.Slice {
			t = t.Elem()
		}
		known := fieldsOf(t)
		i := slices.IndexFunc(known, func(f field) bool { return f.name == name })
		if i < 0 {
			return n, fmt.Errorf("it needs %q, and there is no such fact", path)
		}
		n.path, t = append(n.path, known[i].Index), known[i].Type
	}
	return n, nil
}

func (s *subject) meets(choices needs) bool {
	unmet := func(n need) bool { return !n.metBy(reflect.ValueOf(s).Elem(), n.path) }
	return slices.ContainsFunc(choices, func(all []need) bool { return !slices.ContainsFunc(all, unmet) })
}

func (n need) metBy(v reflect.Value, path [][]int) bool {
	there := len(path) == 0 && n.text == ""
	switch kind := v.Kind(); {
	case there && (kind == reflect.Slice || kind == reflect.Map):
		return v.Len() > 0
	case there:
		return !v.IsZero()
	case kind == reflect.Pointer:
		return !v.IsNil() && n.metBy(v.Elem(), path)
	case kind == reflect.Slice:
		for i := range v.Len() {
			if n.metBy(v.Index(i), path) {
				return true
			}
		}
		return false
	case len(path) > 0:
		return n.metBy(v.FieldByIndex(path[0]), path[1:])
	case kind != reflect.String:
		return fmt.Sprint(v) == n.text
	case n.anyStart && n.anyEnd:
		return strings.Contains(v.String(), n.text)
	case n.anyStart:
		return strings.HasSuffix(v.String(), n.text)
	case n.anyEnd:
		return strings.HasPrefix(v.String(), n.text)
	}
	return v.String() == n.text
}
