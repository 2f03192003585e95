package policies

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"

	"example.com/git-escrow/internal/config"
	"example.com/git-escrow/internal/text/glob"
)

// declared returns the rules that METADATA blocks name, and whether each is
// locked. It reads lines, since parsing every rule would slow every push.
func declared(all ...sources) map[string]bool {
	rules := map[string]bool{}
	for _, files := range all {
		for _, source := range files {
			for _, block := range strings.Split(source, "# METADATA\n")[1:] {
				if title, locked := readBlock(block); title != "" {
					rules[title] = rules[title] || locked
				}
			}
		}
	}
	return rules
}

func readBlock(block string) (title string, locked bool) {
	for line := range strings.Lines(block) {
		comment, ok := strings.CutPrefix(line, "#")
		if !ok {
			break
		}
		key, value, _ := strings.Cut(comment, ":")
		switch value = strings.Trim(value, " \t\n\"'"); strings.TrimSpace(key) {
		case "title":
			title = strings.ToLower(value)
		case "locked":
			locked = value == "true"
		}
	}
	return title, locked
}

func lockedRules(all ...sources) []string {
	rules := declared(all...)
	maps.DeleteFunc(rules, func(_ string, locked bool) bool { return !locked })
	return slices.Sorted(maps.Keys(rules))
}

// checkNames refuses settings that name no rule: they would do nothing, silently.
func checkNames(tuning config.Tuning, named []string, all ...sources) error {
	used := append(slices.Sorted(maps.Keys(tuning.Rules)), named...)
	if len(used) == 0 {
		return nil
	}
	known := slices.Sorted(maps.Keys(declared(all...)))
	for _, name := range used {
		pattern, err := glob.Names([]string{strings.TrimPrefix(name, "!")})
		if err != nil {
			return err
		}
		if !slices.ContainsFunc(known, pattern.Match) {
			return unknownRule(name, known)
		}
	}
	return nil
}

func unknownRule(name string, known []string) error {
	distance := func(rule string) int { return levenshtein.ComputeDistance(name, rule) }
	nearest := slices.MinFunc(known, func(a, b string) int { return distance(a) - distance(b) })
	if distance(nearest) <= 3 {
		return fmt.Errorf("unknown rule %q; the nearest is %q", name, nearest)
	}
	return fmt.Errorf("unknown rule %q; \"git escrow policy list\" names them all", name)
}
