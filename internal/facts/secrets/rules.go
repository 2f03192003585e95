package secrets

import (
	_ "embed"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/pelletier/go-toml/v2"

	"example.com/git-escrow/internal/facts/match"
)

// gitleaksRules is config/gitleaks.toml of github.com/gitleaks/gitleaks v8.30.1, whose licence
// is beside it. It has one kind of edit: a pattern that is itself in the format of a secret
// has its first letter in brackets, so that no scanner stops this repository's pushes.
//
//go:embed gitleaks/gitleaks.toml
var gitleaksRules []byte

// A rule is one format. The exported fields are those of gitleaks' file.
type rule struct {
	ID          string
	Regex       string
	Path        string
	Entropy     float64
	SecretGroup int
	Keywords    []string
	Allowlists  []*allowlist

	index     int
	weak      bool
	multiline bool
	reach     int // how far from its keyword a match can start or end
	pattern   func() *pattern
	path      func() *regexp.Regexp
	// find appends the matches around the keyword at data[at]. It returns the
	// offset up to which that has dealt with later keywords too.
	find func(matches []Match, data []byte, at int) (_ []Match, tried int)
}

// An allowlist names what looks like a secret and is none. Those that go by the
// path or by the rest of the line are not used: the agent writes both.
type allowlist struct {
	RegexTarget string
	Regexes     []string
	Stopwords   []string

	once    sync.Once
	pattern *pattern
}

type ruleSet struct {
	Allowlist allowlist
	Rules     []*rule

	keywords *keywordIndex
}

var rules = sync.OnceValue(readRules)

// readRules compiles no pattern: each waits for its keyword. The file is part
// of the program and a test compiles all of it, so no input can make this fail.
func readRules() *ruleSet {
	set := &ruleSet{}
	if err := toml.Unmarshal(gitleaksRules, set); err != nil {
		panic(fmt.Sprintf("the built-in secret formats cannot be read: %v", err))
	}
	set.Rules = slices.DeleteFunc(set.Rules, func(r *rule) bool { return r.Regex == "" })
	set.Rules = append(set.Rules, ownRules()...)
	for i, r := range set.Rules {
		r.index, r.Allowlists = i, append(r.Allowlists, &set.Allowlist)
		r.prepare()
	}
	set.keywords = indexKeywords(set.Rules)
	return set
}

// Prepare reads the formats now, for a caller who is about to wait anyway.
func Prepare() { rules() }

const usualReach = 600

// Pieces that gitleaks builds its patterns from.
const (
	namePrefix = `[\w.-]{0,50}?`
	nameEnd    = `[\s'"]{0,3}`
	valueStart = `[\x60'"\s=]{0,5}`
	valueEnd   = `(?:[\x60'"\s;]|\\[nr]|$)`
)

// guesses are the formats that are too short, or too often public, to be sure
// of. So is every format that goes by the name of a variable.
var guesses = []string{
	"curl-auth-header", "curl-auth-user", "facebook-access-token", "facebook-page-access-token",
	"flutterwave-public-key", "gcp-api-key", "jwt", "jwt-base64", "kubernetes-secret-yaml",
	"nuget-config-password", "sourcegraph-access-token", "square-access-token", "twilio-api-key",
	"vault-service-token", "slack-legacy-workspace-token", "octopus-deploy-api-key",
}

// sureStarts are the beginnings that settle a guess.
var sureStarts = []string{"ATATT3", "hvs.", "sgp_", "sq0atp-"}

func (r *rule) prepare() {
	byName := strings.Contains(r.Regex, namePrefix)
	r.weak = byName || slices.Contains(guesses, r.ID)
	r.reach = usualReach
	if r.find == nil {
		r.find = r.try
	}
	switch r.ID {
	case privateKeyRule:
		r.find = privateKey
	case "curl-auth-header", "curl-auth-user", "kubernetes-secret-yaml":
		r.multiline = true
	case "vault-service-token":
		r.Keywords = []string{"hvs.", " s.", `"s.`, "'s.", "=s.", "\ns."} // "s." alone ends many a name
	case "jwt":
		r.Keywords, r.reach = []string{".ey"}, 8<<10 // "ey" alone is in every other line
	}
	r.pattern = sync.OnceValue(func() *pattern {
		if byName {
			// The prefix finds nothing more, and is most of the cost. Inside a string, quotes are escaped.
			return newPattern(strings.NewReplacer(
				namePrefix, "", nameEnd, `(?:\\*[\s'"]){0,3}`, valueStart, `(?:\\*[\x60'"\s=]){0,5}`, valueEnd, `(?:[\x60'"\s;]|\\+[nr'"]|$)`,
			).Replace(r.Regex))
		}
		// A token is no less one before a bracket, a comma, an @ or a NUL.
		return newPattern(strings.ReplaceAll(r.Regex, valueEnd, `(?:[^\w+/=-]|$)`))
	})
	r.path = match.Regexp(r.Path)
}

// isExample reports whether a match is a placeholder or a documented example.
func (r *rule) isExample(value, match string) bool {
	if entropy(value) <= r.Entropy || containsAny(strings.ToLower(value), examples) {
		return true
	}
	// These two patterns take nearly anything, and a mask must not cover code.
	if r.ID == "curl-auth-user" && strings.ContainsAny(value, " \t\n$`;|&") || r.ID == "nuget-config-password" && strings.Contains(value, `"`) {
		return true
	}
	if r.weak && strings.HasSuffix(match, " "+value+";") && memberChain().MatchString(value) {
		return true
	}
	if r.weak && version().MatchString(value) {
		return true
	}
	return slices.ContainsFunc(r.Allowlists, func(list *allowlist) bool { return list.allows(value, match) })
}

// memberChain matches code such as _ref2.ownKeys, which a digit makes look like a key.
var memberChain = match.Regexp(`^[A-Za-z_]+\d{0,3}(\.[A-Za-z_]+\d{0,3})+$`)

// version matches the end of a package's coordinates, as in "servlet-api:6.0.0=compileClasspath".
var version = match.Regexp(`^v?\d{1,4}(\.\d{1,4})+([=+.-][\w.=-]*)?$`)

// isGuess reports whether a value may well be harmless.
func (r *rule) isGuess(value string) bool {
	if containsAny(strings.ToLower(value), madeUp) {
		return true
	}
	return r.weak && !slices.ContainsFunc(sureStarts, func(start string) bool { return strings.HasPrefix(value, start) })
}

// examples are parts of placeholders, and of the keys in the manuals of AWS,
// GitHub, Stripe and jwt.io.
var examples = []string{
	"example", "xxxxxxxx", "placeholder", "redacted", "changeme", "your_", "your-",
	"escrowstandin", "e5c2057a4d14", // the marks of stand-ins
	"16c7e42f292c6912", "1b4a2e77838347a7", "4ec39hqlyjwdarjt", "sflkxwrjsmekkf2q",
}

// madeUp are parts of values that were typed by hand or open only a test account.
var madeUp = []string{"abcdefgh", "12345678", "00000000", "k_test_", "dummy", "notareal"}

func (a *allowlist) allows(value, match string) bool {
	if a.RegexTarget == "line" {
		return false
	}
	if containsAny(strings.ToLower(value), a.Stopwords) {
		return true
	}
	if len(a.Regexes) == 0 {
		return false
	}
	a.once.Do(func() { a.pattern = newPattern("(?:" + strings.Join(a.Regexes, ")|(?:") + ")") })
	if a.RegexTarget == "match" {
		return a.pattern.matches(match)
	}
	return a.pattern.matches(value)
}

func containsAny(s string, parts []string) bool {
	return slices.ContainsFunc(parts, func(part string) bool { return strings.Contains(s, part) })
}

// entropy is Shannon's, in bits for each byte.
func entropy(s string) (bits float64) {
	var counts [256]int
	for i := range len(s) {
		counts[s[i]]++
	}
	for _, n := range counts {
		if n > 0 {
			share := float64(n) / float64(len(s))
			bits -= share * math.Log2(share)
		}
	}
	return bits
}
