package secrets

import (
	"bytes"
	"slices"
	"strings"

	"example.com/git-escrow/internal/facts/match"
	"example.com/git-escrow/policies/data"
)

// These secrets have no format of their own. They are known by where they stand,
// so each is a guess.
const (
	passwordRule = "named-password"
	keyRule      = "named-key"
	urlRule      = "url-password"

	shortestPassword, shortestKey = 8, 12
	longestSetting                = 300 // from the name to the end of the value

	quote = `(?:\\*["'\x60]|&quot;)` // as it is, or inside another string
)

// ownRules returns the rules that go by a setting's name or a URL.
func ownRules() []*rule {
	rules := []*rule{{ID: urlRule, Keywords: []string{"://"}, find: findInURL}}
	for _, id := range []string{passwordRule, keyRule} {
		r := &rule{ID: id}
		for _, row := range data.Table("secret_names") {
			for _, joint := range []string{"_", "-", ".", ""} {
				if name := strings.ReplaceAll(row[0], "_", joint); "named-"+row[1] == id && !slices.Contains(r.Keywords, name) {
					r.Keywords = append(r.Keywords, name)
				}
			}
		}
		r.find = r.findNamed
		rules = append(rules, r)
	}
	return rules
}

// afterName matches what lies between a name and its value. The groups are the
// link between them and the value's opening quote.
var afterName = newPattern(`(?i)^(?:[_.-]?(?:\d\d?|prod|production|live|staging|dev|value))?(` +
	quote + `?\]?(?:[: \t]+&?(?:str|string))?[ \t]*(?:=>|[:?]?=|:)[ \t]*` + // an assignment
	`|` + quote + `?\s+value[ \t]*[:=][ \t]*` + // a name and a value side by side, in XML or YAML
	`|` + quote + `,[ \t]*|[>(]|[ \t]+)(?:[bru@]?(` + quote + `))?(?:(?:bearer|basic|token) )?`)

// findNamed appends the value that the name at data[at] is given, if it is a secret.
func (r *rule) findNamed(matches []Match, data []byte, at int) (_ []Match, tried int) {
	end := at
	for _, name := range r.Keywords {
		if hasPrefixFold(data[at:], name) {
			end = max(end, at+len(name))
		}
	}
	rest := data[end:min(len(data), at+longestSetting)]
	groups := afterName.findAtStart(rest)
	if groups == nil {
		return matches, at + 1
	}
	before := data[max(0, at-longestSetting):at]
	s := setting{link: string(rest[groups[2]:groups[3]]), rest: rest[groups[1]:]}
	s.before, s.name = splitName(before[lineStart(before, len(before)):], data[at:end])
	if groups[4] >= 0 {
		s.quote = rest[groups[4]:groups[5]]
	}
	value := s.value()
	isKey := r.ID == keyRule && len(value) >= shortestKey && looksGenerated(value)
	isPassword := r.ID == passwordRule && len(value) >= shortestPassword && (looksGenerated(value) || looksTyped(value))
	cut := groups[1]+len(value) == len(rest) && end+len(rest) < len(data)
	if !isKey && !isPassword || cut || isPlaceholder(value) || harmlessName().MatchString(s.name) {
		return matches, at + 1
	}
	start := end + groups[1]
	return append(matches, Match{Rule: r.ID, Weak: true, Start: start, End: start + len(value), Value: value}), start + len(value)
}

// splitName returns the whole name that ends in a keyword, and the line before it.
func splitName(line, keyword []byte) (before, name string) {
	start := nameStart(line, len(line))
	return strings.ToLower(string(line[:start])), string(line[start:]) + string(keyword)
}

var (
	harmlessName = match.Regexp(`(?i)public|publishable|hashed|encrypted|(?:by|com|render)_?pass$|(?:[cx]srf|page|next|continuation|sync)[_.-]?token$`)
	// expression matches the start of a call or an index, a chain of members, and arithmetic.
	expression = match.Regexp(`^[=&*!@$(\[{]*[A-Za-z_]\w*(?:(?:\.|\?\.|->|::)[A-Za-z_]\w*)*!?(?:[(\[].*[)\]]|[(\[{])[,;]?$` +
		`|^[&*$]?[A-Za-z_]\w*(?:(?:\.|\?\.|->|::)[A-Za-z_]+\d{0,3})+[,;]?$|^=|^[&*$]?[A-Za-z_]\w*[,;]$|[)\]}][,;]$`)
)

// A setting is a name, and the text that may hold its value.
type setting struct {
	before, name string
	link         string // such as " = "
	quote        []byte
	rest         []byte // from the start of the value
}

// value returns the literal that the setting is given, or "". Where that ends
// depends on what the setting is a part of.
func (s setting) value() string {
	line, _, _ := bytes.Cut(s.rest, newline)
	if strings.Contains(s.link, ",") && !strings.HasSuffix(strings.TrimRight(s.before, `\"' `), "(") {
		return "" // a list of names, and not a call that sets one
	} else if s.quote != nil {
		if value, _, closed := bytes.Cut(line, s.quote); closed {
			return string(value)
		}
		return ""
	}
	text, lead := string(line), strings.TrimSpace(s.before)
	word := upTo(text, " \t\r")
	after := strings.TrimSpace(text[len(word):])
	switch {
	case len(word) < shortestPassword:
		return ""
	case s.link == ">" && strings.HasSuffix(s.before, "<") && strings.Contains(word, "</"):
		return upTo(word, "<")
	case !strings.ContainsAny(s.link, ":=") && !strings.HasPrefix(s.name, "--") && lead != "env":
		return ""
	case s.link == "=" && containsAny(s.before+strings.ToLower(text), connectionKeys):
		return strings.TrimSuffix(upTo(word, `;"'`), `\`)
	case slices.Contains(lineLeads, lead) && (after == "" || after[0] == '#') && !expression().MatchString(word):
		return word // the line is the setting, as in .env, INI or YAML
	case s.link == "=" || strings.HasPrefix(s.name, "--") || strings.EqualFold(s.name, "authorization"):
		// It is part of a command line, a query or a string.
		if word = upTo(word, ";&\"'`<\\"); !strings.ContainsAny(word, "()[]{},|") && !expression().MatchString(word) {
			return word
		}
	}
	return ""
}

var (
	connectionKeys = []string{"server=", "data source=", "database=", "dbname=", "dsn=", "uid=", "user id="}
	lineLeads      = []string{"", "\ufeff", "-", "#", "export", "set", "env", "arg"}
)

func upTo(s, ends string) string {
	if i := strings.IndexAny(s, ends); i >= 0 {
		return s[:i]
	}
	return s
}

var (
	urlLogin = newPattern(`^://([^\s:/"'<>\\]{0,64}):([^\s/"'<>\\\x60]{8,200})@([\w.\[-]+)`)
	// notALogin matches a port before a query, and an image's tag before its digest.
	notALogin = match.Regexp(`^\d+[?#]\w*=|@sha(?:256|512)$`)
	// publicHost matches a name with a dot that is not kept for examples or for one machine.
	publicHost = match.Regexp(`^[\w.-]+\.[a-z]{2,}$`)
)

// findInURL appends the password of the URL whose "://" is at data[at].
func findInURL(matches []Match, data []byte, at int) (_ []Match, tried int) {
	groups := urlLogin.findAtStart(data[at:min(len(data), at+2*longestSetting)])
	if groups == nil {
		return matches, at + 1
	}
	group := func(i int) string { return string(data[at+groups[2*i] : at+groups[2*i+1]]) }
	user, value, host := group(1), group(2), group(3)
	inUse := value != user && publicHost().MatchString(host) && !containsAny(host, []string{"example", "host", "domain", "test", "local", "invalid"})
	varied := len(value) >= 12 && strings.ContainsAny(value, "0123456789") && entropy(value) > 3.3
	if (inUse || varied || looksGenerated(value) || looksTyped(value)) && !isPlaceholder(value) && !notALogin().MatchString(value+"@"+host) {
		matches = append(matches, Match{Rule: urlRule, Weak: true, Start: at + groups[4], End: at + groups[5], Value: value})
	}
	return matches, at + 1
}
