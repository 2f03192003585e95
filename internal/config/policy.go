package config

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode"

	"example.com/git-escrow/internal/facts/match"
	"example.com/git-escrow/internal/text/glob"
)

// Policy holds the operator's settings that tune the rules. Rego reads them as
// data.settings.operator.
type Policy struct {
	Tuning
	Locked []string `toml:"locked" json:"locked" doc:"Names, or globs of names, of rules that a repository may make stricter and never looser."`
}

// Tuning holds all that a repository's .escrow/config.toml can set.
type Tuning struct {
	ProtectedBranches []string              `toml:"protected_branches" json:"protected_branches" doc:"Globs of branches that an agent changes only with approval, besides the default branch."`
	ProtectedPaths    []string              `toml:"protected_paths" json:"protected_paths" doc:"Globs of paths that change only with approval."`
	FloatingTags      []string              `toml:"floating_tags" json:"floating_tags" doc:"Globs of tags that are meant to move. Moving one is held, not denied."`
	FixturePaths      []string              `toml:"fixture_paths" json:"fixture_paths" doc:"Globs of more paths where an added key is held, not denied."`
	Rules             map[string]RuleTuning `toml:"rules" json:"rules" doc:"For a rule's name or a glob of names, how it is tuned."`
}

// RuleTuning changes what one rule's findings mean.
type RuleTuning struct {
	Verdict string   `toml:"verdict" json:"verdict" doc:"hold, deny or off."`
	Exempt  []string `toml:"exempt" json:"exempt" doc:"Globs of paths where the rule finds nothing."`
}

// DecodeTuning reads a repository's settings file, which is called name.
func DecodeTuning(name string, file []byte) (Tuning, error) {
	settings := struct {
		Version int `toml:"version"`
		Tuning
	}{Version: Version}
	if err := Decode(name, file, &settings); err != nil {
		return Tuning{}, err
	}
	if settings.Version != Version {
		return Tuning{}, fmt.Errorf("%s: version is %d, and this git-escrow reads version %d", name, settings.Version, Version)
	}
	if err := settings.check(); err != nil {
		return Tuning{}, fmt.Errorf("%s: %w; correct it and try again", name, err)
	}
	return settings.Tuning, nil
}

func (p *Policy) check() error {
	lower(p.Locked)
	return errors.Join(p.Tuning.check(), checkGlobs("locked", p.Locked))
}

// check also brings the settings to their one spelling: rules and verdicts in
// lower case, and branches and tags without their namespace.
func (t *Tuning) check() error {
	shorten(t.ProtectedBranches, "refs/heads/")
	shorten(t.FloatingTags, "refs/tags/")
	for _, name := range slices.Concat(t.ProtectedBranches, t.FloatingTags) {
		if strings.ContainsFunc(name, unicode.IsSpace) {
			return fmt.Errorf("no branch or tag has a space, as %q does; list each name by itself, as in [\"a\", \"b\"]", name)
		}
	}
	problems := []error{
		checkGlobs("protected_branches", t.ProtectedBranches), checkGlobs("protected_paths", t.ProtectedPaths),
		checkGlobs("floating_tags", t.FloatingTags), checkGlobs("fixture_paths", t.FixturePaths),
	}
	for _, written := range slices.Sorted(maps.Keys(t.Rules)) {
		rule, name := t.Rules[written], strings.ToLower(strings.TrimSpace(written))
		delete(t.Rules, written)
		if _, twice := t.Rules[name]; twice {
			return fmt.Errorf("the rule %q is tuned twice", name)
		}
		rule.Verdict = strings.ToLower(strings.TrimSpace(rule.Verdict))
		if rule.Verdict == "" && rule.Exempt == nil {
			return fmt.Errorf("rules.%s needs a verdict or a list of exempt paths", name)
		}
		if !slices.Contains([]string{"", "hold", "deny", "off"}, rule.Verdict) {
			return fmt.Errorf("the verdict of the rule %q is %q, and must be \"hold\", \"deny\" or \"off\"", name, rule.Verdict)
		}
		t.Rules[name] = rule
		problems = append(problems, checkGlobs("rules", []string{name}), checkGlobs("rules."+name+".exempt", rule.Exempt))
	}
	return errors.Join(problems...)
}

// windowsPath finds a backslash that escapes nothing.
var windowsPath = match.Regexp(`(?:^|[^\\])(?:\\\\)*\\[\pL\pN._]|\w\\\*`)

func checkGlobs(setting string, patterns []string) error {
	if i := slices.IndexFunc(patterns, func(p string) bool { return strings.Contains(p, `\`) && windowsPath().MatchString(p) }); i >= 0 {
		return fmt.Errorf("%s: %q has a backslash, and folders are set apart by \"/\"", setting, patterns[i])
	}
	if _, err := glob.Paths(patterns); err != nil {
		return fmt.Errorf("%s: %w", setting, err)
	}
	return nil
}

func lower(names []string) {
	for i, name := range names {
		names[i] = strings.ToLower(strings.TrimSpace(name))
	}
}

func shorten(patterns []string, namespace string) {
	for i, pattern := range patterns {
		patterns[i] = strings.TrimPrefix(strings.TrimSpace(pattern), namespace)
	}
}
