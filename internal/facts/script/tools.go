package script

import (
	"slices"
	"strings"

	"example.com/git-escrow/internal/facts"
	"example.com/git-escrow/internal/facts/match"
	"example.com/git-escrow/policies/data"
)

// What well-known programs do: see policies/data/tools.txt.
var (
	Shells          = data.Words("tools", "shell")
	Interpreters    = Shells + " " + data.Words("tools", "interpreter")
	downloaders     = data.Words("tools", "downloads")
	registryKeys    = data.Words("publishers", "key-prefix")
	wrappers        = data.Words("tools", "wrapper")
	launchers       = data.Words("tools", "launcher")
	buildPrograms   = data.Words("tools", "builds")
	publishCommands = data.Words("tools", "publishes")
	signCommands    = data.Words("tools", "signs")
	scanCommands    = data.Words("tools", "scanner")
	testCommands    = data.Words("tools", "tests")
)

// knownCommand returns the entry of a list that a command line starts with.
func knownCommand(name string, args []string, list string) string {
	if !strings.Contains(list, name) {
		return ""
	}
	line := strings.ToLower(strings.Join(append([]string{name}, Operands(args)...), ":")) + ":"
	for entry := range strings.FieldsSeq(list) {
		program, verb, _ := strings.Cut(entry, ":")
		// Build tools take several goals, and others take flags with values before the verb.
		anywhere := program == name && match.Is(verb, "publish deploy") && slices.Contains(args, verb)
		if anywhere || strings.HasPrefix(line, entry+":") {
			return strings.ReplaceAll(entry, ":", " ")
		}
	}
	return ""
}

// CommandTraits says what a command line does by itself.
func CommandTraits(name string, args []string) (traits []facts.Trait) {
	note := func(kind, detail string) {
		if detail != "" {
			traits = append(traits, facts.Trait{Kind: kind, Detail: detail})
		}
	}
	if name == "python" && len(args) > 1 && args[0] == "-m" {
		name, args = args[1], args[2:]
	}
	asks := len(args) == 1 && args[0] == "--version" || name == "goreleaser" && match.AnyIs(args, "check healthcheck build")
	if !asks && !match.AnyIs(args, "--dry-run --dryrun --snapshot --skip-publish --skip=publish --help") {
		note("publishes", knownCommand(name, args, publishCommands))
	}
	if name == "docker" && slices.Contains(args, "--push") {
		note("publishes", "docker push")
	}
	note("signs", knownCommand(name, args, signCommands))
	if name == "gpg" && match.AnyIs(args, "--sign --detach-sign --clearsign") || slices.Contains(args, "--provenance") {
		note("signs", name)
	}
	note("scanner", knownCommand(name, args, scanCommands))
	if knownCommand(name, args, testCommands) != "" {
		note("tests", "the tests")
	}
	for i, arg := range args {
		if arg == "--skip" && i+1 < len(args) {
			arg += "=" + args[i+1]
		}
		if match.Is(arg, "--no-verify --no-git-checks --allow-dirty --provenance=false") ||
			strings.HasPrefix(arg, "--skip") && match.Part(arg, "validate sign verif") {
			note("skips-validation", arg)
		}
	}
	if name == "gh" && len(args) > 1 && args[0] == "run" && args[1] == "download" {
		note("foreign-artifact", "gh run download")
	}
	return traits
}

// MarkOptional marks scanners and tests as checks whose failure does not fail the job.
func MarkOptional(traits []facts.Trait) {
	for i, trait := range traits {
		if trait.Kind == "scanner" || trait.Kind == "tests" {
			traits[i].Kind = "soft-check"
		}
	}
}

// Builds reports whether a command runs code from the folder that it is in.
func (c Command) Builds() bool {
	name, args := ProgramName(c.Words[0]), Operands(c.Words[1:])
	local := func(arg string) bool { return match.Prefix(arg, ". -r -e --path") }
	if len(args) > 1 && args[0] == "install" && !slices.ContainsFunc(c.Words[1:], local) {
		return false // a named package, from its registry
	}
	return len(args) > 0 && match.Is(name, buildPrograms) || match.Is(name, "make yarn tox nox pytest rake") || strings.HasPrefix(c.Words[0], "./")
}

// FetchesHead reports whether a command brings a pull request's own code into the folder.
func (c Command) FetchesHead() bool {
	line := strings.Join(c.Words, " ")
	return strings.HasPrefix(line, "gh pr checkout") || strings.HasPrefix(line, "git fetch") && strings.Contains(line, "pull/*/")
}
