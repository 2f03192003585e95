# Runs the sandbox's tests under Seatbelt, and one task from start to end.
name: macos
on: [push, pull_request]
permissions:
  contents: read
jobs:
  sandbox:
    runs-on: macos-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-go@v5
        with:
          go-version-file: go.mod
      - run: go test -v ./internal/task/sandbox
      - run: go test -v ./cmd/git-escrow -run TestWithoutMounts
