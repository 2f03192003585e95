package ci_test

import (
	"slices"
	"testing"

	"example.com/git-escrow/internal/facts"
	"example.com/git-escrow/testrepos"
)

const (
	atPush  = facts.AtPush
	atMerge = facts.AtMerge
)

func earliest(found []facts.Finding) string {
	if len(found) == 0 {
		return ""
	} else if slices.ContainsFunc(found, func(f facts.Finding) bool { return f.When != atMerge }) {
		return atPush
	}
	return atMerge
}

func checkWhen(t *testing.T, edits []edit) {
	t.Helper()
	b := newRig(t)
	for _, e := range edits {
		if found := b.judge(t, b.facts(t, e.base, e.change)); earliest(found) != e.want {
			t.Errorf("%s: got %q, want %q: %v", e.name, earliest(found), e.want, found)
		}
	}
}

// shipping returns a workflow with a job that has a secret and runs ship.sh. Head is the rest of the job's keys.
func shipping(on, head string) string {
	return "on: " + on + "\njobs:\n  ship:\n" + runner + head + "    steps:\n      - run: ./ship.sh\n        env: {T: '${{ secrets.T }}'}\n"
}

func stepEdit(name, path, workflow, want string) edit {
	return edit{name, files{path: workflow}, files{path: swap(workflow, "./ship.sh", "./ship.sh -f")}, want}
}

func TestWhenFollowsTriggersAndConditions(t *testing.T) {
	var edits []edit
	for _, c := range [][3]string{
		{"{push: {branches: [main], tags: ['*']}}", "", atMerge},
		{"{push: {branches: [main, next]}}", "", atPush},
		{"{push: {branches: ['main?']}}", "", atPush},
		{"{push: {branches-ignore: [wip]}}", "", atPush},
		{"{push: {paths: [src]}}", "", atPush},
		{"[release, issue_comment, workflow_run]", "", atMerge},
		{"{pull_request: {branches: [main]}}", "", atPush},
		{"pull_request_target", "", atPush},
		{"{pull_request_target: {branches: [main]}}", "", atMerge},
		{"workflow_dispatch", "", atPush},
		{"workflow_call", "", atPush},
		{"some_new_event", "", atPush},
		{"[push, workflow_dispatch]", "github.repository == 'a/b' && 'refs/heads/main' == github.ref", atMerge},
		{"[push, pull_request]", "startsWith(github.ref, 'refs/tags/') || github.ref_name == 'main'", atMerge},
		{"[push, pull_request]", "github.ref == 'refs/heads/main' || vars.FORCE", atPush},
		{"push", "github.ref != 'refs/heads/main'", atPush},
		{"push", "startsWith(github.ref, 'refs/heads/main')", atPush},
		{"push", "${{ github.ref == 'refs/heads/main' }} && true", atPush},
		{"push", "github.ref_name == github.event.repository.default_branch", atMerge},
		{"{pull_request: , push: {branches: [main]}}", "github.event_name != 'pull_request'", atMerge},
		{"{pull_request: , push: {branches: [main]}}", "${{ !(github.event_name == 'push') }}", atPush},
	} {
		head := ""
		if c[1] != "" {
			head = "    if: " + c[1] + "\n"
		}
		edits = append(edits, stepEdit(c[0]+" "+c[1], other, shipping(c[0], head), c[2]))
	}
	checkWhen(t, append(edits, stepEdit("Gitea", ".gitea/workflows/a.yml", shipping("{push: {tags: [v*]}}", ""), atMerge)))
}

func TestWhenFollowsNeedsCallersAndCheckouts(t *testing.T) {
	const (
		onMain = "    if: github.ref == 'refs/heads/main'\n"
		action = "ci/a/action.yml"
		first  = "  first:\n" + runner + onMain + "    steps: [run: 'true']\n"
		build  = "  build:\n" + runner + "    outputs: {v: x}\n    steps: [run: make]\n"
	)
	gated, script := shipping("push", "    needs: first\n")+first, files{"ship.sh": "true\n"}
	fed := func(head string) files {
		return files{other: shipping("push", "    needs: build\n    environment: e\n"+head) + build}
	}
	rebuilt := func(base files) files { return files{other: swap(base[other], "make", "make all")} }
	called := func(on string) files {
		return files{other: shipping("workflow_call", ""), test: "on: " + on + "\njobs:\n  a:\n    uses: ./" + other + "\n    secrets: inherit\n"}
	}
	reworked := files{other: swap(shipping("workflow_call", ""), "ship.sh", "ship.sh -f")}
	after := func(step string) files {
		return files{other: swap(shipping("issue_comment", ""), "steps:\n", "steps:\n      - "+step+"\n")}
	}
	const headCheckout = "{uses: actions/checkout@v4, with: {ref: '${{ steps.pr.outputs.sha }}'}}"
	composite := "runs: {using: composite, steps: [{run: one, shell: sh}]}\n"
	checkWhen(t, []edit{
		stepEdit("it waits for a job of main", other, gated, atMerge),
		stepEdit("it runs though that is skipped", other, shipping("push", "    needs: first\n    if: always()\n")+first, atPush),
		{"that job loses its condition", files{other: gated}, files{other: swap(gated, onMain, "")}, atPush},
		{"it feeds a release of main", fed(onMain), rebuilt(fed(onMain)), atMerge},
		{"it feeds a release of any branch", fed(""), rebuilt(fed("")), atPush},
		{"a release calls it", called("release"), reworked, atMerge},
		{"a push calls it", called("push"), reworked, atPush},
		{"a script of the default branch", after("uses: actions/checkout@v4"), script, atMerge},
		{"a script of a pull request's head", after(headCheckout), script, atPush},
		{"the same by a command", after("run: git fetch origin $B && git checkout FETCH_HEAD"), script, atPush},
		{
			"an action that the default branch's workflow takes from the head",
			both(after(headCheckout+"\n      - uses: ./ci/a"), files{action: composite}),
			files{action: swap(composite, "one", "two")}, atPush,
		},
		{"a removed job", files{other: shipping("push", "")}, files{other: testrepos.Deleted}, atMerge},
	})
}

func TestWhenFollowsGitLabsRules(t *testing.T) {
	var edits []edit
	for _, c := range [][2]string{
		{"", atPush},
		{"  rules: [if: $CI_COMMIT_TAG]\n", atMerge},
		{"  rules: [if: $CI_COMMIT_TAG =~ /^v/, if: $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH]\n", atMerge},
		{"  rules: [if: $CI_COMMIT_TAG =~ /.*/]\n", atPush},
		{"  rules: [if: $CI_COMMIT_TAG, when: manual]\n", atPush},
		{"  rules: [if: $X && $CI_COMMIT_TAG || $Y]\n", atPush},
		{"  rules: [if: $X && ($CI_COMMIT_TAG || $CI_COMMIT_REF_NAME == 'main')]\n", atMerge},
		{"  rules: [if: $CI_COMMIT_TAG $X]\n", atPush},
		{"  rules: [if: $CI_PIPELINE_SOURCE == 'merge_request_event']\n", atPush},
		{"  rules: [{if: $CI_COMMIT_REF_NAME != 'main', when: never}, when: always]\n", atMerge},
		{"  rules: [{if: $CI_COMMIT_REF_NAME != 'main', changes: [a], when: never}, when: always]\n", atPush},
		{"  rules: [if: $CI_COMMIT_TAG]\n  variables: {CI_COMMIT_TAG: v1}\n", atPush},
		{"  only: [tags, main]\n", atMerge},
		{"  only: [main, merge_requests]\n", atPush},
		{"workflow: {rules: [if: $CI_COMMIT_TAG]}\n", atMerge},
	} {
		edits = append(edits, stepEdit(c[0], gitlab, "ship:\n  environment: live\n  script: ./ship.sh\n"+c[0], c[1]))
	}
	checkWhen(t, edits)
}

func TestOnlyAGuardedBranchPutsAFindingOff(t *testing.T) {
	b := newRig(t)
	policy := b.policy
	e := stepEdit("", other, shipping("{push: {branches: [main, 'release/**']}}", ""), "")
	in := b.facts(t, e.base, e.change)
	for _, c := range [][3]string{
		{"main", "", atPush},
		{"main", "'release/*'", atMerge},
		{"main", "'release/1*'", atPush},
		{"main", "'release/*', '!release/try'", atPush},
		{"trunk", "'release/*'", atPush},
		{"trunk", "'release/*', 'main'", atMerge},
	} {
		in.Update = &facts.Update{Ref: "refs/heads/topic", Kind: "create"}
		if err := in.Update.DefaultRef.UnmarshalText([]byte("refs/heads/" + c[0])); err != nil {
			t.Fatal(err)
		}
		b.policy = policy.With(map[string][]byte{".escrow/config.toml": []byte("protected_branches = [" + c[1] + "]\n")})
		if found := b.judge(t, in); earliest(found) != c[2] {
			t.Errorf("%v: got %v", c, found)
		}
	}
}
