package main

import (
	"cmp"
	"embed"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/urfave/cli/v2"

	"example.com/git-escrow/internal/check"
	"example.com/git-escrow/internal/git"
	"example.com/git-escrow/internal/text"
	"example.com/git-escrow/policies"
)

//go:embed starter
var starter embed.FS

func policyCommands() []*cli.Command {
	return []*cli.Command{{
		Name:  "policy",
		Usage: "see the rules, and write your own",
		Subcommands: []*cli.Command{
			{Name: "list", Usage: "list the rules, with the verdicts in force here", Flags: []cli.Flag{jsonFlag, draftFlag}, Action: runPolicyList},
			{Name: "explain", Usage: "say why a rule exists, how to tune it, and show its Rego", ArgsUsage: "RULE", Flags: []cli.Flag{draftFlag}, Action: runPolicyExplain},
			{Name: "input", Usage: "print the document that the rules see for some commits", ArgsUsage: "[BASE..TIP]", Action: runPolicyInput},
			{Name: "schema", Usage: "print the JSON Schema of that document", Action: runPolicySchema},
			{Name: "capabilities", Usage: "print the built-ins that rules may call, for \"opa check --capabilities\"", Action: runPolicyCapabilities},
			{
				Name: "init", Usage: "write settings and an example rule with its test to .escrow/", Action: runPolicyInit,
				Flags: []cli.Flag{&cli.BoolFlag{Name: "operator", Usage: "write to the operator's folder, for every repository", DisableDefaultText: true}},
			},
			{Name: "test", Usage: "check the operator's policy and the work tree's .escrow/, and run their tests", Action: runPolicyTest},
		},
	}}
}

// policyHere returns the operator's policy, and the repository if the command runs in one.
func policyHere(c *cli.Context, arguments int) (*policies.Policy, *check.Repository, error) {
	if err := wantArgs(c, arguments, arguments); err != nil {
		return nil, nil, err
	}
	policy, settings, err := loadPolicy()
	if err != nil {
		return nil, nil, err
	}
	repo, err := check.Open(c.Context, ".", settings.Limits)
	if errors.Is(err, git.ErrNoRepository) {
		return policy, nil, nil
	}
	return policy, repo, err
}

func policyInForce(c *cli.Context, arguments int) (*policies.Policy, error) {
	policy, repo, err := policyHere(c, arguments)
	if err != nil || repo == nil {
		return policy, err
	}
	return withRepository(c, policy, repo, "")
}

func runPolicyList(c *cli.Context) error {
	policy, err := policyInForce(c, 0)
	if err != nil {
		return err
	}
	rules, err := policy.Rules(c.Context)
	if err != nil {
		return err
	}
	slices.SortStableFunc(rules, func(a, b policies.Rule) int { return strings.Compare(a.Name, b.Name) })
	if c.Bool("json") {
		return printJSON(rules)
	}
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "RULE\tVERDICT\tREASON")
	for _, rule := range rules {
		fmt.Fprintf(table, "%s\t%s\t%s\n", text.Line(rule.Name), standing(rule), text.Line(rule.Reason))
	}
	return table.Flush()
}

func standing(rule policies.Rule) string {
	words := []string{rule.Verdict}
	if rule.Verdict != rule.Default || len(rule.Exempt) > 0 {
		words = append(words, "tuned")
	}
	if rule.Locked {
		words = append(words, "locked")
	}
	return strings.Join(words, ", ")
}

func runPolicyExplain(c *cli.Context) error {
	policy, err := policyInForce(c, 1)
	if err != nil {
		return err
	}
	rule, err := policy.Rule(c.Context, c.Args().First())
	if err != nil {
		return err
	}
	var out strings.Builder
	fmt.Fprintf(&out, "%s: %s\n\nverdict  %s (by default %s)\n", rule.Name, rule.Reason, rule.Verdict, rule.Default)
	if len(rule.Exempt) > 0 {
		fmt.Fprintf(&out, "exempt   %s\n", strings.Join(rule.Exempt, ", "))
	}
	if rule.Locked {
		out.WriteString("locked   a repository cannot loosen it\n")
	}
	fmt.Fprintf(&out, "source   %s, %s:%d\n\n%s\n", rule.Origin, rule.File, rule.Line, rule.Source)
	if rule.Tunable {
		place := "the operator's config.toml or in .escrow/config.toml"
		if rule.Locked {
			place = "the operator's config.toml"
		}
		fmt.Fprintf(&out, "\nTo tune it, in %s:\n\n[rules.%s]\nverdict = %q  # hold, deny or off\nexempt = [\"docs/\"]\n", place, rule.Name, rule.Verdict)
	}
	_, err = fmt.Print(text.Block(out.String()))
	return err
}

func runPolicyInput(c *cli.Context) error {
	if err := wantArgs(c, 0, 1); err != nil {
		return err
	}
	_, settings, err := loadPolicy()
	if err != nil {
		return err
	}
	repo, err := check.Open(c.Context, ".", settings.Limits)
	if err != nil {
		return err
	}
	span, err := repo.Span(c.Context, c.Args().First())
	if err != nil {
		return err
	}
	in, err := repo.Input(c.Context, span)
	if err != nil {
		return err
	}
	document, err := policies.Document(&in)
	if err != nil {
		return err
	}
	return printIndented(document)
}

func runPolicyCapabilities(c *cli.Context) error {
	if err := wantArgs(c, 0, 0); err != nil {
		return err
	}
	encoded, err := policies.Capabilities()
	if err == nil {
		_, err = fmt.Printf("%s\n", encoded)
	}
	return err
}

func runPolicySchema(c *cli.Context) error {
	if err := wantArgs(c, 0, 0); err != nil {
		return err
	}
	return printIndented(policies.Schema())
}

func printIndented(document any) error {
	encoder := json.NewEncoder(os.Stdout)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(document)
}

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
	checkout, err := findCheckout(c)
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
