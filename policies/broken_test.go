package policies

import (
	"context"
	"errors"
	"testing"

	"example.com/git-escrow/internal/config"
	"example.com/git-escrow/internal/facts"
)

var brokenRules = map[string]string{
	"findings contains if {": "own.rego:",
	"findings contains 1 if {\nsome c in input.changes\nc.pth\n}":  `own.rego:5: there is no field "pth"`,
	`findings contains 1 if http.send({})`:                         "undefined function http.send",
	`findings contains 1 if time.now_ns()`:                         "undefined function time.now_ns",
	`findings contains 1 if time.clock([0, "Local"])`:              "undefined function time.clock",
	`findings contains 1 if regex.match(concat("", ["("]), "")`:    "regex.match",
	`findings contains 1 if escrow.match_path("[", "")`:            "not a valid glob",
	`findings contains 1 if data.settings.operator.protected_pths`: `there is no field "protected_pths"`,
	`deny contains "no"`:     "no rule called findings",
	`findings := true`:       "not a set",
	`findings contains "no"`: "must be an object",
	`findings contains {"rule": "r", "verdict": "hold"}`:                                "needs a rule and a message",
	`findings contains {"rule": "r", "verdict": "hold", "message": "m", "when": "tag"}`: `only be "push" or "merge"`,
	`findings contains {"rule": "r", "verdict": "allow", "message": "m"}`:               "can only hold or deny",
	`findings contains {"rule": "r", "verdict": "hold", "message": "m", "file": "f"}`:   `cannot have "file"`,
}

func TestABrokenRuleRefusesAndSaysWhy(t *testing.T) {
	for rule, why := range brokenRules {
		source := "package own\n\n" + rule + "\n"
		_, err := mustLoad(t, map[string]string{"policy/own.rego": source}).Evaluate(t.Context(), push(0, added(".escrow/a")))
		wantError(t, err, "the operator's rules are broken", why)

		p := withFile(defaultPolicy(t), "policy/own.rego", source)
		_, err = p.Evaluate(t.Context(), push(1, added(".escrow/policy/own.rego")))
		wantError(t, err, "the repository's policy is broken", why)
		wantOutcome(t, p, push(0, added(".escrow/policy/own.rego")), "hold: broken-policy policy-change")
	}
}

func TestARepairIsStillJudged(t *testing.T) {
	repair := leak()
	repair.Path, repair.Folded = ".escrow/config.toml", ".escrow/config.toml"
	p := withFile(defaultPolicy(t), "config.toml", "[")
	wantOutcome(t, p, push(0, repair), "deny: secret broken-policy policy-change")
	for _, in := range []*facts.Input{push(0), push(0, added(".escrow2/a"))} {
		_, err := p.Evaluate(t.Context(), in)
		wantError(t, err, "broken")
	}
}

func TestFailureClosesAtTheDeadline(t *testing.T) {
	const endless = "package own\n\nfindings contains 1 if {\n" +
		"some a in input.changes\nsome b in input.changes\nsome c in input.changes\nsome d in input.changes\nconcat(a.path, [b.path, c.path]) == d.path\n}\n"
	p := mustLoad(t, map[string]string{"policy/own.rego": endless, "config.toml": "[limits]\nevaluation = '50ms'"})
	var limit *config.LimitError
	if _, err := p.Evaluate(t.Context(), push(1000)); !errors.As(err, &limit) || limit.Setting != "evaluation" {
		t.Errorf("got %v, want the limit on evaluation", err)
	}
	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := defaultPolicy(t).Evaluate(cancelled, push(1)); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v, want a cancellation", err)
	}
}
