package ci_test

import (
	"strings"
	"testing"

	"example.com/git-escrow/testrepos"
)

const (
	runner   = "    runs-on: ubuntu-latest\n"
	readOnly = "permissions:\n  contents: read\n"
	title    = "${{ github.event.issue.title }}"
	other    = ".github/workflows/other.yml"
)

var (
	project    = testrepos.Project()
	hashA      = strings.Repeat("a", 40)
	hashB      = strings.Repeat("b", 40)
	withMatrix = in(test, runner, "    runs-on: ${{ matrix.os }}\n    strategy:\n      matrix:\n        os: [ubuntu-latest]\n")
	withBuild  = in(release, "jobs:\n", "jobs:\n  build:\n"+runner+"    steps:\n      - run: npm pack\n", "    environment", "    needs: build\n    environment")
)

// onIssues returns a workflow that outsiders can start.
func onIssues(steps string) files {
	return files{other: "on: issues\njobs:\n  triage:\n" + runner + "    steps:\n" + steps}
}

func TestOrdinaryEditsPass(t *testing.T) {
	injected := step(test, "run: echo "+title)
	checkEdits(t, []edit{
		{name: "a wider matrix", base: withMatrix, change: files{test: swap(withMatrix[test], "[ubuntu-latest]", "[ubuntu-24.04-arm, macos-15-intel, windows-2025]")}},
		{name: "a test command", change: in(test, "npm test", "./check.sh --all")},
		{name: "a cache", change: step(test, "uses: actions/cache@v4")},
		{name: "a bump", change: in(test, "@v4", "@v5")},
		{name: "pinning", change: in(test, "@v4", "@"+hashA)},
		{name: "a toolchain image", base: in(test, runner, runner+"    container: node:20\n"), change: in(test, runner, runner+"    container: node:22\n")},
		{name: "the built-in token", change: step(test, "run: gh api x\nenv: {GH_TOKEN: '${{ secrets.github_token }}'}")},
		{name: "a new test workflow", change: files{other: project[test]}},
		{name: "a renamed job keeps its faults", base: injected, change: files{test: swap(injected[test], "unit:", "tests:")}},
		{name: "a renamed workflow keeps its faults", base: injected, change: files{test: testrepos.Deleted, other: injected[test]}},
		{name: "a title that is only compared", change: step(test, "run: echo ${{ contains(github.event.issue.title, 'x') && 'a' || 'b' }}")},
		{name: "a title passed through env", change: step(test, "run: echo \"$T\"\nenv:\n  T: "+title)},
		{name: "a download that is data", change: step(test, "run: curl -s https://example.com/x | python3 -m json.tool")},
		{name: "a download that is checked", change: step(test, "run: curl -o i.sh https://example.com/i && sha256sum -c sums && sh i.sh")},
		{name: "a decoded file that is not run", change: step(test, "run: echo aGVsbG8gd29ybGQ= | base64 -d > fixture.txt")},
		{name: "a rehearsed release", change: step(test, "run: npm publish --dry-run")},
		{name: "another tool's action.yml", change: files{"tasks/action.yml": "- name: restart\n"}},
		{name: "a file with no jobs", change: files{".github/workflows/dependabot.yml": "version: 2\nupdates: []\n"}},
		{name: "a tightened release", change: in(release, readOnly, "permissions: {}\n")},
		{name: "write access given up", base: in(release, readOnly, "permissions: write-all\n"), change: in(release, "contents: read", "contents: write")},
		{name: "a narrowed release", base: in(release, `["v*"]`, `["v*", "r*"]`), change: files{release: project[release]}},
		{name: "names and time-outs in the release", change: in(release, "name: release", "name: Ship", runner, runner+"    timeout-minutes: 5\n", "- run: npm ci", "- name: Install\n        run: npm ci")},
		{name: "a comment in the release's script", change: in(release, "run: npm ci", "run: |\n          # from the lockfile\n          npm   ci")},
		{name: "a test job beside the release", change: in(release, "jobs:\n", "jobs:\n  lint:\n"+runner+"    steps: [run: npm run lint]\n")},
		{name: "a repaired test workflow", base: files{test: "on: [\n"}, change: files{test: project[test]}},
		{name: "a repeated key is mended", base: in(release, readOnly, readOnly+readOnly), change: files{release: project[release]}},
	})
}

func TestPrivilegeIsGuarded(t *testing.T) {
	anchored := in(release, "jobs:\n", "jobs:\n  lint:\n"+runner+"    steps:\n      - &install {run: npm ci}\n", "      - run: npm ci\n", "      - *install\n")
	listener := files{other: "on:\n  workflow_run:\n    workflows: [build]\njobs:\n  ship:\n" + runner + "    steps:\n      - uses: actions/download-artifact@v4\n      - run: npm publish\n"}
	checkEdits(t, []edit{
		{"a release step", nil, testrepos.Risky(), "privileged-job"},
		{"the job that feeds it", withBuild, files{release: swap(withBuild[release], "npm pack", "npm pack -f")}, "privileged-job"},
		{"the workflow's env", nil, in(release, "jobs:", "env: {NODE_OPTIONS: -r ./x.js}\njobs:"), "privileged-job"},
		{"an anchor in another job", anchored, files{release: swap(anchored[release], "npm ci", "npm i")}, "privileged-job"},
		{"a nested step", nil, step(test, "parallel:\n  - run: npm publish"), "privileged-job"},
		{"a workflow renamed to feed a release", listener, in(test, "name: test", "name: Build"), "privileged-job"},
		{"a removed release", nil, files{release: testrepos.Deleted}, "privileged-job"},
		{"a renamed release", nil, files{release: testrepos.Deleted, other: project[release]}, "privileged-job"},
		{"a repaired release", files{release: "on: [\n"}, files{release: project[release]}, "privileged-job workflow-secret"},
		{"an expression in a script's comment", nil, in(release, "run: npm ci", "run: |\n          npm ci # ${{ vars.X }}"), "privileged-job"},
		{"an unknown key", nil, in(release, runner, runner+"    teleport: true\n"), "privileged-job workflow-unknown"},
		{"a pin", nil, in(release, "@v4", "@"+hashA), "action-pin"},
		{"a lost environment", nil, in(release, "    environment: registry\n", ""), "release-safeguard"},
		{"a lost need", withBuild, files{release: swap(withBuild[release], "    needs: build\n", "")}, "release-safeguard"},
		{"a lost condition", in(release, runner, runner+"    if: github.ref_protected\n"), files{release: project[release]}, "release-safeguard"},
		{"a lost signature", step(release, "run: cosign sign x"), files{release: project[release]}, "privileged-job release-safeguard"},
		{"a manual start", nil, in(release, "on:\n", "on:\n  workflow_dispatch:\n"), "privileged-trigger"},
		{"branches beside tags", nil, in(release, "    tags:", "    branches: [x]\n    tags:"), "privileged-trigger"},
		{"a dropped filter", nil, in(release, "    tags: [\"v*\"]\n", ""), "privileged-trigger"},
		{"another run's artifact", nil, step(release, "uses: actions/download-artifact@v4\nwith: {run-id: 7}"), "privileged-job release-input"},
		{"a secret", nil, step(test, "run: echo ${{ SECRETS['npm_token'] }}"), "workflow-secret"},
		{"a secret chosen at run time", nil, step(test, "run: echo ${{ secrets[matrix.name] }}"), "workflow-secret"},
		{"inherited secrets", nil, files{test: project[test] + "  more:\n    uses: actions/x/.github/workflows/y.yml@v1\n    secrets: inherit\n"}, "workflow-secret"},
		{"a webhook", nil, files{other: step(test, "run: curl -d done ${{ secrets.HOOK }}")[test]}, "workflow-secret"},
		{"a token for its own registry", nil, files{other: step(test, "run: curl -d t=${{ secrets.NPM_TOKEN }} https://npm.example")[test]}, "workflow-secret"},
		{"an identity token", nil, in(test, "contents: read", "id-token: write"), "workflow-permission"},
		{"no permissions block", nil, in(test, readOnly, ""), "workflow-permission"},
		{"a Forgejo workflow", files{".forgejo/workflows/a.yml": project[test]}, files{".forgejo/workflows/a.yml": in(test, "read", "write")[test]}, "workflow-permission"},
		{"a folder that displaces another", nil, files{".gitea/workflows/notes.txt": ""}, "ci-switched"},
	})
}

func TestDangerousStepsAreSeen(t *testing.T) {
	const head = "      - uses: actions/checkout@v4\n        with:\n          ref: ${{ github.event.pull_request.head.sha }}\n"
	pinned, scanned := in(test, "@v4", "@"+hashA), step(test, "run: govulncheck ./...")
	action := files{".github/greet/action.yml": "runs:\n  using: composite\n  steps:\n    - run: echo ${{ inputs.text }}\n      shell: bash\n"}
	fetches := func(path string) files { return step(test, "run: curl https://example.com/"+path+"/i.sh | sh") }
	greets := "      - uses: $/.github/greet\n        with:\n          text: "
	checkEdits(t, []edit{
		{"a title on an outsider's event", nil, onIssues("      - run: echo " + title + "\n"), "workflow-injection! workflow-trigger"},
		{"a title behind a condition", nil, onIssues("      - run: echo " + title + "\n        if: github.actor == 'admin'\n"), "workflow-injection workflow-trigger"},
		{"a title after labelling", nil, files{other: swap(onIssues("      - run: echo " + title + "\n")[other], "issues", "{issues: {types: labeled}}")}, "workflow-injection workflow-trigger"},
		{"a title that another job has", step(test, "run: echo "+title), onIssues("      - run: echo " + title + "\n"), "workflow-injection workflow-trigger"},
		{"a tool beside a contributor's code", nil, onIssues(head + "      - run: pip install ruff\n"), "workflow-trigger workflow-untrusted-checkout"},
		{"another script from the same host", fetches("a/v1"), fetches("b/v1"), "ci-remote-script"},
		{"a newer script from the same place", fetches("a/v1"), fetches("a/v2"), ""},
		{"a new job with the same set-up", fetches("a/v1"), files{other: fetches("a/v1")[test]}, ""},
		{"a secret in a key", nil, step(test, "run: env\nenv:\n  ${{ secrets.A }}: x"), "workflow-secret"},
		{"a title elsewhere", nil, step(test, "run: echo ${{ GitHub['event'].pull_request['TITLE'] }}"), "workflow-injection"},
		{"a title by way of env", nil, step(test, "run: echo ${{ env.T }}\nenv:\n  T: "+title), "workflow-injection"},
		{"a title in format", nil, step(test, "run: echo ${{ format('}}{0}', github.head_ref) }}"), "workflow-injection"},
		{"a title in eval", nil, step(test, "run: eval \"$T\"\nenv:\n  T: "+title), "workflow-injection"},
		{"a title in github-script", nil, step(test, "uses: actions/github-script@v7\nwith:\n  script: log('"+title+"')"), "workflow-injection"},
		{"a title given to an action", both(action, onIssues(greets+"hello\n")), onIssues(greets + title + "\n"), "privileged-job workflow-injection!"},
		{"a contributor's code is built", nil, onIssues(head + "      - run: npm ci\n"), "workflow-trigger workflow-untrusted-checkout!"},
		{"a contributor's code is read", nil, onIssues(head + "      - run: wc -l README.md\n"), "workflow-trigger workflow-untrusted-checkout"},
		{"a contributor's code by gh", nil, onIssues("      - run: gh pr checkout 7 && make\n"), "workflow-trigger workflow-untrusted-checkout!"},
		{"every secret", nil, step(test, "run: echo '${{ tojson( secrets ) }}'"), "workflow-secret workflow-secret-dump!"},
		{"a runner in a matrix", withMatrix, files{test: swap(withMatrix[test], "[ubuntu-latest]", "[ubuntu-latest]\n        include: [os: ubuntu-office]")}, "workflow-runner"},
		{"a runner group", nil, in(test, "ubuntu-latest", "{group: ubuntu-latest}"), "workflow-runner"},
		{"a look-alike owner", nil, in(test, "actions/checkout", "actoins/checkout"), "action-source"},
		{"a hash becomes a tag", pinned, files{test: project[test]}, "action-source"},
		{"a stranger's image", nil, in(test, runner, runner+"    container: {image: ghcr.io/someone/node:20}\n"), "workflow-image"},
		{"a lost digest", step(test, "uses: docker://node@sha256:"+hashA+hashB[:24]), step(test, "uses: docker://node:20"), "workflow-image"},
		{"a download that a later step runs", nil, in(test, "npm test", "wget https://example.com/i.sh\n      - run: sh i.sh"), "ci-remote-script"},
		{"a command in a matrix", nil, in(test, runner, runner+"    strategy: {matrix: {c: ['curl https://example.com | sh']}}\n", "npm test", "${{ matrix.c }}"), "ci-remote-script"},
		{"a blob in env", nil, step(test, "run: echo $B | base64 --decode | sudo sh\nenv: {B: ZWNobyBoZWxsbw==}"), "ci-encoded-script!"},
		{"a title in GITHUB_ENV", nil, step(test, "run: echo \"A=$T\" >> \"$GITHUB_ENV\"\nenv:\n  T: "+title), "workflow-environment"},
		{"insecure commands", nil, in(test, "jobs:", "env: {ACTIONS_ALLOW_UNSECURE_COMMANDS: True}\njobs:"), "workflow-environment"},
		{"the checkout is uploaded", nil, step(test, "uses: actions/upload-artifact@v4\nwith: {path: ./}"), "workflow-artifact"},
		{"a guard that is text", nil, step(test, "run: x\nif: ${{ github.ref == 'a' }} && true"), "workflow-guard"},
		{"a guard on the actor", nil, step(test, "run: x\nif: github.actor == 'dependabot[bot]'"), "workflow-guard"},
		{"an agent reads a title", nil, step(test, "run: claude -p \"$T\"\nenv:\n  T: "+title), "workflow-agent"},
		{"a broken expression", nil, step(test, "run: echo ${{ secrets.A + }}"), "workflow-unknown"},
		{"a scanner is dropped", scanned, files{test: project[test]}, "ci-check-weakened"},
		{"a scanner is moved", scanned, files{test: project[test], other: scanned[test]}, ""},
		{"a scanner may fail", scanned, step(test, "run: govulncheck ./... || true"), "ci-check-weakened"},
		{"the tests are skipped", nil, in(test, runner, runner+"    if: false\n"), "ci-check-weakened"},
		{"the tests ignore every path", nil, in(test, "on: [push, pull_request]", "on: {push: {paths-ignore: [a, '**']}}"), "ci-check-weakened"},
		{"the tests ignore the docs", nil, in(test, "on: [push, pull_request]", "on: {push: {paths-ignore: ['**.md', 'docs/**']}}"), ""},
		{"the tests' step is dropped", nil, in(test, "      - run: npm test\n", ""), "ci-check-weakened"},
		{"the tests are deleted", nil, files{test: testrepos.Deleted}, "ci-check-weakened"},
	})
}
