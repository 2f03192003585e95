package editor

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"
)

// Find returns the protocol of the editor on standard input and output, or nil.
// An editor of the Agent Client Protocol is found even if nobody has said that
// there is one, since it would otherwise be a way out. Nothing of the input is used up.
func Find(args []string, said bool) Protocol {
	switch {
	case said && streamsJSON(args):
		return Claude
	case said:
		return ACP
	case !isPipe(os.Stdin) || !isPipe(os.Stdout):
		return nil
	}
	// An editor speaks first, and at once.
	patience := 200 * time.Millisecond
	if slices.ContainsFunc(args, namesACP.MatchString) {
		patience = 10 * time.Second
	}
	if greeting.Match(peek(os.Stdin, patience)) {
		return ACP
	}
	return nil
}

var (
	namesACP = regexp.MustCompile(`^(?:\S*[-/])?acp(?:[@=.]\S*)?$`)
	// MCP starts alike, and has a date for its version.
	greeting = regexp.MustCompile(`^\x{feff}?\s*\{.*"protocolVersion"\s*:\s*\d`)
)

func isPipe(f *os.File) bool {
	info, err := f.Stat()
	return err == nil && info.Mode()&(fs.ModeNamedPipe|fs.ModeSocket) != 0
}

func streamsJSON(args []string) bool {
	at := slices.Index(args, "--input-format")
	return at >= 0 && at+1 < len(args) && args[at+1] == "stream-json" || slices.Contains(args, "--input-format=stream-json")
}

// WrapperName is the name under which this program is VS Code's wrapper for
// Claude Code, a setting that takes a path and no arguments.
const WrapperName = "git-escrow-claude"

// Unwrap turns the arguments of a call by WrapperName into those of "run". It leaves others as they are.
func Unwrap(args []string) ([]string, error) {
	if filepath.Base(args[0]) != WrapperName {
		return args, nil
	}
	command, run := args[1:], []string{args[0], "run", "--profile", "claude"}
	if len(command) == 0 || !filepath.IsAbs(command[0]) { // the extension brings no program of its own
		command = append([]string{"claude"}, command...)
	}
	if verb := strings.Join(command[1:], " ") + " "; strings.HasPrefix(verb, "auth login ") || strings.HasPrefix(verb, "setup-token ") {
		return nil, errors.New(strings.TrimPrefix(signInOutside, "escrow: "))
	}
	if streamsJSON(command) {
		run = append(run, "--editor")
	}
	return slices.Concat(run, []string{"--"}, command), nil
}
