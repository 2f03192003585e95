package check

import (
	"cmp"
	"net/url"
	"strings"

	"example.com/git-escrow/internal/facts"
	"example.com/git-escrow/internal/text"
	"example.com/git-escrow/policies"
)

type object = map[string]any

// SARIF returns a decision as a SARIF 2.1.0 log, ready to encode as JSON.
func SARIF(decision facts.Decision, rules []policies.Rule, version string) any {
	reasons := map[string]string{}
	for _, rule := range rules {
		reasons[rule.Name] = rule.Reason
	}
	described, results, index := []object{}, []object{}, map[string]int{}
	for _, f := range decision.Findings {
		if _, ok := index[f.Rule]; !ok {
			index[f.Rule] = len(described)
			described = append(described, object{"id": f.Rule, "shortDescription": object{"text": cmp.Or(reasons[f.Rule], f.Rule)}})
		}
		results = append(results, result(f, index[f.Rule]))
	}
	return object{
		"$schema": "https://json.schemastore.org/sarif-2.1.0.json",
		"version": "2.1.0",
		"runs": []object{{
			"tool":       object{"driver": object{"name": "git-escrow", "version": version, "rules": described}},
			"results":    results,
			"properties": object{"verdict": decision.Verdict},
		}},
	}
}

// plainMessage keeps a repository's text from becoming a link or a placeholder.
var plainMessage = strings.NewReplacer(`\`, `\\`, "[", `\[`, "]", `\]`, "{", "{{", "}", "}}")

func result(f facts.Finding, ruleIndex int) object {
	level := "warning"
	if f.Verdict == facts.Deny {
		level = "error"
	}
	// Code scanning drops a result with no place, so one about a commit gets the top folder.
	uri := strings.ReplaceAll((&url.URL{Path: cmp.Or(string(f.Path), ".")}).EscapedPath(), ":", "%3A")
	return object{
		"ruleId": f.Rule, "ruleIndex": ruleIndex, "level": level,
		"message": object{"text": plainMessage.Replace(text.Line(f.Message))},
		"locations": []object{{"physicalLocation": object{
			"artifactLocation": object{"uri": uri, "uriBaseId": "%SRCROOT%"},
			"region":           object{"startLine": max(1, f.Line)},
		}}},
		"partialFingerprints": object{"escrowFinding/v1": f.Key()},
		"properties":          object{"verdict": f.Verdict, "commit": f.Commit},
	}
}
