# Checks each pull request. It runs from the default branch, and runs nothing of a pull request's.
# The runner needs git, and git-escrow or Go. The secret ESCROW_TOKEN is a writer's token. To attest
# approvals, add the secret ESCROW_SIGNING_KEY from: openssl genpkey -algorithm ed25519
name: git-escrow
on:
  pull_request_target:
    types: [opened, reopened, synchronize, edited]
  issue_comment:
    types: [created]
  schedule:
    - cron: "*/5 * * * *"
jobs:
  pulls:
    runs-on: ubuntu-latest
    steps:
      - env:
          ESCROW_SOURCE: <<.Source>>
          ESCROW_VERSION: "<<.Version>>"
          ESCROW_TOKEN: ${{ secrets.ESCROW_TOKEN }}
          ESCROW_SIGNING_KEY: ${{ secrets.ESCROW_SIGNING_KEY }}
          ESCROW_COMMIT: ${{ github.event.pull_request.head.sha }}
          ESCROW_SETTINGS: |
<<indent 12 .Settings>>
        run: |
<<indent 10 .Script>>
