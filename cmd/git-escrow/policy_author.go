package main

import (
	"cmp"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"example.com/git-escrow/internal/git"
	"example.com/git-escrow/internal/text"
	"example.com/git-escrow/policies"
)

//go:embed starter
var starter embed.FS

func runPolicyInit(c *cli.Context) error {
	if err := wantArgs(c, 0, 0); err != nil {
		return err
	}
	dir, err := starterFolder(c)
	if err != nil {
		return err
	}
	for _, name := range []string{"config.toml", "policy/example.rego", "policy/example_test.rego"} {
		content, _ := starter.ReadFile("starter/" + name) // it is embedded
		target := filepath.Join(dir, name)
		if err := writeNew(target, content); errors.Is(err, fs.ErrExist) {
			say("kept %s, which is there already", target)
		} else if err != nil {
			return fmt.Errorf("cannot write the example: %w", err)
		} else {
			fmt.Println(text.Line(target))
		}
	}
	if c.Bool("operator") {
		say("edit them and run \"git escrow policy test\"; they are in force from now on")
	} else {
		say("edit them and run \"git escrow policy test\"; they are in force once they are on the remote's default branch")
	}
	return nil
}

func starterFolder(c *cli.Context) (string, error) {
	if c.Bool("operator") {
		home, err := homeToWrite()
		if err != nil {
			return "", err
		}
		return home.Config, os.MkdirAll(home.Config, 0o700)
	}
	checkout, err := git.Here(c.Context)
	if err != nil {
		return "", err
	}
	if checkout.Root == "" {
		return "", errors.New("a bare repository has no work tree; run this in a checkout, or add --operator")
	}
	return filepath.Join(checkout.Root, ".escrow"), nil
}

func writeNew(name string, content []byte) error {
	if err := os.MkdirAll(filepath.Dir(name), 0o755); err != nil {
		return err
	}
	file, err := os.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
	if err != nil {
		return err
	}
	_, err = file.Write(content)
	return cmp.Or(err, file.Close())
}

func runPolicyTest(c *cli.Context) error {
	policy, repo, err := policyHere(c, 0)
	if err != nil {
		return err
	}
	var files map[string][]byte
	if repo != nil && repo.Root() == "" {
		files, err = repo.Policy(c.Context, "")
	} else if repo != nil {
		files, err = repo.Draft()
	}
	if err != nil {
		return err
	}
	for _, name := range slices.Sorted(maps.Keys(files)) {
		if lower := strings.ToLower(name); lower != ".escrow/config.toml" && (!strings.HasPrefix(lower, ".escrow/policy/") || !strings.HasSuffix(lower, ".rego")) {
			say("%s is not read; settings go in .escrow/config.toml, and rules in .escrow/policy/", text.Line(name))
		}
	}
	results, err := policy.With(files).Test(c.Context)
	if err != nil {
		return err
	}
	return printTestResults(results)
}

func printTestResults(results []policies.TestResult) error {
	if len(results) == 0 {
		fmt.Println("the settings and rules are valid, and have no tests; \"git escrow policy init\" writes an example")
		return nil
	}
	failed := 0
	for _, result := range results {
		if result.Failure == nil {
			fmt.Printf("ok    %s\n", text.Line(result.Name))
			continue
		}
		failed++
		fmt.Print(text.Block(fmt.Sprintf("FAIL  %s (%s): %v\n%s", result.Name, result.Place, result.Failure, result.Printed)))
	}
	fmt.Printf("%d passed, %d failed\n", len(results)-failed, failed)
	if failed > 0 {
		return exitError{status: exitFailed}
	}
	return nil
}
