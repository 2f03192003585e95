package ci_test

import (
	"testing"

	"example.com/git-escrow/internal/facts"
)

func TestPosingAsTheCheckHoldsThePush(t *testing.T) {
	const matrix = "\n    strategy:\n      matrix: "
	b := newRig(t)
	for job, held := range map[string]bool{
		"name: Git-Escrow/merge":           true,
		"name: ${{ vars.NAME }}":           true,
		"name: git-${{ github.head_ref }}": true,
		"permissions: {statuses: write}":   true,
		"permissions: {checks: write}":     true,
		"name: Test ${{ vars.NAME }}":      false,

		"name: ${{ matrix.a }}/${{ matrix.b }}" + matrix + "{a: [git-escrow], b: [merge]}": true,
		"name: ${{ matrix.a }}" + matrix + "${{ fromJSON(vars.ALL) }}":                     true,
		"name: ${{ matrix.a }}\n    strategy: ${{ fromJSON(vars.ALL) }}":                   true,
		"name: ${{ matrix.a || 'git-escrow/merge' }}" + matrix + "{b: [1]}":                true,
		"name: ${{ matrix.a || vars.NAME }}" + matrix + "{b: [1]}":                         true,
		"name: ${{ matrix.a == 1 }}${{ github.job }}" + matrix + "{b: [1]}":                true,
		"name: ${{ matrix.a || matrix.b }}" + matrix + "{b: [1]}":                          false,
		"name: ${{ matrix.a }}" + matrix + "{a: [lint, merge]}":                            false,
	} {
		found := b.judge(t, b.facts(t, nil, in(test, runner, runner+"    "+job+"\n")))
		if len(found) > 0 != held || held && found[0].When != facts.AtPush {
			t.Errorf("%s: %v", job, found)
		}
	}
}
