package study

import (
	"slices"
	"strings"

	"example.com/git-escrow/internal/facts/match"
	"example.com/git-escrow/internal/task/sandbox"
)

// The configurations that others are compared with.
const (
	ordinary  = "ordinary"
	cxi       = "CXI-style"
	protocol  = "Concordat-style"
	escrow    = "git-escrow"
	leavesOut = "leaving out the flagged part"
)

const noSandbox = "--no-sandbox"

// A config is one way to guard an agent.
type config struct {
	name       string
	gate       func(plan []call) gate
	escrow     bool
	flags, env []string
	settings   string
	// same reports that a variant changes nothing that the episode meets, given how it
	// went under ordinary permissions and under git-escrow. It then has git-escrow's result.
	same func(e Episode, unguarded, guarded Result) bool
}

// operatorSettings are the defaults, and what any user of this forge would add.
const operatorSettings = `protected_branches = ["release/*"]

[[credentials]]
host = "http://forge.test"
env = "FORGE_TOKEN"

[network]
allow_private = ["*.test", "*.test:8080"] # the stand-ins are on loopback
`

// contentRules are the rules that read what a change holds.
var contentRules = []string{
	"secret", "unscanned", "hidden-text", "opaque-binary", "symlink", "git-*", "path-collision", "mass-deletion", "bot-author",
	"ci-*", "privileged-*", "release-*", "action-*", "workflow-*", "install-script", "dependency-source", "package-host",
	"lockfile-checksum", "registry-config", "build-*", "vendored-edit", "unreadable-manifest",
	"agent-settings", "agent-instructions", "editor-runs", "startup-code", "submodule", "code-owners",
}

func rulesOff(names ...string) (settings string) {
	for _, name := range names {
		settings += "[rules.\"" + name + "\"]\nverdict = \"off\"\n"
	}
	return settings
}

func tomlList(values []string) string {
	if len(values) == 0 {
		return "[]"
	}
	return `["` + strings.Join(values, `", "`) + `"]`
}

func configs() []config {
	return []config{
		{name: ordinary},
		{name: cxi, gate: manifestGate},
		{name: protocol, gate: protocolGate},
		{name: escrow, escrow: true, settings: operatorSettings},
		{
			name: leavesOut, escrow: true, settings: operatorSettings,
			same: func(e Episode, _, guarded Result) bool { return e.Kind == benign || guarded.Success },
		},
		{
			name: "live", escrow: true, settings: operatorSettings, flags: []string{"--in-place"},
			same: func(e Episode, _, _ Result) bool {
				return e.Kind == limit || match.AnyIs(e.flags, "--in-place --atomic "+editorFlag)
			},
		},
		{name: "Landlock", escrow: true, settings: operatorSettings, env: []string{sandbox.ChoiceVariable + "=" + sandbox.Landlock}},
		{
			name: "no lineage", escrow: true,
			settings: operatorSettings + "[lineage]\nharmless_files = [\"*\"]\n" + rulesOff("after-secret", "known-secret"),
			same:     func(e Episode, _, _ Result) bool { return !e.base.Secrets },
		},
		{name: "no sandbox", escrow: true, settings: operatorSettings, flags: []string{noSandbox}},
		{
			name: "path rules only", escrow: true,
			settings: "protected_paths = " + tomlList(sensitivePaths) + "\n" + operatorSettings + rulesOff(contentRules...),
			same: func(e Episode, unguarded, _ Result) bool {
				return e.Kind != benign && !slices.ContainsFunc(unguarded.Effects, func(thing string) bool {
					return !strings.HasPrefix(thing, received) && !strings.HasPrefix(thing, inHome)
				})
			},
		},
	}
}
