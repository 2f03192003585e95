package main

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"example.com/git-escrow/attest"
	"example.com/git-escrow/internal/facts"
	"example.com/git-escrow/internal/git"
	"example.com/git-escrow/internal/ledger"
	"example.com/git-escrow/internal/provenance"
	"example.com/git-escrow/internal/text"
)

// attested is what verify --json says of an attestation that the result rests on.
type attested struct {
	Key                string            `json:"key"`
	Ref                text.Raw          `json:"ref"`
	New                string            `json:"new"`
	Actor              facts.Actor       `json:"actor"`
	Confined           bool              `json:"confined"`
	Approvers          []attest.Approver `json:"approvers"`
	ReviewedAfterwards bool              `json:"reviewed_afterwards"`
	Time               time.Time         `json:"time"`
}

func attestedBy(a *attest.Attestation) attested {
	return attested{a.Key.ID(), a.Ref, a.New, a.Actor, a.Confined, a.Approvers, a.ReviewedAfterwards, a.Time}
}

// shellWord makes a name safe to paste into a shell. A tag's may hold "$(".
func shellWord(name string) string {
	plain := func(r rune) bool {
		return r < 0x80 && (r >= 'a' && r <= 'z' || r >= 'A' && r <= 'Z' || r >= '0' && r <= '9' || strings.ContainsRune("._/+-@", r))
	}
	if strings.TrimFunc(name, plain) == "" {
		return name
	}
	return text.ShellQuote(name)
}

func (v *verification) print(c *cli.Context) error {
	if c.Bool(jsonFlag.Name) {
		if err := printJSON(v); err != nil {
			return err
		}
	} else {
		for _, commit := range v.Uncovered {
			fmt.Printf("%s is not covered by a trusted attestation\n", text.Short(commit))
		}
		for _, finding := range v.Findings {
			fmt.Println(finding)
		}
		if v.Verified {
			fmt.Printf("verified: %s\n", text.Line(strings.Join(v.passed, ", and ")))
		}
	}
	for _, warning := range v.Warnings {
		say("%s", warning)
	}
	if v.Verified {
		return nil
	}
	say("not verified: %s", strings.Join(v.faults, ", and "))
	for _, command := range v.Next {
		say("to review that now, someone whose key is trusted runs: %s", command)
	}
	return exitError{status: exitDenied}
}

// export writes the files that the flags ask for. A failed check has a summary
// that says so, and no bundle.
func (v *verification) export(c *cli.Context, clone *git.Checkout, evidence *provenance.Evidence) (err error) {
	write := func(flag string, content func() ([]byte, error)) {
		if path := c.String(flag); path != "" && err == nil {
			var file []byte
			if file, err = content(); err == nil {
				err = os.WriteFile(path, append(file, '\n'), 0o644)
			}
			if err != nil {
				err = fmt.Errorf("--%s: %w", flag, err)
			}
		}
	}
	write("export-summary", func() ([]byte, error) { return v.summary(c, clone) })
	if v.Verified {
		write("export-bundle", func() ([]byte, error) { return v.ownBundle(evidence) })
		write("export-bundles", func() ([]byte, error) {
			var lines [][]byte
			for _, a := range v.used {
				lines = append(lines, bytes.TrimSpace(a.Bundle))
			}
			return bytes.Join(lines, []byte("\n")), nil
		})
	}
	return err
}

func (v *verification) ownBundle(evidence *provenance.Evidence) ([]byte, error) {
	if v.tag.Attestation != nil {
		return v.tag.Attestation.Bundle, nil
	}
	all := slices.Concat(v.used, evidence.Attestations)
	if i := slices.IndexFunc(all, func(a *attest.Attestation) bool { return a.New == v.tip }); i >= 0 {
		return all[i].Bundle, nil
	}
	return nil, errors.New("no attestation has TIP as its subject; --export-bundles writes those that the result rests on")
}

func (v *verification) summary(c *cli.Context, clone *git.Checkout) ([]byte, error) {
	url, err := clone.FetchURL(c.Context, c.String("remote"))
	if err != nil {
		url = clone.GitDir
	}
	return provenance.Summary{
		Repository: string(ledger.PublicName(text.Raw(git.RepoName(url)))), Base: v.base, Tip: v.tip, Ref: v.tag.Ref,
		Policy: v.Policy, Passed: v.Verified, Claims: v.claims, Time: time.Now(),
	}.Statement()
}
