package policies

import (
	"strings"
	"testing"
)

const listRule = `package own

import data.escrow.lib

findings contains lib.hold("fixture", change, "is a fixture") if {
	some change in input.changes
	escrow.match_path(data.lists.fixture_paths, change.path)
	data.tables.fixture_paths[0][0] == data.lists.fixture_paths[0]
}
`

func TestASnapshotReplaysItsOwnLists(t *testing.T) {
	p, in := mustLoad(t, map[string]string{"policy/own.rego": listRule}), push(0, added("samples/a"))
	wantOutcome(t, p, in, "hold: fixture")

	earlier, err := Restore([]byte(strings.ReplaceAll(string(p.Snapshot()), ",samples}", "}")))
	if err != nil || earlier.Digest() == p.Digest() {
		t.Fatalf("the digest leaves out the lists, or: %v", err)
	}
	wantOutcome(t, earlier, in, "allow:")
}

func TestAMisspeltListIsAnError(t *testing.T) {
	p := mustLoad(t, map[string]string{"policy/own.rego": strings.Replace(listRule, "fixture_paths", "fixture_path", 1)})
	wantError(t, p.Compile(t.Context()), `there is no list "fixture_path"`)

	whole, err := builtIn().program(builtIn().groupNames())
	if err == nil {
		err = builtIn().tables.checkRefs(whole)
	}
	if err != nil {
		t.Error(err)
	}
}
