package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/urfave/cli/v2"

	"example.com/git-escrow/internal/approvers"
	"example.com/git-escrow/internal/config"
	"example.com/git-escrow/internal/task/profile"
	"example.com/git-escrow/testrepos"
)

func manualPages(t *testing.T) map[string]string {
	top, _ := filepath.Glob("../../*.md")
	docs, _ := filepath.Glob("../../docs/*.md")
	pages := map[string]string{}
	for _, path := range append(top, docs...) {
		content, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		pages[path] = string(content)
	}
	return pages
}

var (
	codeBlock = regexp.MustCompile("(?ms)^ *```(\\w*)\n(.*?)^ *```")
	// A line of a block that calls escrow, after a prompt, sudo or variables.
	shownCommand = regexp.MustCompile(`(?m)^(?:\$ |\w+=\$\()?(?:sudo (?:-u \S+ )?)?(?:\w+=\S+ )*(git[ -]escrow .*?)\)?(?: +[#|].*)?$`)
)

func TestDocsNameOnlyCommandsAndFlagsThatExist(t *testing.T) {
	mention := regexp.MustCompile("git escrow ((?:[a-z]|--?[a-z])[^`\"#|\n)]*)")
	for path, page := range manualPages(t) {
		for _, match := range mention.FindAllStringSubmatch(page, -1) {
			command := &cli.Command{Subcommands: newApp().Commands, Flags: []cli.Flag{cli.VersionFlag}}
			own, _, _ := strings.Cut(match[1], " -- ")
			for i, word := range strings.Fields(own) {
				word = strings.TrimRight(word, ".,;:")
				name, _, _ := strings.Cut(strings.TrimLeft(word, "-"), "=")
				if sub := command.Command(word); sub != nil {
					command = sub
				} else if word[0] != '-' && i == 0 || word[0] == '-' && name != "" &&
					!slices.ContainsFunc(append(command.Flags, cli.HelpFlag), func(f cli.Flag) bool { return slices.Contains(f.Names(), name) }) {
					t.Errorf("%s: there is no %s in %q", path, word, match[0])
				}
			}
		}
	}
}

func TestDocsLinksAndSettingsAreGood(t *testing.T) {
	pages := manualPages(t)
	for path, page := range pages {
		for _, link := range regexp.MustCompile(`\]\(([^:)#]*)(?:#([^)]+))?\)`).FindAllStringSubmatch(codeBlock.ReplaceAllString(page, ""), -1) {
			target := path
			if link[1] != "" {
				target = filepath.Join(filepath.Dir(path), link[1])
			}
			heading := regexp.MustCompile(`(?im)^#+ [[:punct:]]*` + strings.ReplaceAll(regexp.QuoteMeta(link[2]), "-", `\W+`) + `[[:punct:]]*$`)
			if _, err := os.Stat(target); err != nil || link[2] != "" && !heading.MatchString(pages[target]) {
				t.Errorf("%s: the link %s leads nowhere", path, link[0])
			}
		}
		for _, block := range codeBlock.FindAllStringSubmatch(page, -1) {
			var settings any = config.Default()
			if strings.HasPrefix(block[2], "uses =") {
				settings = &profile.Profile{}
			}
			if strings.Contains(block[2], "[[gates]]") {
				file := filepath.Join(t.TempDir(), "trust.toml")
				must(t, os.WriteFile(file, []byte(block[2]), 0o600))
				if _, err := approvers.ReadTrust(file); err != nil {
					t.Errorf("%s: %v", path, err)
				}
			} else if block[1] == "toml" {
				if err := config.Decode(path, []byte(block[2]), settings); err != nil {
					t.Error(err)
				}
			}
		}
	}
}

// testedElsewhere matches commands that keep running, or need a service that the
// page does not set up. Each has a test of its own, and its flags are checked above.
var testedElsewhere = regexp.MustCompile(`escrow (serve|join|review|watch|demo|manual --install|credential add api|ledger restore|import)|--server|--allow-destination|--remember|revoke (pass|key)|--kms|--except|escrow approve$|escrow protect`)

// TestDocsCommandsWork runs each command that the docs show, in a project that has a held push.
func TestDocsCommandsWork(t *testing.T) {
	t.Parallel()
	ran := map[string]bool{}
	for _, page := range manualPages(t) {
		for _, block := range codeBlock.FindAllStringSubmatch(page, -1) {
			for _, match := range shownCommand.FindAllStringSubmatch(block[2], -1) {
				if line := match[1]; !ran[line] && !testedElsewhere.MatchString(line) {
					ran[line] = true
					t.Run(line, func(t *testing.T) { runShownCommand(t, line) })
				}
			}
		}
	}
	if len(ran) < 20 {
		t.Errorf("only %d commands were found", len(ran))
	}
}

func runShownCommand(t *testing.T, line string) {
	t.Parallel()
	if err := sandboxProblem(); err != nil && strings.Contains(line, " run ") {
		t.Skipf("this machine offers no sandbox: %v", err)
	}
	n, dir := newNode(t), t.TempDir()
	origin, work := testrepos.NewProject(t, dir)
	call := func(script string) (string, int) {
		cmd := exec.Command("sh", "-c", script)
		cmd.Dir, cmd.Env = work.Dir, append(n.command().Env, "HOME="+t.TempDir(), "GITEA_TOKEN=made-up")
		said, _ := cmd.CombinedOutput()
		return string(said), cmd.ProcessState.ExitCode()
	}
	work.Git("switch", "--quiet", "--create", "topic")
	work.Commit("Tag the release as latest", testrepos.Risky())
	work.Git("tag", "v2.0.0", "main")
	work.Git("push", "--quiet", "origin", "v2.0.0")
	said, _ := call("git escrow key >trusted.pem; cp trusted.pem key.pem; git escrow run --no-sandbox -- git push origin topic")
	held := regexp.MustCompile(`held as (\w+)`).FindStringSubmatch(said)
	if held == nil {
		t.Fatal(said)
	}
	if strings.Contains(line, "--trust ") || strings.Contains(line, "v1.0.0") {
		call("git tag v1.0.0 main; git escrow key --trust >trust.toml")
	}
	if strings.Contains(line, "token add") {
		n.run("repo", "add", "lantern", origin.Dir)
	}
	line = regexp.MustCompile(`\b[0-9a-f]{8}\b`).ReplaceAllString(line, held[1])
	line = regexp.MustCompile(`[0-9a-f]{12}\.\.[0-9a-f]{12}|HEAD~500\.\.HEAD`).ReplaceAllString(line, "main..topic")
	line = regexp.MustCompile(`git@\S+|/var/lib/gitea/\S+`).ReplaceAllString(line, origin.Dir)
	line = regexp.MustCompile(`-- (claude|codex|curl|YOUR-AGENT).*`).ReplaceAllString(line, "-- true")
	line = regexp.MustCompile(`escrow (approve|attest|pass issue)`).ReplaceAllString(line, "$0 --yes")
	line = strings.ReplaceAll(line, "/backups", dir)
	said, status := call(line)
	if strings.Contains(line, "trusted --revoke") && strings.Contains(said, "is not trusted for this checkout") {
		return // no read was approved here
	} else if !slices.Contains([]int{exitDone, exitHeld, exitDenied}, status) {
		t.Errorf("%s: status %d\n%s", line, status, said)
	}
}
