package attest_test

import (
	"fmt"
	"log"

	"example.com/git-escrow/attest"
)

// A release job checks a bundle against the key that it trusts, and reads what was approved.
func ExampleVerify() {
	// These stand in for the output of "git escrow key" and "git escrow verify --export-bundle".
	gate := attest.NewKey()
	keyFile := gate.Public().PEM()
	bundle, err := attest.Sign(gate, &attest.Predicate{
		Ref: "refs/heads/main", Type: "commit", New: "9f2c1d7e5b3a48c6a0e1f4d2b7c8e9a05d6f3b14",
		Actor:    attest.Actor{Name: "agent", Agent: true},
		Findings: []attest.Finding{{Rule: "ci-change", Verdict: attest.Hold, Path: ".gitlab-ci.yml", Message: "adds a job"}},
	})
	if err != nil {
		log.Fatal(err)
	}

	trusted, err := attest.ParsePublicKeys(keyFile)
	if err != nil {
		log.Fatal(err)
	}
	a, err := attest.Verify(bundle, trusted...)
	if err != nil {
		log.Fatal(err)
	}
	// The signature says nothing of which commit you meant: compare New with the one that you release.
	fmt.Printf("%s moved %s to %.8s\n", a.Actor.Name, a.Ref, a.New)
	fmt.Println(a.Findings[0])

	_, err = attest.Verify(bundle, attest.NewKey().Public())
	fmt.Println("with another key:", err)
	// Output:
	// agent moved refs/heads/main to 9f2c1d7e
	// .gitlab-ci.yml: adds a job (ci-change)
	// with another key: no trusted key signed it
}
