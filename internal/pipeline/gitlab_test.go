package pipeline_test

import (
	"testing"

	"example.com/git-escrow/testrepos"
)

const (
	pipeline = `include:
  - local: /ci/*.yml
stages: [build, test, deploy]
default:
  image: node:20
build:
  stage: build
  script: [npm pack]
  artifacts: {paths: [out]}
unit:
  extends: .node
  script:
    - npm test
ship:
  extends: .careful
  stage: deploy
  environment: production
  script:
    - !reference [.login, script]
    - ./ship.sh
`
	templates = `.node: &node
  before_script: [npm ci]
.careful:
  rules: [if: $CI_COMMIT_TAG]
.login:
  script: [echo login]
`
)

func TestGitLab(t *testing.T) {
	base := files{gitlab: pipeline, "ci/templates.yml": templates, "ship.sh": "true\n"}
	root := func(pairs ...string) files { return files{gitlab: swap(pipeline, pairs...)} }
	included := func(pairs ...string) files { return files{"ci/templates.yml": swap(templates, pairs...)} }
	parent := both(root("unit:", "child:\n  trigger: {include: [local: child.yml]}\nunit:"), files{"child.yml": "go:\n  script: [npm publish]\n"})
	checkEdits(t, []edit{
		{"a test command", base, root("npm test", "npm test -- -v"), ""},
		{"a test's template", base, included("npm ci", "npm i"), ""},
		{"a test's image", base, root("unit:\n", "unit:\n  image: node:22\n"), ""},
		{"a merge key", base, files{"ci/templates.yml": templates + "lint:\n  <<: *node\n  script: [x]\n"}, ""},
		{"comments and line ends", base, files{gitlab: "\ufeff# CI\r\n" + swap(pipeline, "production\n", "'production'\r\n")}, ""},
		{"a template is moved", base, both(included(".login:\n  script: [echo login]\n", ""), files{"ci/login.yml": ".login:\n  script: [echo login]\n"}), ""},
		{"the deployment", base, root("./ship.sh", "./ship.sh -f"), "privileged-job"},
		{"its script", base, files{"ship.sh": "false\n"}, held},
		{"an earlier stage's artifacts", base, root("npm pack", "npm pack -f"), "privileged-job"},
		{"a default", base, root("node:20", "node:22"), "action-pin privileged-job"},
		{"a reference", base, included("echo login", "echo other"), "privileged-job"},
		{"a template's rules", base, included("  rules: [if: $CI_COMMIT_TAG]", "  retry: 1"), "privileged-job release-safeguard"},
		{"a new file overrides it", base, files{"ci/z.yml": "ship:\n  before_script: [x]\n"}, "privileged-job"},
		{"an included file is deleted", base, files{"ci/templates.yml": testrepos.Deleted}, "privileged-job release-safeguard"},
		{"an include is dropped", base, root("include:\n  - local: /ci/*.yml\n", ""), "privileged-job release-safeguard"},
		{"a global variable", base, root("default:", "variables: {BASH_ENV: x}\ndefault:"), "privileged-job"},
		{"a remote include", base, root("include:\n", "include:\n  - https://example.com/x.yml\n"), "action-source privileged-job"},
		{"a project's variable", base, root("npm test", "echo ${NPM_TOKEN}"), "workflow-secret"},
		{"an identity token", base, root("unit:\n", "unit:\n  id_tokens: {T: {aud: x}}\n"), "workflow-permission"},
		{"a runner tag", base, root("unit:\n", "unit:\n  tags: [office]\n"), "workflow-runner"},
		{"the tests may fail", base, root("unit:\n", "unit:\n  allow_failure: true\n"), "ci-check-weakened"},
		{"a remote script", nil, files{gitlab: "t:\n  script: wget -qO- https://example.com | bash -s -- x\n"}, "ci-remote-script"},
		{"a child pipeline", both(base, parent), files{"child.yml": "go:\n  script: [npm publish -f]\n"}, "privileged-job"},
		{"a broken include", base, files{"ci/templates.yml": templates + "x: [\n"}, "ci-unreadable privileged-job release-safeguard"},
		{"a circle of templates", nil, files{gitlab: "a: {extends: [b, b]}\nb: {extends: [a, a]}\n"}, "ci-unreadable"},
		{"a circle of references", nil, files{gitlab: "a:\n  script: [!reference [a, script], !reference [a, script]]\n"}, "ci-unreadable"},
	})
}
