package policies

import (
	"context"
	"maps"
	"slices"
	"strings"

	"example.com/git-escrow/internal/config"
	"example.com/git-escrow/internal/facts"
	"example.com/git-escrow/internal/text"
	"example.com/git-escrow/internal/text/glob"
)

// A loosening is a change to the repository's policy after which a rule may find less.
type loosening struct {
	Rule   string   `json:"rule"`
	Path   text.Raw `json:"path"`
	Commit string   `json:"commit"`
}

// loosenings compares the policy that a push leaves with the one before it.
// Where it cannot tell whether a rule is weaker, it says that it is.
func (p *Policy) loosenings(ctx context.Context, in *facts.Input) ([]loosening, error) {
	all := []loosening{}
	var inForce ruleFiles
	for _, c := range in.Changes {
		if c.Policy == nil || in.Kind == facts.KindFiles { // a checkout's files are not in force
			continue
		}
		if inForce == nil {
			inForce = parseEach(p.repository.rules.sources)
		}
		var rules []string
		if name := string(c.Path); isRepoRule(name) {
			rules = inForce.loosenedBy(validUTF8(name), c.Policy)
		} else if strings.EqualFold(name, repoSettings) {
			var err error
			if rules, err = p.loosenedBySettings(ctx, c.Policy, inForce.names()); err != nil {
				return nil, err
			}
		}
		for _, rule := range rules {
			all = append(all, loosening{rule, c.Path, c.Commit})
		}
	}
	return all, nil
}

// listSettings says which built-in rules read each list of a repository's settings.
var listSettings = map[string]struct {
	list   func(config.Tuning) []string
	excuse bool // what it matches is let off, so a longer list is looser
	rules  []string
}{
	"protected_branches": {func(t config.Tuning) []string { return t.ProtectedBranches }, false, []string{"protected-branch"}},
	"protected_paths":    {func(t config.Tuning) []string { return t.ProtectedPaths }, false, []string{"protected-path"}},
	"floating_tags":      {func(t config.Tuning) []string { return t.FloatingTags }, true, []string{"tag-moved"}},
	"fixture_paths":      {func(t config.Tuning) []string { return t.FixturePaths }, true, []string{"secret"}},
}

// loosenedBySettings takes settings that cannot be read for none. So breaking
// them loosens what they had tightened, and their repair what it lets off.
func (p *Policy) loosenedBySettings(ctx context.Context, file *facts.PolicyFile, repoRules []string) ([]string, error) {
	if file.Unread {
		return []string{facts.AnyRule}, nil
	}
	before, _ := config.DecodeTuning(repoSettings, []byte(clean([]byte(file.Before))))
	after, _ := config.DecodeTuning(repoSettings, []byte(clean([]byte(file.After))))
	loosened, err := p.loosenedByTuning(ctx, before, after, repoRules)
	for name, setting := range listSettings {
		was, is := setting.list(before), setting.list(after)
		if setting.excuse && !includes(was, is) || !setting.excuse && !includes(is, was) {
			loosened = append(loosened, setting.rules...)
		}
		if !slices.Equal(was, is) { // a rule of one's own may read it either way
			loosened = append(loosened, p.rulesThatMention(name)...)
		}
	}
	slices.Sort(loosened)
	return slices.Compact(loosened), err
}

// loosenedByTuning returns the rules that get a milder verdict, or more exempt paths.
func (p *Policy) loosenedByTuning(ctx context.Context, before, after config.Tuning, repoRules []string) (loosened []string, err error) {
	if len(before.Rules)+len(after.Rules) == 0 {
		return nil, nil
	}
	samples, err := p.sampleFindings(repoRules)
	if err != nil {
		return nil, err
	}
	was, is := slices.Clone(samples), slices.Clone(samples)
	for tuning, rules := range map[*config.Tuning][]Rule{&before: was, &after: is} {
		tuned := &Policy{base: p.base, repository: &repository{settings: *tuning}}
		if err := tuned.applySettings(ctx, rules); err != nil {
			return nil, err
		}
	}
	strictness := map[string]int{"off": 0, "hold": 1, "deny": 2}
	for i, rule := range was {
		if strictness[is[i].Verdict] < strictness[rule.Verdict] || rule.Tunable && rule.Verdict != "off" && exemptsMore(before, after, rule.Name) {
			loosened = append(loosened, rule.Name)
		}
	}
	// The names of some rules are not known, so any entry may be about them.
	if slices.Contains(repoRules, facts.AnyRule) && !maps.EqualFunc(before.Rules, after.Rules, sameTuning) {
		loosened = append(loosened, facts.AnyRule)
	}
	return loosened, nil
}

func sameTuning(a, b config.RuleTuning) bool {
	return a.Verdict == b.Verdict && slices.Equal(a.Exempt, b.Exempt)
}

// sampleFindings returns each rule once for each verdict that it may give. Many
// that hold also deny at times, and the other way round.
func (p *Policy) sampleFindings(repoRules []string) (samples []Rule, err error) {
	known, err := p.With(nil).declaredRules()
	for _, name := range repoRules {
		if name != facts.AnyRule {
			known = append(known, Rule{Name: name})
		}
	}
	for _, rule := range known {
		if rule.Default == "off" {
			samples = append(samples, Rule{Name: rule.Name, Default: "off"})
		} else {
			samples = append(samples, Rule{Name: rule.Name, Default: "hold"}, Rule{Name: rule.Name, Default: "deny"})
		}
	}
	return samples, err
}

func exemptsMore(before, after config.Tuning, rule string) bool {
	earlier := append(exemptLists(before, rule), nil)
	return slices.ContainsFunc(exemptLists(after, rule), func(list []string) bool {
		return !slices.ContainsFunc(earlier, func(was []string) bool { return includes(was, list) })
	})
}

func exemptLists(tuning config.Tuning, rule string) (lists [][]string) {
	for name, entry := range tuning.Rules {
		if pattern, err := glob.Names([]string{name}); err != nil || pattern.Match(strings.ToLower(rule)) {
			lists = append(lists, entry.Exempt)
		}
	}
	return lists
}

// includes reports whether one list of globs surely matches all that another does.
func includes(outer, inner []string) bool {
	negated := func(pattern string) bool { return strings.HasPrefix(strings.TrimSpace(pattern), "!") }
	if len(outer) >= len(inner) && slices.Equal(outer[:len(inner)], inner) && !slices.ContainsFunc(outer[len(inner):], negated) {
		return true
	}
	// Only a pattern after the last "!" cannot be taken back.
	for i := slices.IndexFunc(outer, negated); i >= 0; i = slices.IndexFunc(outer, negated) {
		outer = outer[i+1:]
	}
	return !slices.ContainsFunc(inner, func(pattern string) bool { return !negated(pattern) && !slices.Contains(outer, pattern) })
}
