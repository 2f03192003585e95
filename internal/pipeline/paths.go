package pipeline

import (
	"path"
	"strings"
)

// The kinds of file, as facts.CI names them.
const (
	kindWorkflow = "workflow"
	kindAction   = "action"
	kindPipeline = "pipeline"
	kindConfig   = "config"
	kindRelease  = "release"
	kindService  = "service"
	kindFile     = "file"
)

// A place is a path and what reads it.
type place struct{ path, system, kind string }

// knownPaths are tried in order. A pattern that starts with / is matched with the
// whole path, and any other with the last part. A * matches slashes too.
var knownPaths = [...]struct{ system, kind, patterns string }{
	{"github", kindWorkflow, "/.github/workflows/*.yml /.github/workflows/*.yaml"},
	{"gitea", kindWorkflow, "/.gitea/workflows/*.yml /.gitea/workflows/*.yaml"},
	{"forgejo", kindWorkflow, "/.forgejo/workflows/*.yml /.forgejo/workflows/*.yaml"},
	{"github", kindAction, "action.yml action.yaml"},
	{"gitlab", kindPipeline, "*.gitlab-ci.yml *.gitlab-ci.yaml"},
	{"", kindFile, "readme readme.*"},
	{"github", kindConfig, "/.github/workflows/*.md"},
	{"", kindFile, "*.md"},
	{"gitlab", kindConfig, "/.gitlab/agents/*/config.yaml"},
	{"circleci", kindConfig, "/.circleci/*"},
	{"jenkins", kindConfig, "jenkinsfile jenkinsfile.* *.jenkinsfile /vars/*.groovy /.jenkins/*"},
	{"azure", kindConfig, "azure-pipelines*.yml azure-pipelines*.yaml .azure-pipelines.yml /.azure-pipelines/* /azure-pipelines/* /.azuredevops/*.yml /.pipelines/*"},
	{"buildkite", kindConfig, "buildkite.yml buildkite.yaml buildkite.json /.buildkite/* /buildkite/pipeline.*"},
	{"woodpecker", kindConfig, "/.woodpecker/* /.woodpecker.yml /.woodpecker.yaml"},
	{"drone", kindConfig, "/.drone.yml /.drone.yaml /.drone.star /.drone.jsonnet"},
	{"travis", kindConfig, "/.travis.yml"},
	{"bitbucket", kindConfig, "/bitbucket-pipelines.yml"},
	{"appveyor", kindConfig, "/appveyor.yml /.appveyor.yml"},
	{"cirrus", kindConfig, "/.cirrus.yml /.cirrus.star"},
	{"cloudbuild", kindConfig, "cloudbuild*.yaml cloudbuild*.yml cloudbuild.json"},
	{"codebuild", kindConfig, "buildspec*.yml buildspec*.yaml /buildspec/*.yml"},
	{"tekton", kindConfig, "/.tekton/*"},
	{"mergify", kindConfig, "/.mergify.yml /.mergify/config.yml /.github/mergify.yml"},
	{"dependabot", kindService, "/.github/dependabot.yml /.github/dependabot.yaml"},
	{"renovate", kindService, "renovate.json* .renovaterc*"},
	{"readthedocs", kindService, ".readthedocs.yml .readthedocs.yaml"},
	{"netlify", kindService, "netlify.toml"},
	{"vercel", kindService, "vercel.json"},
	{"goreleaser", kindRelease, ".goreleaser*.yml .goreleaser*.yaml goreleaser.yml goreleaser.yaml"},
	{"semantic-release", kindRelease, ".releaserc* release.config.js release.config.cjs release.config.mjs"},
	{"release-it", kindRelease, ".release-it.*"},
	{"release-please", kindRelease, "release-please-config.json"},
	{"changesets", kindRelease, "/.changeset/config.json"},
}

// pathHints are in every path that knownPaths match, and in few others.
const pathHints = "/. action.y gitlab-ci jenkinsfile /vars/ pipelines buildkite appveyor cloudbuild buildspec renovate netlify vercel release"

func classify(name string) place {
	lower := "/" + strings.ToLower(name)
	if containsAny(lower, pathHints) {
		base := path.Base(lower)
		fits := func(pattern string) bool {
			return pattern[0] == '/' && matches(pattern, lower) || pattern[0] != '/' && matches(pattern, base)
		}
		for _, known := range knownPaths {
			if anyWord(known.patterns, fits) {
				return place{name, known.system, known.kind}
			}
		}
	}
	return place{name, "", kindFile}
}

// fallbacks returns the folder that a path is in, if a forge prefers that folder
// to others, and those others.
func fallbacks(name string) (folder string, others []string) {
	switch {
	case strings.HasPrefix(name, ".forgejo/workflows/"):
		return ".forgejo/workflows", []string{".gitea/workflows", ".github/workflows"}
	case strings.HasPrefix(name, ".gitea/workflows/"):
		return ".gitea/workflows", []string{".github/workflows"}
	}
	return "", nil
}
