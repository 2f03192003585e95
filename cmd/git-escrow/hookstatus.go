package main

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/urfave/cli/v2"

	"example.com/git-escrow/hooks"
	"example.com/git-escrow/internal/config"
	"example.com/git-escrow/internal/facts"
	"example.com/git-escrow/internal/text"
)

func runHookStatus(c *cli.Context) error {
	if err := wantArgs(c, 0, 1); err != nil {
		return err
	}
	home, err := config.FindHome()
	if err == nil && c.NArg() == 1 {
		err = hooks.BecomeOwnerOf(c.Args().First())
	} else if err == nil {
		err = hooks.BecomeForgeUser(home)
	}
	if err != nil {
		return err
	}
	targets, err := hooks.Targets(c.Context, home, c.Args().First(), c.String("forge"))
	if err != nil {
		return err
	} else if len(targets) == 0 {
		return fmt.Errorf("no hooks were installed for %s; name a PATH, set ESCROW_HOME, or run \"git escrow hook install PATH\"", home.State)
	}
	for _, target := range targets {
		if err := target.Check(); err != nil {
			return err
		}
	}
	return reportHooks(c, home, targets, true)
}

type hookReport struct {
	Path    text.Raw `json:"path"`
	Forge   string   `json:"forge"`
	State   string   `json:"state"` // enforcing, auditing, mirror, broken or ungated
	Fault   string   `json:"fault,omitempty"`
	Trouble string   `json:"trouble,omitempty"`

	MirrorOf string          `json:"mirror_of,omitempty"`
	Bypassed int             `json:"bypassed,omitempty"` // commits that came in without a push
	Findings []facts.Finding `json:"findings,omitempty"` // on those, until an approver imports them
	Unjudged string          `json:"unjudged,omitempty"` // why such commits cannot be judged
}

// reportHooks runs the hooks of each target, and fails unless all of them work.
// With sweep it also judges what came in without a push, and fails while that needs an approver.
func reportHooks(c *cli.Context, home config.Home, targets []*hooks.Target, sweep bool) error {
	reports, failing, unreviewed := []hookReport{}, 0, 0
	var warnings []string
	for _, target := range targets {
		used, statuses := home, target.Status(c.Context)
		if sweep {
			hooks.Sweep(c.Context, home, statuses)
		}
		for _, status := range statuses {
			report := reportOf(target, status)
			if (len(report.Findings) > 0 || report.Unjudged != "") && !status.Audits() {
				unreviewed++
			}
			if reports = append(reports, report); status.Fault != nil {
				if failing++; status.InPlace && hooks.Served(status.Setup.Home) {
					warnings = append(warnings, "if the fault is in the settings or the policy, serve judges pushes by the last good ones until it stops")
				}
			} else {
				used = cmp.Or(status.Setup.Home, used)
			}
		}
		warnings = append(warnings, target.Warnings(used)...)
	}
	if err := printHookReports(c, reports); err != nil {
		return err
	}
	for i, warning := range warnings {
		if !slices.Contains(warnings[:i], warning) {
			say("%s", warning)
		}
	}
	if failing > 0 {
		return fmt.Errorf("the gate does not work in %d of %s; mend what is named above, or run \"git escrow hook install\" there", failing, text.Count(len(reports), "place"))
	} else if unreviewed > 0 {
		return fmt.Errorf("what came in without a push is not approved in %d of %s; see above", unreviewed, text.Count(len(reports), "place"))
	}
	return nil
}

func reportOf(target *hooks.Target, status hooks.Status) hookReport {
	report := hookReport{Path: text.Raw(status.Path), Forge: target.Forge, State: "enforcing", Trouble: status.Trouble}
	report.MirrorOf, report.Bypassed = status.MirrorOf, status.Arrivals.Commits
	for _, arrival := range status.Arrivals.Open {
		report.Findings = append(report.Findings, arrival.Findings...)
	}
	if status.Unswept != nil {
		report.Unjudged = status.Unswept.Error()
	}
	switch {
	case status.Fault != nil && status.InPlace:
		report.State, report.Fault = "broken", status.Fault.Error()
	case status.Fault != nil:
		report.State, report.Fault = "ungated", status.Fault.Error()
	case status.NoPushes:
		report.State = "mirror"
	case status.Audits():
		report.State = "auditing"
	}
	return report
}

func printHookReports(c *cli.Context, reports []hookReport) error {
	if c.Bool(jsonFlag.Name) {
		return printJSON(reports)
	}
	for _, r := range reports {
		fmt.Printf("%-9s  %-8s  %s\n", r.State, r.Forge, text.Line(r.Path))
		for _, line := range append([]string{r.Fault, r.Trouble}, r.bypasses()...) {
			if line != "" {
				fmt.Printf("  %s\n", text.Line(line))
			}
		}
	}
	return nil
}

// bypasses says what reaches a repository without a push.
func (r hookReport) bypasses() (lines []string) {
	const most = 5
	if r.MirrorOf != "" {
		lines = append(lines, "it is a pull mirror of "+r.MirrorOf+": a fetch runs no hook, so what it brings is judged afterwards")
	}
	if r.Unjudged != "" {
		lines = append(lines, "cannot judge what came in without a push: "+r.Unjudged)
	}
	if r.Bypassed == 0 {
		return lines
	}
	came := text.Count(r.Bypassed, "commit") + " came in without a push, as by a migration or a fetch; "
	if len(r.Findings) == 0 {
		return append(lines, came+"nothing waits for an approver")
	}
	lines = append(lines, came+"a push would have been stopped for:")
	for _, f := range r.Findings[:min(len(r.Findings), most)] {
		lines = append(lines, "  "+f.String())
	}
	if len(r.Findings) > most {
		lines = append(lines, fmt.Sprintf("  and %d more", len(r.Findings)-most))
	}
	return append(lines, "take those commits out, or an approver runs: git escrow import --reason TEXT "+text.ShellQuote(string(r.Path)))
}
