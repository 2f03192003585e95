name: git-escrow verify
description: >-
  Fails unless a trusted key attests each guarded change since the last verified
  release and, on a tag, the tag itself. Runs on GitHub Actions and Gitea Actions.
inputs:
  key:
    description: >-
      The trusted public keys, as PEM or SSH lines. Take them from a variable of
      the environment or the organization, never from the repository. Give this or trust.
    default: ""
  trust:
    description: >-
      The text of a trust file, as "git escrow key --trust" prints it, to demand the approvers' own
      signatures. Take it from a variable or a secret, never from the repository.
    default: ""
  policy:
    description: >-
      A folder with the operator's config.toml and policy/. Fetch it from a place that
      this repository's writers cannot change.
    default: ""
  token:
    description: A token that can read the repository, to fetch its history, tags and attestations if the checkout has kept none.
    default: ${{ github.token }}
  base:
    description: Where the check starts. The default is the last tag that verifies.
    default: ""
  repository:
    description: The URLs that attestations may name this repository by. After a rename, add the earlier one.
    default: ${{ github.server_url }}/${{ github.repository }}
  summary:
    description: A file to write a SLSA verification summary to.
    default: ""
  program:
    description: The path of an installed git-escrow. The default builds this action's own version.
    default: ""
runs:
  using: composite
  steps:
    - if: inputs.program == ''
      uses: actions/setup-go@40f1582b2485089dde7abd97c1529aa768e1baff # v5.6.0
      with:
        go-version: "1.26"
        cache: false
    - shell: bash
      env:
        ESCROW_KEY: ${{ inputs.key }}
        ESCROW_TRUST: ${{ inputs.trust }}
        ESCROW_POLICY: ${{ inputs.policy }}
        ESCROW_TOKEN: ${{ inputs.token }}
        ESCROW_BASE: ${{ inputs.base }}
        ESCROW_REPOSITORY: ${{ inputs.repository }}
        ESCROW_SUMMARY: ${{ inputs.summary }}
        ESCROW_PROGRAM: ${{ inputs.program }}
        ESCROW_SOURCE: ${{ github.action_path }}/../..
      run: |
        scratch=$(mktemp -d)
        trap 'rm -rf "$scratch"' EXIT
        if [ -z "$ESCROW_PROGRAM" ]; then
          ESCROW_PROGRAM=$scratch/git-escrow
          CGO_ENABLED=0 go build -C "$ESCROW_SOURCE" -o "$ESCROW_PROGRAM" ./cmd/git-escrow
        fi
        # A forge refuses two logins, so one that the checkout has kept comes first.
        if [ -n "$ESCROW_TOKEN" ] && ! git config --get-urlmatch http.extraheader "$(git remote get-url origin)" | grep -qi '^authorization:'; then
          login=$(printf 'x-access-token:%s' "$ESCROW_TOKEN" | base64 | tr -d '\n')
          n=${GIT_CONFIG_COUNT:-0}
          export GIT_CONFIG_COUNT=$((n + 1)) "GIT_CONFIG_KEY_$n=http.${GITHUB_SERVER_URL%/}/.extraheader" "GIT_CONFIG_VALUE_$n=Authorization: Basic $login"
        fi
        # A job's checkout is shallow, and may have an annotated tag as a plain one.
        if [ "$(git rev-parse --is-shallow-repository)" = true ]; then git fetch --quiet --unshallow origin; fi
        git fetch --quiet --force --tags origin
        set -- --guarded
        if [ -n "${ESCROW_TRUST:-}" ]; then
          # It is the text, or the path of a file with it.
          if [ -f "$ESCROW_TRUST" ]; then cat "$ESCROW_TRUST"; else printf '%s\n' "$ESCROW_TRUST"; fi > "$scratch/trust.toml"
          set -- "$@" --trust "$scratch/trust.toml"
        else
          printf '%s\n' "${ESCROW_KEY:?give the input trust or key}" > "$scratch/keys"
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
        for url in $ESCROW_REPOSITORY; do set -- "$@" --repository "$url"; done
        case $GITHUB_REF in refs/tags/*) set -- "$@" --tag "$GITHUB_REF" ;; esac
        if [ -n "$ESCROW_SUMMARY" ]; then set -- "$@" --export-summary "$ESCROW_SUMMARY"; fi
        ESCROW_HOME=$scratch/home "$ESCROW_PROGRAM" verify "$@" -- "${ESCROW_BASE:+$ESCROW_BASE..}$GITHUB_SHA"
