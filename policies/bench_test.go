package policies

import (
	"fmt"
	"testing"

	"example.com/git-escrow/internal/config"
	"example.com/git-escrow/internal/facts"
	"example.com/git-escrow/internal/text"
)

// push returns an agent's new branch that adds some ordinary files.
func push(paths int, more ...facts.Change) *facts.Input {
	in := &facts.Input{
		Version: facts.Version, Kind: facts.KindPush, Actor: facts.Actor{Name: "agent", Agent: true},
		Update:  &facts.Update{Ref: "refs/heads/topic", Kind: "create", DefaultRef: "refs/heads/main", Type: "commit", Peeled: "commit"},
		Changes: more,
	}
	for i := range paths {
		in.Changes = append(in.Changes, added(fmt.Sprintf("src/d%d/f%d.go", i/100, i)))
	}
	return in
}

func added(path string) facts.Change {
	return facts.Change{Path: text.Raw(path), Folded: path, Commit: "c0ffee", Net: true, Status: "added", NewMode: "100644", NewBlob: path}
}

func editedPackage() facts.Change {
	change := added("package.json")
	change.Manifest = &facts.Manifest{Role: "package", Entries: []facts.Entry{{Kind: "dependency", Name: "ms", Status: "added"}}}
	return change
}

// BenchmarkFirstEvaluation is what a hook pays: nothing is parsed yet.
func BenchmarkFirstEvaluation(b *testing.B) {
	person := push(3)
	person.Actor.Agent = false
	for name, in := range map[string]*facts.Input{"person": person, "agent": push(3), "manifest": push(3, editedPackage()), "whole-pack": nil} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				p := newBase(newPack(embeddedSources(false), builtIn().tables), nil, "", config.Policy{}, config.Default().Limits.Evaluation.Duration).policy(nil)
				err := error(nil)
				if p.Digest(); in == nil {
					err = p.Compile(b.Context())
				} else {
					_, err = p.Evaluate(b.Context(), in)
				}
				if err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}

// BenchmarkPaths has a change for most groups of rules, so that each looks at every path.
func BenchmarkPaths(b *testing.B) {
	busy := added("a.bin")
	busy.Binary, busy.Secrets, busy.Hidden = true, []facts.Secret{{Rule: "jwt", Weak: true}}, []facts.Hidden{{Kind: "tag"}}
	gone := facts.Change{Path: "old", Folded: "old", Status: "deleted", Net: true}
	p := defaultPolicy(b)
	for _, paths := range []int{10_000, 100_000} {
		outside := push(paths)
		outside.Task = &facts.Task{Scope: facts.Scope{Paths: []string{"docs/"}}}
		for name, in := range map[string]*facts.Input{"plain": push(paths), "all-held": outside, "busy": push(paths, busy, gone, editedPackage(), added(".escrow/x"))} {
			b.Run(fmt.Sprintf("%s-%d", name, paths), func(b *testing.B) {
				for b.Loop() {
					if _, err := p.Evaluate(b.Context(), in); err != nil {
						b.Fatal(err)
					}
				}
			})
		}
	}
}
