# Checks each pull request. It runs from the default branch, and runs nothing of a pull request's.
# To attest approvals, limit the environment git-escrow to the default branch, and give it the
# secret ESCROW_SIGNING_KEY from: openssl genpkey -algorithm ed25519
name: git-escrow
on:
  pull_request_target:
    types: [opened, reopened, synchronize, edited]
  workflow_run:
    workflows: [git-escrow events]
    types: [completed]
  schedule:
    - cron: "17 * * * *"
permissions: {}
concurrency: git-escrow-${{ github.event.pull_request.head.sha || github.event.workflow_run.head_sha }}
jobs:
  pulls:
    runs-on: ubuntu-latest
    environment: git-escrow
    permissions:
      contents: write # for refs/escrow/
      issues: read
      pull-requests: write
      statuses: write
    steps:
      - env:
          ESCROW_SOURCE: <<.Source>>
          ESCROW_VERSION: "<<.Version>>"
          ESCROW_TOKEN: ${{ github.token }}
          ESCROW_SIGNING_KEY: ${{ secrets.ESCROW_SIGNING_KEY }}
          ESCROW_COMMIT: ${{ github.event.pull_request.head.sha || github.event.workflow_run.head_sha }}
          ESCROW_SETTINGS: |
<<indent 12 .Settings>>
        run: |
<<indent 10 .Script>>
