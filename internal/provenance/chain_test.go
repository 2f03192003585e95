package provenance

import (
	"strings"
	"testing"

	"example.com/git-escrow/attest"
	"example.com/git-escrow/internal/git"
	"example.com/git-escrow/testrepos"
)

func TestOnlyValidlySignedAdditionsPass(t *testing.T) {
	for _, format := range []string{"sha1", "sha256"} {
		origin, _ := testrepos.NewProject(t, t.TempDir(), "--object-format="+format)
		repo, main, key := git.At(origin.Dir), origin.Tip("refs/heads/main"), attest.NewKey()
		add := func(parent string, signer *attest.Key, p attest.Predicate) string {
			bundle, _ := attest.Sign(signer, &p)
			tip, err := AppendLink(repo.Writer(main), parent, &attest.Attestation{Predicate: p, Key: key.Public(), Bundle: bundle})
			if err != nil {
				t.Fatal(err)
			}
			return tip
		}
		p := attest.Predicate{Ref: "refs/heads/main", New: main, Type: "commit"}
		name, first := ChainRef(key.Public(), p.Ref), add("", key, p)
		second := add(first, key, p)
		origin.Git("update-ref", name, second)
		origin.Git("fsck", "--strict")
		extra := origin.Feed(origin.Git("ls-tree", second)+"\n040000 tree "+origin.Git("rev-parse", "main^{tree}")+"\tz\n", "mktree")
		raw := origin.Git("cat-file", "commit", second) + "\n"
		rewritten := func(old, new string) string {
			return origin.Feed(strings.Replace(raw, old, new, 1), "hash-object", "-w", "-t", "commit", "--stdin")
		}

		objects := repo.Objects(t.Context())
		defer objects.Close()
		if added, err := newChecker(objects).Check(name, "", second); err != nil || len(added) != 2 {
			t.Fatalf("%s: %d added, %v", format, len(added), err)
		}
		for what, tip := range map[string]string{
			"a deletion":         "",
			"a new start":        add("", key, attest.Predicate{Ref: p.Ref, Old: main}),
			"a forged bundle":    add(first, attest.NewKey(), p),
			"another ref's":      add(first, key, attest.Predicate{Ref: "refs/heads/other"}),
			"an ordinary commit": main,
			"a blob":             origin.Git("rev-parse", "main:README.md"),
			"another file":       rewritten(origin.Git("rev-parse", second+"^{tree}"), extra),
			"a second parent":    rewritten("author ", "parent "+main+"\nauthor "),
			"a message":          rewritten("Attestation", "A secret"),
		} {
			if _, err := newChecker(objects).Check(name, first, tip); err == nil {
				t.Errorf("%s: %s passed", format, what)
			}
		}
		forged := add(second, attest.NewKey(), p)
		if found, err := ReadChains(objects, []string{forged, main, second}, []attest.Verifier{key.Public()}); err != nil || len(found) != 2 {
			t.Errorf("%s: read %d attestations, %v", format, len(found), err)
		}
	}
}
