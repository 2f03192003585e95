package ci

import (
	"regexp"
	"slices"
	"strings"

	"example.com/git-escrow/internal/facts/match"
)

const (
	mergeRequest = "merge_request_event"
	// branchPipeline stands for every other source. A schedule or a person can start one on any branch.
	branchPipeline = "branch"
	maxRuleTokens  = 256
)

// readStarts notes how a job can start before a merge.
func (g *gitlabReader) readStarts(j *job, n, variables, workflow *node) {
	if g.file.path != ".gitlab-ci.yml" { // a child, whose parent can set any variable, or a file that a setting names
		j.gate, j.callable = unknown, true
		return
	}
	j.gate, j.starts = unknown, []start{{branchPipeline, heads + "*"}, {mergeRequest, heads + "*"}}
	for _, scope := range []*node{variables, workflow, n.exact("rules")} {
		if slices.ContainsFunc(scope.keys(), func(key *node) bool { return match.Prefix(key.text, "CI_COMMIT_ CI_DEFAULT_ CI_PIPELINE_") }) {
			return // the file overrides what its conditions read
		}
	}
	for _, t := range []test{rulesTest(workflow.exact("rules")), rulesTest(n.exact("rules")), onlyTest(n.exact("only"))} {
		j.starts = union(t(j.starts, true))
	}
}

// settled reports whether no input can give a part of the file another value.
func settled(n *node) bool {
	sure := true
	n.walk(func(n *node) { sure = sure && n.tag == "" && n.filled == nil && !strings.Contains(n.text, "$[[") })
	return sure
}

// rulesTest is true where the first rule that matches lets the job run.
func rulesTest(rules *node) test {
	if len(rules.list()) == 0 || len(rules.list()) > maxChoices || !settled(rules) {
		return unknown
	}
	runs := always(false)
	for _, rule := range slices.Backward(rules.list()) {
		matches := always(true)
		if !rule.isMap() {
			matches = unknown
		} else if written := rule.exact("if"); written != nil {
			matches = parseRule(written.str())
		}
		if rule.exact("changes") != nil || rule.exact("exists") != nil {
			matches = and(matches, unknown)
		}
		if rule.exact("when").str() == "never" {
			runs = and(not(matches), runs)
		} else {
			runs = or(matches, runs)
		}
	}
	return runs
}

func onlyTest(only *node) test {
	if only.isMap() {
		only = only.exact("refs")
	}
	if only.empty() || len(only.texts()) == 0 || len(only.texts()) > maxChoices || !settled(only) {
		return unknown
	}
	runs := always(false)
	for _, ref := range only.texts() {
		switch ref, _, _ = strings.Cut(ref, "@"); {
		case ref == "tags":
		case strings.ContainsAny(ref, "*$") || strings.HasPrefix(ref, "/"), isSource(ref):
			return unknown
		default:
			runs = or(refIs(heads+ref), runs)
		}
	}
	return runs
}

// isSource reports whether a word of "only" names a kind of pipeline. GitLab takes it in the singular too.
func isSource(word string) bool {
	return match.Prefix(word, "api branch chat external merge_request parent_pipeline pipeline push schedule trigger web")
}

var ruleToken = match.Regexp(`\$\{?\w+\}?|"[^"]*"|'[^']*'|/(?:[^/\\]|\\.)*/[a-zA-Z]*|[=!][=~]|&&|\|\||null|\S`)

// A ruleParser reads the expression of a rule's "if".
type ruleParser struct {
	tokens []string
	failed bool
}

func parseRule(source string) test {
	p := ruleParser{tokens: ruleToken().FindAllString(source, maxRuleTokens+1)}
	if len(p.tokens) > maxRuleTokens {
		return unknown
	}
	t := p.either()
	if p.failed || len(p.tokens) > 0 {
		return unknown
	}
	return t
}

func (p *ruleParser) next() (token string) {
	if p.failed = p.failed || len(p.tokens) == 0; !p.failed {
		token, p.tokens = p.tokens[0], p.tokens[1:]
	}
	return token
}

// take returns the next token if it is one of the words.
func (p *ruleParser) take(words string) string {
	if p.failed || len(p.tokens) == 0 || !slices.Contains(strings.Fields(words), p.tokens[0]) {
		return ""
	}
	return p.next()
}

func (p *ruleParser) either() test {
	t := p.comparison()
	for p.take("&&") != "" {
		t = and(t, p.comparison())
	}
	if p.take("||") != "" {
		return or(t, p.either())
	}
	return t
}

func (p *ruleParser) comparison() test {
	if p.take("(") != "" {
		t := p.either()
		p.failed = p.take(")") == ""
		return t
	}
	left := unbraced(p.next())
	p.failed = p.failed || len(left) < 2
	switch operator := p.take("== != =~ !~"); operator {
	case "":
		return not(variableIs(left, "null"))
	case "==":
		return variableIs(left, p.next())
	case "!=":
		return not(variableIs(left, p.next()))
	case "=~":
		return variableMatches(left, p.next())
	}
	return not(variableMatches(left, p.next()))
}

func variableIs(name, value string) test {
	if value == "null" {
		if name == "$CI_COMMIT_TAG" {
			return always(true)
		}
		return unknown
	}
	if unbraced(value) == "$CI_DEFAULT_BRANCH" && match.Is(name, "$CI_COMMIT_BRANCH $CI_COMMIT_REF_NAME") {
		return always(false)
	}
	if len(value) < 3 || !strings.ContainsAny(value[:1], `"'`) || strings.ContainsAny(value, "*$") {
		return unknown
	}
	switch value = value[1 : len(value)-1]; name {
	case "$CI_COMMIT_TAG":
		return always(false)
	case "$CI_COMMIT_REF_NAME":
		return refIs(heads + value)
	case "$CI_COMMIT_BRANCH":
		return and(eventIs(branchPipeline), refIs(heads+value))
	case "$CI_PIPELINE_SOURCE":
		if value == mergeRequest {
			return eventIs(mergeRequest)
		}
		return and(eventIs(branchPipeline), unknown)
	}
	return unknown
}

// variableMatches knows only of the tag, which is empty on a branch.
func variableMatches(name, pattern string) test {
	if end := strings.LastIndex(pattern, "/"); name == "$CI_COMMIT_TAG" && end > 0 && pattern[0] == '/' {
		if matches, err := regexp.MatchString(pattern[1:end], ""); err == nil && !matches {
			return always(false)
		}
	}
	return unknown
}
