package api

import (
	"maps"
	"reflect"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"example.com/git-escrow/attest"
	"example.com/git-escrow/internal/facts"
)

func TestTheDescriptionMatchesTheCode(t *testing.T) {
	var file struct {
		Paths      map[string]map[string]any
		Components struct {
			Schemas map[string]struct {
				Required   []string
				Properties map[string]any
			}
		}
	}
	if err := yaml.Unmarshal([]byte(description), &file); err != nil {
		t.Fatal(err)
	}
	same := func(what string, described, real []string) {
		slices.Sort(described)
		if slices.Sort(real); !slices.Equal(described, real) {
			t.Errorf("%s: described as %q, and are %q", what, described, real)
		}
	}
	var operations []string
	for path, methods := range file.Paths {
		delete(methods, "parameters")
		for method := range methods {
			operations = append(operations, strings.ToUpper(method)+" "+Prefix+path[1:])
		}
	}
	same("the operations", operations, slices.Collect(maps.Keys((&service{}).operations())))

	for name, value := range map[string]any{
		"Approver": approver{}, "ActionList": actionList{}, "Action": action{}, "Actor": facts.Actor{}, "Finding": facts.Finding{},
		"Patch": patch{}, "Approval": approval{}, "Pass": attest.Pass{}, "Dismissal": dismissal{}, "Link": link{}, "Problem": problem{},
		"Review": statedReview{}, "ReviewOutcome": reviewOutcome{},
	} {
		var fields, required []string
		for _, field := range reflect.VisibleFields(reflect.TypeOf(value)) {
			if tag, _, optional := strings.Cut(field.Tag.Get("json"), ","); tag != "" {
				if fields = append(fields, tag); !optional {
					required = append(required, tag)
				}
			}
		}
		schema := file.Components.Schemas[name]
		same("the fields of "+name, slices.Collect(maps.Keys(schema.Properties)), fields)
		same("the required fields of "+name, schema.Required, required)
	}
}
