package policies

import (
	"fmt"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestAFailingTestNeverPasses(t *testing.T) {
	results, err := mustLoad(t, map[string]string{"policy/a_test.rego": `package a_test

test_true if true

test_false := false

test_twice if true

test_twice if false

test_cases[name] if {
	some name, n in {"one": 1, "two": 2}
	n < 2
}

test_no_cases[name] if some name in set()

test_error if not regex.match(concat("", ["("]), "")
`}).Test(t.Context())
	var got []string
	for _, result := range results {
		got = append(got, fmt.Sprint(result.Name, " ", result.Failure == nil))
	}
	want := []string{
		"test_true true", "test_false false", "test_twice true", "test_twice false",
		"test_cases.one true", "test_cases.two false", "test_no_cases false", "test_error false",
	}
	if diff := cmp.Diff(want, got); diff != "" || err != nil {
		t.Error(diff, err)
	}
}
