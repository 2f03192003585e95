package main

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/urfave/cli/v2"

	"example.com/git-escrow/internal/check"
	"example.com/git-escrow/internal/git"
	"example.com/git-escrow/internal/text"
	"example.com/git-escrow/policies"
)

func policyCommands() []*cli.Command {
	return []*cli.Command{{
		Name:  "policy",
		Usage: "see the rules, and write your own",
		Subcommands: []*cli.Command{
			{Name: "list", Usage: "list the rules, with the verdicts in force here", Flags: []cli.Flag{jsonFlag, draftFlag}, Action: runPolicyList},
			{Name: "explain", Usage: "say why a rule exists, how to tune it, and show its Rego", ArgsUsage: "RULE", Flags: []cli.Flag{draftFlag}, Action: runPolicyExplain},
			{Name: "input", Usage: "print the document that the rules see for some commits", ArgsUsage: "[BASE..TIP]", Flags: []cli.Flag{draftFlag}, Action: runPolicyInput},
			{Name: "schema", Usage: "print the JSON Schema of that document", Action: runPolicySchema},
			{Name: "capabilities", Usage: "print the built-ins that rules may call, for \"opa check --capabilities\"", Action: runPolicyCapabilities},
			{Name: "helpers", Usage: "print the Rego of data.escrow.lib, for \"opa build\"", Action: runPolicyHelpers},
			{
				Name: "init", Usage: "write settings and an example rule with its test to .escrow/", Action: runPolicyInit,
				Flags: []cli.Flag{&cli.BoolFlag{Name: "operator", Usage: "write to the operator's folder, for every repository", DisableDefaultText: true}},
			},
			{Name: "update", Usage: "fetch the company's bundle now, and say which revision is in force", Action: runPolicyUpdate},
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
