# Checks each merge request. Include this file in .gitlab-ci.yml, and add a schedule for the default
# branch with the variable ESCROW_PULLS set to 1. The protected variable ESCROW_TOKEN is a token with
# the scopes api and write_repository. To attest approvals, add the protected variable
# ESCROW_SIGNING_KEY from: openssl genpkey -algorithm ed25519
git-escrow-pulls:
  image: golang:1.26
  needs: []
  resource_group: git-escrow
  inherit: {default: false}
  rules:
    - if: $ESCROW_PULLS && $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH
  variables:
    GIT_STRATEGY: none
    ESCROW_SOURCE: <<.Source>>
    ESCROW_VERSION: "<<.Version>>"
    ESCROW_SETTINGS:
      expand: false
      value: |
<<indent 8 .Settings>>
  script:
    - |
<<indent 6 .Script>>
