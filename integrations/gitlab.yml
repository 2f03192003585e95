# A job that fails unless a trusted key attests each guarded change since the
# last verified release and, on a tag, the tag itself.
#
# ESCROW_KEY         the trusted public keys; set it as a protected variable of the group
# ESCROW_TRUST       in its place, a trust file, to demand the approvers' own signatures; a protected variable of the type File
# ESCROW_POLICY      a folder with the operator's config.toml and policy/, which this project's writers cannot change
# ESCROW_SOURCE      the git URL to build git-escrow from, unless the image has it
# ESCROW_VERSION     the commit or tag to build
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
        git init --quiet "$scratch/source"
        git -C "$scratch/source" fetch --quiet --depth 1 -- "${ESCROW_SOURCE:?set it to the git URL of git-escrow}" "${ESCROW_VERSION:?set it to a commit or tag of git-escrow}"
        git -C "$scratch/source" checkout --quiet FETCH_HEAD
        CGO_ENABLED=0 go build -C "$scratch/source" -o "$scratch/git-escrow" ./cmd/git-escrow
        PATH=$scratch:$PATH
      fi
      git fetch --quiet --force --tags origin
      set -- --guarded
      if [ -n "${ESCROW_TRUST:-}" ]; then
        # It is the text, or the path of a file with it.
        if [ -f "$ESCROW_TRUST" ]; then cat "$ESCROW_TRUST"; else printf '%s\n' "$ESCROW_TRUST"; fi > "$scratch/trust.toml"
        set -- "$@" --trust "$scratch/trust.toml"
      else
        printf '%s\n' "${ESCROW_KEY:?set it to the trusted public keys, or set ESCROW_TRUST}" > "$scratch/keys"
        set -- "$@" --key "$scratch/keys"
      fi
      if [ -n "${ESCROW_POLICY:-}" ]; then
        if [ ! -e "$ESCROW_POLICY/config.toml" ] && [ ! -e "$ESCROW_POLICY/policy" ]; then
          echo "the folder $ESCROW_POLICY has neither config.toml nor policy/" >&2
          exit 1
        fi
        mkdir "$scratch/home"
        for part in config.toml policy; do
          if [ -e "$ESCROW_POLICY/$part" ]; then cp -RL -- "$ESCROW_POLICY/$part" "$scratch/home/"; fi
        done
      fi
      for url in ${ESCROW_REPOSITORY:-$CI_PROJECT_URL}; do set -- "$@" --repository "$url"; done
      if [ -n "${CI_COMMIT_TAG:-}" ]; then set -- "$@" --tag "$CI_COMMIT_TAG"; fi
      ESCROW_HOME=$scratch/home git-escrow verify "$@" -- "${ESCROW_BASE:+$ESCROW_BASE..}$CI_COMMIT_SHA"
      echo "ESCROW_VERIFIED=$CI_COMMIT_SHA" > escrow-verified.env
  artifacts:
    reports:
      dotenv: escrow-verified.env

# A job that has "needs" waits for no stage, not even .pre. Let each job that publishes
# extend this one: it then fails before its first line unless the check has passed.
# If it has "needs" or "dependencies", list escrow-verify there.
.escrow-verified:
  hooks:
    pre_get_sources_script:
      - |
        if [ "${ESCROW_VERIFIED:-}" != "$CI_COMMIT_SHA" ]; then
          echo "escrow-verify has not passed for this commit; list it in this job's needs" >&2
          exit 1
        fi
