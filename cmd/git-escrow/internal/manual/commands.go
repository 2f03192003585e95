// Package manual makes the reference, the man page and shell completion from the
// commands and the settings themselves, so that none of them can drift.
package manual

import (
	"fmt"
	"iter"
	"strings"

	"github.com/urfave/cli/v2"
)

// visible yields each command that a user is shown, with the words that call it.
func visible(commands []*cli.Command, prefix string) iter.Seq2[string, *cli.Command] {
	return func(yield func(string, *cli.Command) bool) {
		for _, command := range commands {
			if command.Hidden || command.Name == "help" {
				continue
			}
			words := strings.TrimSpace(prefix + " " + command.Name)
			if !yield(words, command) {
				return
			}
			for words, sub := range visible(command.Subcommands, words) {
				if !yield(words, sub) {
					return
				}
			}
		}
	}
}

func dashed(name string) string {
	if len(name) == 1 {
		return "-" + name
	}
	return "--" + name
}

// describeFlag returns how a flag is written, such as "--key FILE", and what it does.
func describeFlag(flag cli.Flag) (written, usage string) {
	var names []string
	for _, name := range flag.Names() {
		names = append(names, dashed(name))
	}
	described := flag.(cli.DocGenerationFlag)
	written, usage = strings.Join(names, ", "), strings.ReplaceAll(described.GetUsage(), "`", "")
	if parts := strings.Split(described.GetUsage(), "`"); len(parts) > 2 {
		written += " " + parts[1]
	} else if described.TakesValue() {
		written += " VALUE"
	}
	if value := described.GetValue(); value != "" && value != "0" && value != "0s" {
		usage += fmt.Sprintf(" (default %s)", value)
	}
	for _, variable := range described.GetEnvVars() {
		usage += fmt.Sprintf(" (or $%s)", variable)
	}
	return written, usage
}

func sentence(usage string) string { return strings.ToUpper(usage[:1]) + usage[1:] + "." }

const exitStatuses = "The exit status is 0 for done or allowed, 1 for an error, 2 for a mistake in usage, 3 for held, and 4 for denied or not verified. " +
	"Results go to standard output, and everything else to standard error."

const places = "Settings are in $XDG_CONFIG_HOME/git-escrow (config.toml and policy/), and state in $XDG_STATE_HOME/git-escrow. " +
	"ESCROW_HOME puts both in one folder. Inside a task, ESCROW_TASK holds its id."

// Commands returns the reference of the commands, in Markdown.
func Commands(app *cli.App) string {
	var page strings.Builder
	fmt.Fprintf(&page, "# Commands\n\n%s\n\n%s\n\n%s\n", generated, exitStatuses, places)
	for words, command := range visible(app.Commands, "") {
		fmt.Fprintf(&page, "\n%s `%s`\n\n%s\n", strings.Repeat("#", 2+strings.Count(words, " ")), strings.TrimSpace(words+" "+command.ArgsUsage), sentence(command.Usage))
		if command.Description != "" {
			fmt.Fprintf(&page, "%s\n", command.Description)
		}
		table := "\n| Flag | Meaning |\n|---|---|\n"
		for _, flag := range command.VisibleFlags() {
			if written, usage := describeFlag(flag); flag != cli.HelpFlag {
				fmt.Fprintf(&page, "%s| `%s` | %s |\n", table, cell(written), cell(usage))
				table = ""
			}
		}
	}
	return page.String()
}

const generated = "<!-- Made from the code by: go test ./cmd/git-escrow -run TestReference -update -->"

func cell(s string) string { return strings.ReplaceAll(s, "|", `\|`) }

// Man returns the page git-escrow(1), in roff.
func Man(app *cli.App) string {
	escape := func(s string) string {
		return strings.ReplaceAll(`\&`+strings.NewReplacer(`\`, `\e`, "-", `\-`).Replace(s), "\n", "\n\\&")
	}
	var page strings.Builder
	fmt.Fprintf(&page, ".TH GIT\\-ESCROW 1\n.SH NAME\ngit\\-escrow \\- %s\n.SH SYNOPSIS\n.B git escrow\n.I command\n.RI [ flags ]\n.RI [ arguments ]\n", app.Usage)
	fmt.Fprintf(&page, ".SH DESCRIPTION\n%s\n.PP\n%s\n.SH COMMANDS\n", escape(app.Description), escape(exitStatuses))
	for words, command := range visible(app.Commands, "") {
		fmt.Fprintf(&page, ".SS %s\n%s\n", escape(words+" "+command.ArgsUsage), escape(strings.TrimSpace(sentence(command.Usage)+"\n"+command.Description)))
		for _, flag := range command.VisibleFlags() {
			if written, usage := describeFlag(flag); flag != cli.HelpFlag {
				fmt.Fprintf(&page, ".TP\n.B %s\n%s\n", escape(written), escape(usage))
			}
		}
	}
	fmt.Fprintf(&page, ".SH SETTINGS\n")
	for _, s := range settings() {
		fmt.Fprintf(&page, ".TP\n.B %s\n%s\n", escape(strings.TrimSuffix(s.name+" = "+s.value, " = ")), escape(s.doc))
	}
	fmt.Fprintf(&page, ".SH FILES\n%s\n.SH SEE ALSO\n.BR git (1)\n", escape(places))
	return page.String()
}
