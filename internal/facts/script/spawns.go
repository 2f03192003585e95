package script

import (
	"strings"

	"example.com/git-escrow/internal/facts/match"
)

var stringLiteral = match.Regexp(`"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|\x60[^\x60]*\x60`)

// SpawnedCommands guesses the commands that code in any language starts. They are
// the strings of one line, from the first that starts with a launcher or a shell
// script, so execSync("node x.js") and run(["node", "x.js"]) are the same. Any
// other path is left alone: it is more likely the source that is built.
func SpawnedCommands(code string) (commands []Command) {
	if len(code) > MaxParsed {
		return nil
	}
	for line := range strings.Lines(code) {
		if match.Prefix(strings.TrimSpace(line), "# // /* *") {
			continue
		}
		var words []string
		for _, literal := range stringLiteral().FindAllString(strings.ReplaceAll(line, "sys.executable", `"python"`), -1) {
			literal = strings.TrimSpace(literal[1 : len(literal)-1])
			first, _, _ := strings.Cut(literal, " ")
			if words == nil && match.Suffix(first, ".sh .bash .ps1") && !strings.Contains(first, "*") {
				words = []string{"sh"}
			}
			if words != nil || match.Is(strings.TrimRight(first, "3"), launchers) {
				words = append(words, literal)
			}
		}
		if line := strings.Join(words, " "); strings.Contains(line, " ") {
			commands = append(commands, Read(line, 0).Commands...)
		}
	}
	return commands
}

var placeholder = match.Regexp(`\{\{[^}]*\}\}|\{\w[^}]*\}`)

// RecipeCommands returns the commands of all the recipes in a justfile or a tox.ini:
// the indented lines, and the value of tox's key. Lines of other settings name no program.
func RecipeCommands(code string) (commands []Command) {
	for line := range strings.Lines(strings.NewReplacer("{envpython}", "python", "{env_python}", "python").Replace(code)) {
		if strings.HasPrefix(line, "commands") {
			_, line, _ = strings.Cut(line, "=")
		} else if !strings.ContainsAny(line[:1], " \t") {
			continue
		}
		commands = append(commands, Read(placeholder().ReplaceAllString(strings.TrimLeft(line, " \t@-"), "*"), 0).Commands...)
	}
	return commands
}

var runInstruction = match.Regexp(`(?im)^[ \t]*RUN[ \t]+(?:--\S+\s+(?:\\\n\s*)?)*((?:.*\\\n)*.*)`)

// ImageCommands returns the commands that a Dockerfile runs while the image is built.
func ImageCommands(code string) (commands []Command) {
	for _, found := range runInstruction().FindAllStringSubmatch(code, -1) {
		if strings.HasPrefix(found[1], `["`) {
			commands = append(commands, SpawnedCommands(found[1])...)
		} else {
			commands = append(commands, Read(found[1], 0).Commands...)
		}
	}
	return commands
}
