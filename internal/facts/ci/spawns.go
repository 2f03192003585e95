package ci

import (
	"regexp"
	"strings"
	"sync"
)

// launchers are the programs whose name, at the start of a string, makes it a command line.
const launchers = "sh bash zsh pwsh python node ruby perl tsx ts-node zx deno bun npm npx pnpm yarn make uv poetry"

var stringLiteral = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|\x60[^\x60]*\x60`)
})

// spawnedCommands guesses the commands that code in any language starts. They are
// the strings of one line, from the first that starts with a launcher or a shell
// script, so execSync("node x.js") and run(["node", "x.js"]) are the same. Any
// other path is left alone: it is more likely the source that is built.
func spawnedCommands(code string) (commands []command) {
	if len(code) > maxParsed {
		return nil
	}
	for line := range strings.Lines(code) {
		if hasAnyPrefix(strings.TrimSpace(line), "# // /* *") {
			continue
		}
		var words []string
		for _, literal := range stringLiteral().FindAllString(strings.ReplaceAll(line, "sys.executable", `"python"`), -1) {
			literal = strings.TrimSpace(literal[1 : len(literal)-1])
			first, _, _ := strings.Cut(literal, " ")
			if words == nil && hasAnySuffix(first, ".sh .bash .ps1") && !strings.Contains(first, "*") {
				words = []string{"sh"}
			}
			if words != nil || isAny(strings.TrimRight(first, "3"), launchers) {
				words = append(words, literal)
			}
		}
		if line := strings.Join(words, " "); strings.Contains(line, " ") {
			commands = append(commands, readScript(line, 0).commands...)
		}
	}
	return commands
}

var placeholder = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`\{\{[^}]*\}\}|\{\w[^}]*\}`) })

// recipeCommands returns the commands of all the recipes in a justfile or a tox.ini:
// the indented lines, and the value of tox's key. Lines of other settings name no program.
func recipeCommands(code string) (commands []command) {
	for line := range strings.Lines(strings.NewReplacer("{envpython}", "python", "{env_python}", "python").Replace(code)) {
		if strings.HasPrefix(line, "commands") {
			_, line, _ = strings.Cut(line, "=")
		} else if !strings.ContainsAny(line[:1], " \t") {
			continue
		}
		commands = append(commands, readScript(placeholder().ReplaceAllString(strings.TrimLeft(line, " \t@-"), "*"), 0).commands...)
	}
	return commands
}

var runInstruction = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?im)^[ \t]*RUN[ \t]+(?:--\S+\s+(?:\\\n\s*)?)*((?:.*\\\n)*.*)`)
})

// imageCommands returns the commands that a Dockerfile runs while the image is built.
func imageCommands(code string) (commands []command) {
	for _, found := range runInstruction().FindAllStringSubmatch(code, -1) {
		if strings.HasPrefix(found[1], `["`) {
			commands = append(commands, spawnedCommands(found[1])...)
		} else {
			commands = append(commands, readScript(found[1], 0).commands...)
		}
	}
	return commands
}
