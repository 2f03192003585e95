package main

import (
	"flag"
	"os"
	"os/exec"
	"strings"
	"testing"

	"example.com/git-escrow/cmd/git-escrow/internal/manual"
	"example.com/git-escrow/testrepos"
)

var update = flag.Bool("update", false, "write the pages that are made from the code")

func TestReferenceIsUpToDate(t *testing.T) {
	for path, want := range map[string]string{
		"../../docs/commands.md": manual.Commands(newApp()), "../../docs/settings.md": manual.Settings(), "../../docs/tools.md": toolsTable(),
	} {
		if *update {
			if err := os.WriteFile(path, []byte(want), 0o644); err != nil {
				t.Fatal(err)
			}
		}
		if page, _ := os.ReadFile(path); string(page) != want {
			t.Errorf("%s is out of date; run: go test ./cmd/git-escrow -run TestReference -update", path)
		}
	}
}

func TestBashCompletes(t *testing.T) {
	testrepos.Need(t, "bash")
	for line, want := range map[string]string{
		"git escrow app":            "approve",
		"git-escrow log re":         "replay reopen report",
		"git escrow pass issue --t": "--ttl",
		"git escrow run -- cmd --a": "",
	} {
		const script = `eval "$(git-escrow completion bash)"; COMP_LINE=$0 COMP_POINT=${#0}; _git_escrow; echo ${COMPREPLY[@]}`
		if got, err := exec.Command("bash", "-c", script, line).CombinedOutput(); err != nil || strings.TrimSpace(string(got)) != want {
			t.Errorf("%q completes to %q (%v), want %q", line, got, err, want)
		}
	}
}
