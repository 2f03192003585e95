version: 2
project_name: git-escrow

before:
  hooks:
    - bash packaging/extras

builds:
  - main: ./cmd/git-escrow
    env: [CGO_ENABLED=0]
    goos: [linux, darwin]
    goarch: [amd64, arm64]
    flags: [-trimpath]
    ldflags: ["-s -w -X main.version={{ .Version }}"]
    mod_timestamp: "{{ .CommitTimestamp }}"

archives:
  - formats: [tar.gz]
    files:
      - LICENSE
      - README.md
      - docs/*
      - {src: build/*, strip_parent: true}

nfpms:
  - formats: [deb]
    maintainer: git-escrow maintainers <maintainers@example.com>
    description: |-
      gate for the pushes, files and HTTP writes of coding agents
      Harmless work lands at once, risky work waits for a person's approval of
      that exact action, and what lands carries a signed attestation.
    license: Apache-2.0
    section: vcs
    dependencies: ["git (>= 1:2.39)"]
    suggests: [git-lfs, libnotify-bin, man-db]
    contents:
      - {src: build/git-escrow.1.gz, dst: /usr/share/man/man1/git-escrow.1.gz}
      - {src: build/completion.bash, dst: /usr/share/bash-completion/completions/git-escrow}
      - {src: build/completion.zsh, dst: /usr/share/zsh/vendor-completions/_git-escrow}
      - {src: build/completion.fish, dst: /usr/share/fish/vendor_completions.d/git-escrow.fish}
      - {src: packaging/systemd/git-escrow.service, dst: /usr/lib/systemd/system/git-escrow.service}
      - {src: packaging/systemd/git-escrow.sysusers, dst: /usr/lib/sysusers.d/git-escrow.conf}
      - {src: packaging/apparmor/git-escrow, dst: /usr/share/git-escrow/apparmor-profile}
      - {src: LICENSE, dst: /usr/share/doc/git-escrow/copyright}
      - {src: build/THIRD-PARTY-LICENSES, dst: /usr/share/doc/git-escrow/THIRD-PARTY-LICENSES}
      - {src: README.md, dst: /usr/share/doc/git-escrow/README.md}
      - {src: docs, dst: /usr/share/doc/git-escrow/docs, type: tree}
    scripts:
      postinstall: packaging/deb/postinst
      postremove: packaging/deb/postrm

changelog:
  disable: true
