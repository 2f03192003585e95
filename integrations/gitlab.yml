# A job that fails unless a trusted key attests each guarded change since the
# last verified release and, on a tag, the tag itself.
#
# ESCROW_KEY         the trusted public keys; set it as a protected variable of the group
# ESCROW_VERSION     the version of git-escrow to install, unless the image has one
# ESCROW_BASE        where the check starts; the default is the last tag that verifies
# ESCROW_REPOSITORY  the URLs that attestations may name this project by; after a rename, add the earlier one
escrow-verify:
  stage: .pre
  image: golang:1.26
  variables:
    GIT_DEPTH: "0"
  rules:
    - if: $CI_COMMIT_TAG
  script:
    - |
      scratch=$(mktemp -d)
      if ! command -v git-escrow > /dev/null; then
        GOBIN=$scratch CGO_ENABLED=0 go install "example.com/git-escrow/cmd/git-escrow@${ESCROW_VERSION:?name the version of git-escrow}"
        PATH=$scratch:$PATH
      fi
      git fetch --quiet --force --tags origin
      printf '%s\n' "${ESCROW_KEY:?set it to the trusted public keys}" > "$scratch/keys"
      set -- --guarded --key "$scratch/keys"
      for url in ${ESCROW_REPOSITORY:-$CI_PROJECT_URL}; do set -- "$@" --repository "$url"; done
      if [ -n "${CI_COMMIT_TAG:-}" ]; then set -- "$@" --tag "$CI_COMMIT_TAG"; fi
      ESCROW_HOME=$scratch/home git-escrow verify "$@" -- "${ESCROW_BASE:+$ESCROW_BASE..}$CI_COMMIT_SHA"
