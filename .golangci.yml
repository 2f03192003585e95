version: "2"

run:
  timeout: 15m

linters:
  default: standard
  enable:
    - bodyclose
    - depguard
    - errorlint
    - misspell
    - nolintlint
    - rowserrcheck
    - unconvert
    - unparam
  settings:
    misspell:
      ignore-rules: [cancelled]
    nolintlint:
      require-explanation: true
      require-specific: true
    depguard:
      # Imports run one way:
      # cmd > task, server, review > doors > boundary > policies, ledger, attest > git.
      rules:
        doors:
          files: ["**/shadowremote/**", "**/overlay/**", "**/hooks/**", "**/internal/outbox/**", "!$test"]
          deny:
            - {pkg: example.com/git-escrow/internal/task$, desc: a door knows nothing of who serves it}
            - {pkg: example.com/git-escrow/internal/service/server, desc: a door knows nothing of who serves it}
            - {pkg: example.com/git-escrow/internal/service/review, desc: a door knows nothing of who serves it}
            - {pkg: github.com/open-policy-agent/opa, desc: only the boundary asks the policy}
        boundary-and-below:
          files: ["**/internal/boundary/**", "**/internal/approvers/**", "**/internal/provenance/**", "**/policies/**", "**/internal/ledger/*.go", "**/attest/**", "**/internal/facts/change/**", "!$test"]
          deny:
            - {pkg: example.com/git-escrow/shadowremote, desc: the boundary knows no door}
            - {pkg: example.com/git-escrow/overlay, desc: the boundary knows no door}
            - {pkg: example.com/git-escrow/hooks, desc: the boundary knows no door}
            - {pkg: example.com/git-escrow/internal/outbox, desc: the boundary knows no door}
            - {pkg: example.com/git-escrow/internal/task$, desc: imports run one way}
            - {pkg: example.com/git-escrow/internal/service/server, desc: imports run one way}
            - {pkg: example.com/git-escrow/internal/service/review, desc: imports run one way}
            - {pkg: os/exec, desc: only internal/git starts git}
            - {pkg: example.com/git-escrow/internal/process/child, desc: only internal/git starts git}
        plumbing:
          files: ["**/internal/outbox/proxy/**", "**/internal/outbox/inspect/**", "**/internal/outbox/forgeapi/**", "**/internal/outbox/registry/**", "**/internal/outbox/mcp/**", "**/internal/smarthttp/**", "**/internal/task/sandbox/**", "**/internal/task/toolenv/**", "!$test"]
          deny:
            - {pkg: example.com/git-escrow/internal/boundary, desc: plumbing decides nothing}
            - {pkg: example.com/git-escrow/internal/ledger, desc: plumbing keeps no record}
        below-the-boundary:
          files: ["**/policies/**", "**/internal/ledger/*.go", "**/attest/**", "**/internal/facts/change/**", "!$test"]
          deny:
            - {pkg: example.com/git-escrow/internal/boundary, desc: imports run one way}
        attest:
          files: ["**/attest/**", "!$test"]
          deny:
            - {pkg: github.com/open-policy-agent/opa, desc: verifying needs no policy engine}
            - {pkg: example.com/git-escrow/policies, desc: verifying needs no policy engine}
        git:
          files: ["**/internal/git/**", "!$test"]
          allow:
            - $gostd
            - example.com/git-escrow/internal/fsutil/durable
            - example.com/git-escrow/internal/process/child
            - example.com/git-escrow/internal/text
            - example.com/git-escrow/internal/process/waiting
            - github.com/go-git/go-git/v5/plumbing
            - golang.org/x
        data:
          files: ["**/policies/data/**", "!$test"]
          allow: [$gostd]
        no-cgo:
          files: ["!$test"]
          deny:
            - {pkg: github.com/libgit2/git2go, desc: the program builds without cgo}
  exclusions:
    presets: [std-error-handling]
    rules:
      # A test reads better with its values in sight, even if they never vary.
      - {path: '_test\.go$', linters: [unparam]}

formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [example.com/git-escrow]
