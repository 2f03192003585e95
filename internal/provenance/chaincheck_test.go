package provenance

import (
	"bytes"
	"fmt"
	"os"
	"strings"
	"testing"

	"example.com/git-escrow/attest"
	"example.com/git-escrow/internal/config"
	"example.com/git-escrow/internal/facts"
	"example.com/git-escrow/internal/git"
	"example.com/git-escrow/internal/text"
	"example.com/git-escrow/testrepos"
)

func newChecker(objects *git.Objects) *ChainChecker {
	return &ChainChecker{Objects: objects, Limits: config.Limits{AttestationSize: 1 << 20}}
}

func TestBundlesAreBoundedAndSearched(t *testing.T) {
	origin, _ := testrepos.NewProject(t, t.TempDir())
	repo, main, key, token := git.At(origin.Dir), origin.Tip("refs/heads/main"), attest.NewKey(), testrepos.MadeUpToken()
	const ref = "refs/heads/main"
	add := func(parent string, p attest.Predicate, unsigned string) string {
		p.Ref = ref
		bundle, _ := attest.Sign(key, &p)
		bundle = append([]byte("{"+unsigned), bundle[1:]...)
		tip, err := AppendLink(repo.Writer(main), parent, &attest.Attestation{Predicate: p, Key: key.Public(), Bundle: bundle})
		if err != nil {
			t.Fatal(err)
		}
		return tip
	}
	saying := func(message string) attest.Predicate {
		return attest.Predicate{Findings: []facts.Finding{{Message: message}}}
	}
	ofCommits := func(n int) (p attest.Predicate) {
		for i := range n {
			p.Commits = append(p.Commits, fmt.Sprintf("%040x", i))
		}
		return p
	}
	objects := repo.Objects(t.Context())
	defer objects.Close()
	for name, c := range map[string]struct {
		tip     string
		secrets int
		refusal string
	}{
		"many commits":           {tip: add("", ofCommits(10_000), "")},
		"a secret in a message":  {tip: add("", saying("one\n"+token), ""), secrets: 1},
		"a secret in a path":     {tip: add("", attest.Predicate{Guarded: []attest.Guarded{{Path: text.Raw(token)}}}, ""), secrets: 1},
		"a secret as a digest":   {tip: add("", attest.Predicate{Policy: token}, ""), secrets: 1},
		"a secret in an old one": {tip: add(add("", saying(token), ""), saying("fine"), ""), secrets: 1},
		"an unsigned secret":     {tip: add("", saying("fine"), fmt.Sprintf(`"note":"\u%04x%s",`, token[0], token[1:])), secrets: 1},
		"a secret as a name":     {tip: add("", saying("fine"), `"`+token+`":1,`), secrets: 1},
		"unsigned ballast":       {tip: add("", saying("fine"), `"note":"`+strings.Repeat("x", 4<<10)+`",`), refusal: "something besides"},
		"white space":            {tip: add("", saying("fine"), " \t "), refusal: "compact"},
		"a long text":            {tip: add("", saying(strings.Repeat("x", 65<<10)), ""), refusal: "64 KiB"},
		"one too large":          {tip: add("", ofCommits(20_000), ""), refusal: "limits.attestation_size"},
		"too large together":     {tip: add(add("", ofCommits(10_000), ""), ofCommits(10_000), ""), refusal: "limits.attestation_size"},
	} {
		added, err := newChecker(objects).Check(ChainRef(key.Public(), ref), "", c.tip)
		found := 0
		for _, a := range added {
			found += min(1, len(a.Secrets))
		}
		if found != c.secrets || (err == nil) != (c.refusal == "") || !strings.Contains(fmt.Sprint(err), c.refusal) {
			t.Errorf("%s: %d with secrets, %v", name, found, err)
		}
	}
}

func TestWhatEscrowWritesHoldsNoSecret(t *testing.T) {
	const dir = "../boundary/testdata/attestations/"
	file, _ := os.ReadFile(dir + "laptop.pub")
	keys, _ := attest.ParsePublicKeys(file)
	for _, name := range []string{"names-only.json", "with-passes.json"} {
		bundle, _ := os.ReadFile(dir + name)
		a, err := attest.Verify(bytes.TrimSpace(bundle), keys...)
		if err != nil {
			t.Fatal(err)
		}
		var lines bytes.Buffer
		if found, err := scanBundle(a); len(found) > 0 || err != nil || writeStrings(&lines, a.Statement) != nil {
			t.Errorf("%s: %v, %v", name, found, err)
		}
		// Nor can the luck of a digest or a signature make it seem to.
		for line := range strings.Lines(lines.String()) {
			if _, value, _ := strings.Cut(strings.TrimSpace(line), `"`); randomForm().MatchString(strings.TrimSuffix(value, `"`)) || strings.HasPrefix(line, `checkpoint: "`) {
				t.Errorf("%s: this is searched: %s", name, line)
			}
		}
	}
}
