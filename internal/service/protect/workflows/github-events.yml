# These events run a pull request's own version of a workflow. So this one has no
# rights and does nothing: its end starts git-escrow.yml, from the default branch.
name: git-escrow events
on: [pull_request_review, merge_group]
permissions: {}
jobs:
  event:
    runs-on: ubuntu-latest
    steps:
      - run: "true"
