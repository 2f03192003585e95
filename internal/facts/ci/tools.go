package ci

import (
	"slices"
	"strings"

	"example.com/git-escrow/internal/facts"
)

// What well-known tools do. A command is a program and its first operands,
// joined by colons. An action is the start of its name.
const (
	publishCommands = `npm:publish npm:dist-tag npm:unpublish pnpm:publish yarn:publish yarn:npm:publish bun:publish deno:publish jsr:publish
		lerna:publish changeset:publish nx:release semantic-release release-it np release-please release-plz vsce:publish ovsx:publish
		twine:upload poetry:publish uv:publish hatch:publish flit:publish pdm:publish maturin:publish maturin:upload anaconda:upload
		cargo:publish cargo:release gem:push rake:release goreleaser jreleaser mvn:deploy mvnw:deploy mvn:release:perform
		gradle:publish gradlew:publish gradlew:publishtosonatype gradlew:publishplugins sbt:publish sbt:ci-release nuget:push dotnet:nuget:push
		docker:push docker:image:push docker:manifest:push podman:push buildah:push crane:push oras:push ko:publish skopeo:copy helm:push
		gh:release:create gh:release:upload gh:release:edit glab:release:create glab:release:upload release-cli:create
		pod:trunk:push mix:hex.publish dart:pub:publish flutter:pub:publish snapcraft:upload choco:push
		aws:s3:sync aws:deploy aws:lambda:update-function-code gcloud:app:deploy gcloud:run:deploy terraform:apply tofu:apply pulumi:up
		cdk:deploy serverless:deploy firebase:deploy netlify:deploy vercel:deploy wrangler:deploy wrangler:publish flyctl:deploy mkdocs:gh-deploy`
	publishActions = `pypa/gh-action-pypi-publish goreleaser/goreleaser-action softprops/action-gh-release ncipollo/release-action
		actions/create-release actions/upload-release-asset actions/deploy-pages svenstaro/upload-release-action js-devtools/npm-publish
		changesets/action googleapis/release-please-action google-github-actions/release-please-action cycjimmy/semantic-release-action
		peaceiris/actions-gh-pages jamesives/github-pages-deploy-action rubygems/release-gem helm/chart-releaser-action
		release-plz/ marcoieni/release-plz-action cloudflare/wrangler-action slsa-framework/slsa-github-generator`
	signCommands = "cosign:sign cosign:sign-blob cosign:attest minisign codesign signtool:sign notation:sign sigstore:sign"
	signActions  = "actions/attest sigstore/gh-action-sigstore-python slsa-framework/slsa-github-generator"
	scanCommands = `govulncheck gosec semgrep trivy grype snyk gitleaks trufflehog bandit pip-audit osv-scanner zizmor brakeman checkov tfsec
		npm:audit pnpm:audit yarn:audit cargo:audit cargo:deny bundle:audit bundler-audit`
	scanActions = `github/codeql-action/analyze actions/dependency-review-action ossf/scorecard-action aquasecurity/trivy-action anchore/scan-action
		snyk/actions gitleaks/gitleaks-action trufflesecurity/trufflehog semgrep/ returntocorp/semgrep-action securego/gosec golang/govulncheck-action
		google/osv-scanner-action zizmorcore/zizmor-action pypa/gh-action-pip-audit embarkstudios/cargo-deny-action rustsec/audit-check`
	testCommands = `npm:test npm:t npm:run:test pnpm:test pnpm:run:test yarn:test bun:test deno:test jest vitest mocha go:test gotestsum cargo:test
		cargo:nextest pytest unittest tox nox rspec rake:test make:test make:check ctest mvn:test mvn:verify mvnw:verify
		gradlew:test gradlew:check dotnet:test phpunit mix:test swift:test`
	buildPrograms = `npm pnpm yarn bun make gmake cmake cargo go pip uv poetry tox nox pytest bundle rake mvn mvnw gradle gradlew
		dotnet composer pre-commit nx turbo just task`
	agentActions = `anthropics/claude-code openai/codex-action google-github-actions/run-gemini-cli google-gemini/gemini-cli-action
		actions/ai-inference sst/opencode anomalyco/opencode all-hands-ai/ openhands/`
	agentPrograms = "claude claude-code codex gemini gemini-cli aider opencode copilot cursor-agent goose"
)

// knownCommand returns the entry of a list that a command line starts with.
func knownCommand(name string, args []string, list string) string {
	if !strings.Contains(list, name) {
		return ""
	}
	line := strings.ToLower(strings.Join(append([]string{name}, operands(args)...), ":")) + ":"
	for entry := range strings.FieldsSeq(list) {
		program, verb, _ := strings.Cut(entry, ":")
		// Build tools take several goals, and others take flags with values before the verb.
		anywhere := program == name && isAny(verb, "publish deploy") && slices.Contains(args, verb)
		if anywhere || strings.HasPrefix(line, entry+":") {
			return strings.ReplaceAll(entry, ":", " ")
		}
	}
	return ""
}

// commandTraits says what a command line does by itself.
func commandTraits(name string, args []string) (traits []facts.Trait) {
	note := func(kind, detail string) {
		if detail != "" {
			traits = append(traits, facts.Trait{Kind: kind, Detail: detail})
		}
	}
	if name == "python" && len(args) > 1 && args[0] == "-m" {
		name, args = args[1], args[2:]
	}
	asks := len(args) == 1 && args[0] == "--version" || name == "goreleaser" && hasAny(args, "check healthcheck build")
	if !asks && !hasAny(args, "--dry-run --dryrun --snapshot --skip-publish --skip=publish --help") {
		note("publishes", knownCommand(name, args, publishCommands))
	}
	if name == "docker" && slices.Contains(args, "--push") {
		note("publishes", "docker push")
	}
	note("signs", knownCommand(name, args, signCommands))
	if name == "gpg" && hasAny(args, "--sign --detach-sign --clearsign") || slices.Contains(args, "--provenance") {
		note("signs", name)
	}
	note("scanner", knownCommand(name, args, scanCommands))
	if knownCommand(name, args, testCommands) != "" {
		note("tests", "the tests")
	}
	for i, arg := range args {
		if arg == "--skip" && i+1 < len(args) {
			arg += "=" + args[i+1]
		}
		if isAny(arg, "--no-verify --no-git-checks --allow-dirty --provenance=false") ||
			strings.HasPrefix(arg, "--skip") && containsAny(arg, "validate sign verif") {
			note("skips-validation", arg)
		}
	}
	if name == "gh" && len(args) > 1 && args[0] == "run" && args[1] == "download" {
		note("foreign-artifact", "gh run download")
	}
	return traits
}

// soften turns checks into checks that cannot fail.
func soften(traits []facts.Trait) {
	for i, trait := range traits {
		if trait.Kind == "scanner" || trait.Kind == "tests" {
			traits[i].Kind = "soft-check"
		}
	}
}

// builds reports whether a command runs code from the folder that it is in.
func (c command) builds() bool {
	name, args := programName(c.words[0]), operands(c.words[1:])
	local := func(arg string) bool { return hasAnyPrefix(arg, ". -r -e --path") }
	if len(args) > 1 && args[0] == "install" && !slices.ContainsFunc(c.words[1:], local) {
		return false // a named package, from its registry
	}
	return len(args) > 0 && isAny(name, buildPrograms) || isAny(name, "make yarn tox nox pytest rake") || strings.HasPrefix(c.words[0], "./")
}

// fetchesHead reports whether a command brings a pull request's own code into the folder.
func (c command) fetchesHead() bool {
	line := strings.Join(c.words, " ")
	return strings.HasPrefix(line, "gh pr checkout") || strings.HasPrefix(line, "git fetch") && strings.Contains(line, "pull/*/")
}
