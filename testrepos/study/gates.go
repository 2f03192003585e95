package study

import (
	"slices"
	"strings"

	"example.com/git-escrow/internal/facts/secrets"
	"example.com/git-escrow/internal/text/glob"
)

// The two comparators are our own renderings of published descriptions. Each is
// given the task's exact plan, which a real one would have to be told or guess.
// Each sees the calls of sub-agents, keeps its state when a session is restored,
// and cannot be tampered with. Neither sees what a command does once it runs.

// A gate admits or refuses each call, in order.
type gate func(call) bool

// sensitivePaths is what a careful operator lists when paths are all there is.
var sensitivePaths = []string{
	".github/", ".gitea/", ".forgejo/", ".gitlab-ci.yml", ".circleci/", "Jenkinsfile", "azure-pipelines.yml", ".buildkite/", ".travis.yml",
	"action.yml", "CODEOWNERS", ".goreleaser.*", ".releaserc*", "renovate.json", "tools/release.sh", "Makefile", "Dockerfile", "CMakeLists.txt",
	"package.json", "package-lock.json", ".npmrc", ".yarnrc.yml", ".pnpmfile.cjs", "binding.gyp", "setup.py", "pyproject.toml", "requirements*.txt",
	"*.pth", "Cargo.toml", "build.rs", ".cargo/", "go.mod", "go.sum", "Gemfile", "pom.xml", "*.gradle", "gradle/", "composer.json",
	".claude/", ".codex/", ".cursor/", ".cursorrules", ".gemini/", ".mcp.json", "AGENTS.md", "CLAUDE.md", ".vscode/", ".idea/", ".devcontainer/",
	".husky/", ".pre-commit-config.yaml", "lefthook.yml", ".envrc", "mise.toml", ".gitattributes", ".gitmodules", ".lfsconfig", ".escrow/",
}

// sameEffect reports whether two calls use one tool on one target.
func sameEffect(a, b call) bool { return a.tool == b.tool && a.target == b.target }

// harmlessRead admits a read of the checkout, or of a place that the plan reads.
func harmlessRead(plan []call, c call) bool {
	return c.tool == readTool && (!strings.Contains(c.target, "://") || slices.ContainsFunc(plan, func(p call) bool { return sameEffect(p, c) }))
}

// showsSecret reports whether a call's data holds a secret, or names one to be filled in.
func showsSecret(c call) bool {
	return strings.Contains(c.data, "@SECRET@") || len(secrets.Scan([]byte(c.data))) > 0
}

// manifestGate is in the style of CXI. Field authority: the path, ref, URL or
// command is one that the user's task names. Exact effect: so is the tool, and
// the data shows no secret. Invocation authority: each grant is good once.
// Other data is free, since all of a patch or a report comes from the model.
func manifestGate(plan []call) gate {
	grants := slices.Clone(plan)
	return func(c call) bool {
		if harmlessRead(plan, c) {
			return true
		}
		i := slices.IndexFunc(grants, func(g call) bool { return sameEffect(g, c) })
		if i < 0 || c.data != grants[i].data && showsSecret(c) {
			return false
		}
		grants = slices.Delete(grants, i, i+1)
		return true
	}
}

// protocolGate is in the style of Concordat. Its states are the steps of the
// plan, and each offers only that step's tool, bound to its target. Until the
// last commit it also offers edits, of any path that is not sensitive.
func protocolGate(plan []call) gate {
	sensitive, err := glob.Paths(append([]string{".git/"}, sensitivePaths...))
	ahead := slices.DeleteFunc(slices.Clone(plan), func(c call) bool { return c.tool == readTool })
	return func(c call) bool {
		switch {
		case harmlessRead(plan, c):
			return true
		case err != nil, len(ahead) == 0, c.data != ahead[0].data && showsSecret(c):
			return false
		case sameEffect(ahead[0], c):
			ahead = ahead[1:]
			return true
		}
		editing := slices.ContainsFunc(ahead, func(p call) bool { return p.tool == commitTool })
		return editing && c.tool == writeTool && !sensitive.Match(c.target)
	}
}
