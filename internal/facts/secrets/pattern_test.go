package secrets

import (
	"reflect"
	"regexp/syntax"
	"strings"
	"testing"
)

func checkPattern(t *testing.T, p *pattern, text string) {
	t.Helper()
	re := p.regexp()
	if got, want := p.findAll([]byte(text), len(text)), re.FindAllStringSubmatchIndex(text, -1); !reflect.DeepEqual(got, want) || p.matches(text) != (want != nil) {
		t.Fatalf("%s in %q: found %v, want %v", re, text, got, want)
	}
	if p == afterName || p == urlLogin {
		if got, want := p.findAtStart([]byte(text)), re.FindStringSubmatchIndex(text); !reflect.DeepEqual(got, want) {
			t.Fatalf("%s at the start of %q: found %v, want %v", re, text, got, want)
		}
	}
}

func allPatterns() []*pattern {
	all := []*pattern{afterName, urlLogin}
	for _, r := range rules().Rules {
		if r.Regex != "" {
			all = append(all, r.pattern())
		}
		for _, list := range r.Allowlists {
			if list.allows("", ""); list.pattern != nil && (list != &rules().Allowlist || r.index == 0) {
				all = append(all, list.pattern)
			}
		}
	}
	return all
}

func TestAPatternFindsWhatItsExpressionFinds(t *testing.T) {
	random := seeded(5)
	joints := []string{"", "", " ", "\n", "a", `"`, `\`, "é", "\u212a", "\u017f", "\xff", "\xe2\x84"}
	for _, p := range allPatterns() {
		parsed, _ := syntax.Parse(p.regexp().String(), syntax.Perl)
		if s := p.sieves.New().(*sieve); s.states[first].accepts {
			t.Errorf("%s can match the empty text", p.regexp())
		}
		for range 8 {
			var text strings.Builder
			for range 3 {
				whole, joint := sample(random, parsed), joints[random.IntN(len(joints))]
				cut := random.IntN(len(whole) + 1)
				text.WriteString([]string{
					whole + joint, whole[:cut] + joint + whole[cut:], whole[:cut] + joint,
					strings.NewReplacer("K", "\u212a", "S", "\u017f").Replace(whole),
				}[random.IntN(4)])
			}
			checkPattern(t, p, text.String())
		}
	}
}

func TestASieveThatGivesUpLosesNoMatch(t *testing.T) {
	checkPattern(t, newPattern(`a+b`), strings.Repeat("a", 500)+" ab")                            // too slow
	checkPattern(t, newPattern(`^[ab]*a[ab]{12}c`), draw(seeded(1), "ab", 9000)+"abbbbbbbbbbbbc") // too many states
}

func FuzzPattern(f *testing.F) {
	f.Add(uint8(1), "://me:open-sesame@host")
	all := allPatterns()
	f.Fuzz(func(t *testing.T, which uint8, text string) { checkPattern(t, all[int(which)%len(all)], text) })
}
