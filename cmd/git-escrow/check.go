package main

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"

	"github.com/urfave/cli/v2"

	"example.com/git-escrow/internal/boundary"
	"example.com/git-escrow/internal/check"
	"example.com/git-escrow/internal/config"
	"example.com/git-escrow/internal/facts"
	"example.com/git-escrow/internal/git"
	"example.com/git-escrow/internal/text"
	"example.com/git-escrow/policies"
)

var draftFlag = &cli.BoolFlag{Name: "draft", Usage: "use the .escrow/ of the work tree, not that of the default branch", DisableDefaultText: true}

func checkCommands() []*cli.Command {
	return []*cli.Command{{
		Name:      "check",
		Usage:     "say what the content rules make of commits, and change nothing",
		ArgsUsage: "[BASE..TIP]",
		Description: "With no range it judges what the current branch would push. It exits 0 for allow, 3 for hold and 4 for deny.\n" +
			"To learn how often a project would be asked: git escrow check --each HEAD~500..HEAD",
		Flags: []cli.Flag{
			&cli.BoolFlag{Name: "each", Usage: "judge each first-parent commit by itself, and exit 0", DisableDefaultText: true},
			jsonFlag,
			&cli.BoolFlag{Name: "sarif", Usage: "print SARIF, for code scanning", DisableDefaultText: true},
			&cli.BoolFlag{Name: "pins", Usage: "go online to ask bumped actions' repositories for their tags, and note those", DisableDefaultText: true},
			draftFlag,
		},
		Action: runCheck,
	}}
}

// loadPolicy reads the operator's settings and rules, and opens no ledger.
func loadPolicy() (*policies.Policy, *config.Config, error) {
	home, err := config.FindHome()
	if err != nil {
		return nil, nil, err
	}
	settings, err := config.Load(home)
	if err != nil {
		return nil, nil, err
	}
	policy, err := policies.Load(home, settings)
	if err == nil && policy.BundleFault() != nil {
		say("%v", policy.BundleFault())
	}
	return policy, settings, err
}

// withRepository adds the repository's policy, as the --draft flag chooses it.
func withRepository(c *cli.Context, policy *policies.Policy, repo *check.Repository, fallback string) (*policies.Policy, error) {
	files, err := repositoryPolicy(c, repo, fallback)
	return policy.With(files), err
}

func repositoryPolicy(c *cli.Context, repo *check.Repository, fallback string) (map[string][]byte, error) {
	if c.Bool(draftFlag.Name) {
		return repo.Draft()
	}
	return repo.Policy(c.Context, fallback)
}

func runCheck(c *cli.Context) error {
	if _, err := git.CheckVersion(c.Context); err != nil {
		return err
	}
	if err := wantArgs(c, 0, 1); err != nil {
		return err
	}
	if c.Bool("sarif") && (c.Bool("each") || c.Bool("json")) {
		return usagef(c, "--sarif goes with neither --each nor --json")
	}
	policy, settings, err := loadPolicy()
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
	files, err := repositoryPolicy(c, repo, span.Base)
	if err != nil {
		return err
	}
	evaluate := evaluatorFor(policy, files)
	if c.Bool("pins") {
		home, err := config.FindHome()
		if err != nil {
			return err
		}
		b, err := boundary.Open(c.Context, home)
		if err != nil {
			return err
		}
		defer b.Close()
		if evaluate, err = withPins(c.Context, b, repo, evaluate); err != nil {
			return err
		}
	}
	if c.Bool("each") {
		return checkEach(c, policy.With(files), evaluate, repo, span)
	}
	return checkWhole(c, policy.With(files), evaluate, repo, span)
}

// withPins has an evaluator ask about bumped actions first, as a push would.
func withPins(ctx context.Context, b *boundary.Boundary, repo *check.Repository, evaluate evaluator) (evaluator, error) {
	checker := b.Pins(repo.Name(ctx))
	if checker.Host == "" {
		return nil, fmt.Errorf("there is no host to ask about this repository's actions; set pins.host in %s", b.Home().File())
	}
	if err := b.WatchPins(ctx); err != nil {
		fmt.Fprintln(os.Stderr, "escrow: cannot read the tags of some actions:", text.Line(err.Error()))
	}
	return func(ctx context.Context, in *facts.Input) (facts.Decision, error) {
		if err := checker.Annotate(ctx, in); err != nil {
			return facts.Decision{}, err
		}
		return evaluate(ctx, in)
	}, nil
}

func checkWhole(c *cli.Context, policy *policies.Policy, evaluate evaluator, repo *check.Repository, span check.Span) error {
	in, err := repo.Input(c.Context, span)
	if err != nil {
		return err
	}
	decision, err := evaluate(c.Context, &in)
	if err != nil {
		return err
	}
	switch {
	case c.Bool("json"):
		err = printJSON(decision)
	case c.Bool("sarif"):
		var rules []policies.Rule
		// The repository's policy may be broken, with this its repair.
		if rules, err = policy.Rules(c.Context); err != nil {
			rules, err = policy.With(nil).Rules(c.Context)
		}
		if err == nil {
			err = printJSON(check.SARIF(decision, rules, buildVersion()))
		}
	default:
		err = printDecision(decision, len(in.Commits), span.Name)
	}
	if err != nil {
		return err
	}
	return exitFor(decision.Verdict)
}

func printDecision(decision facts.Decision, commits int, chosen string) error {
	out := bufio.NewWriter(os.Stdout)
	if chosen != "" {
		chosen = " (" + text.Line(chosen) + ")"
	}
	fmt.Fprintf(out, "%s: %s%s, %s\n", decision.Verdict, text.Count(commits, "commit"), chosen, text.Count(len(decision.Findings), "finding"))
	listFindings(out, decision.Findings)
	advised := map[string]bool{"": true}
	for _, finding := range decision.Findings {
		if !advised[finding.Next] {
			advised[finding.Next] = true
			fmt.Fprintf(out, "%s: %s\n", text.Line(finding.Rule), text.Line(finding.Next))
		}
	}
	return out.Flush()
}

func listFindings(out io.Writer, findings []facts.Finding) {
	for _, finding := range findings {
		fmt.Fprintf(out, "  %s  %s\n", finding.Verdict, finding)
	}
}

func checkEach(c *cli.Context, policy *policies.Policy, evaluate evaluator, repo *check.Repository, span check.Span) error {
	if err := policy.Compile(c.Context); err != nil {
		return err
	}
	var tally check.Tally
	err := repo.Each(c.Context, span, func(commit string, in facts.Input) error {
		decision, err := evaluate(c.Context, &in)
		if err != nil {
			return fmt.Errorf("cannot judge commit %s: %w", text.Short(commit), err)
		}
		if c.Bool("json") {
			return json.NewEncoder(os.Stdout).Encode(struct {
				Commit string `json:"commit"`
				facts.Decision
			}{commit, decision})
		}
		if tally.Add(decision); decision.Verdict != facts.Allow {
			fmt.Printf("%s %s\n", text.Short(commit), text.Line(in.Commits[len(in.Commits)-1].Subject))
			for i := range decision.Findings {
				if decision.Findings[i].Commit == commit {
					decision.Findings[i].Commit = "" // the heading has it
				}
			}
			listFindings(os.Stdout, decision.Findings)
			fmt.Println()
		}
		return nil
	})
	if err != nil || c.Bool("json") {
		return err
	}
	return tally.Print(os.Stdout)
}
