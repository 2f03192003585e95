package ci_test

import "testing"

func TestTextIsFollowedThroughOutputsIntoAScript(t *testing.T) {
	const workflow = "on: pull_request\njobs:\n  use:\n    needs: find\n" + runner + `    strategy:
      matrix: {v: '${{ fromJSON(needs.find.outputs.versions) }}', os: [a, b]}
    steps:
      - run: echo ${{ matrix.v }}
  find:
` + runner + `    outputs: {versions: '${{ steps.list.outputs.all }}'}
    steps:
      - id: list
        env: {TITLE: '${{ github.event.pull_request.title }}'}
        run: |
          found=$(curl -s https://example.com/versions | jq -c .)
          echo "day=$(date)" >> "$GITHUB_OUTPUT"
          echo "all=$found" >> "$GITHUB_OUTPUT"
`
	with := func(name, want string, pairs ...string) edit {
		return edit{name, nil, files{other: swap(workflow, pairs...)}, want}
	}
	const download = "$(curl -s https://example.com/versions | jq -c .)"
	checkEdits(t, []edit{
		with("a download", "workflow-injection"),
		with("a title", "workflow-injection", download, "$TITLE"),
		with("several lines", "workflow-injection", `echo "all=$found"`, `{ echo 'all<<END'; echo "$found"; echo END; }`),
		with("a file of the repository", "", download, "$(cat versions.json)"),
		with("another output of that step", "", "outputs.all", "outputs.day"),
		with("another part of the matrix", "", "matrix.v", "matrix.os"),
		with("by way of env", "", "echo ${{ matrix.v }}", "echo \"$V\"\n        env: {V: '${{ matrix.v }}'}"),
	})
}

func TestPublishingPreviewsIsPublishing(t *testing.T) {
	checkEdits(t, []edit{{"in a test job", nil, step(test, "run: npx pkg-pr-new publish"), "privileged-job"}})
}
