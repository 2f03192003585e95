package hooks

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"example.com/git-escrow/internal/config"
	"example.com/git-escrow/internal/fsutil/durable"
	"example.com/git-escrow/internal/text"
)

// The hooks, by git's names.
const (
	preReceive  = "pre-receive"
	postReceive = "post-receive"
	prePush     = "pre-push"
)

const (
	scriptVersion = 1
	scriptMark    = "# git-escrow hook: "
	// asideSuffix names the folder, next to the hooks' own, that holds the
	// hooks that were there before.
	asideSuffix = ".before-escrow"
)

// A Setup is what an installed hook remembers.
type Setup struct {
	Program string      `json:"program"` // the absolute path of git-escrow
	Home    config.Home `json:"home"`
	Forge   string      `json:"forge"`
	Audit   bool        `json:"audit"` // refuse nothing
}

type scriptHeader struct {
	Version int `json:"version"`
	Setup
}

// The earlier hook runs first, so that no approval is used on a push that it
// refuses. The dot keeps the shell from dropping the input's last line end.
const scriptBody = `#!/bin/sh
%[1]s
# Written by "git escrow hook install"; "git escrow hook uninstall" removes it.
program=%[2]s
gate() {
	if [ -x "$program" ]; then %[3]s; fi
	echo "escrow: this push cannot be judged, because $program is missing" >&2
	echo "escrow: for the admin: put it back, or run \"git escrow hook install\" again" >&2
	exit %[4]d
}
earlier=${0%%/*}/../%[5]s/%[6]s
if [ "$1" = --probe ] || [ ! -x "$earlier" ]; then gate "$@"; fi
input=$(cat && echo .) || exit
printf %%s "${input%%.}" | "$earlier" "$@"%[7]s
printf %%s "${input%%.}" | gate "$@"
`

// script returns the text of a hook that goes in a folder of the given name.
func (s Setup) script(hook, folder string) []byte {
	header, _ := json.Marshal(scriptHeader{scriptVersion, s})
	args := []string{hook, "--home=" + text.ShellQuote(s.Home.State)}
	if s.Home.Config != s.Home.State {
		args = append(args, "--settings="+text.ShellQuote(s.Home.Config))
	}
	if hook != prePush {
		args = append(args, "--forge="+text.ShellQuote(s.Forge))
	}
	if s.Audit {
		args = append(args, "--audit")
	}
	run := `"$program" hook ` + strings.Join(args, " ") + ` "$@"`
	withoutProgram, afterRefusal := 0, " || exit"
	switch {
	case hook == postReceive: // the push has landed, whatever the earlier hook says
		run, afterRefusal = "exec "+run, ""
	case hook == prePush: // inside a task the shadow remote speaks for itself
		run = `[ -n "$ESCROW_TASK" ] || ` + run + "; exit 0"
	case s.Audit: // not even a crash refuses
		run += "; exit 0"
	default:
		run, withoutProgram = "exec "+run, 1
	}
	return fmt.Appendf(nil, scriptBody, scriptMark+string(header), text.ShellQuote(s.Program), run,
		withoutProgram, text.ShellQuote(folder+asideSuffix), hook, afterRefusal)
}

var errForeign = errors.New("another hook is in its place")

// readScript returns what the hook at path remembers. The error is
// fs.ErrNotExist if there is no file, and errForeign if it is not ours.
func readScript(path string) (Setup, []byte, error) {
	script, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) && exists(path) {
		return Setup{}, nil, errForeign // a link to nowhere
	} else if err != nil {
		return Setup{}, nil, err
	}
	rest, ours := strings.CutPrefix(string(script), "#!/bin/sh\n"+scriptMark)
	line, _, _ := strings.Cut(rest, "\n")
	var header scriptHeader
	if !ours || json.Unmarshal([]byte(line), &header) != nil {
		return Setup{}, nil, errForeign
	}
	if header.Version > scriptVersion {
		return Setup{}, nil, fmt.Errorf("%s was written by a newer git-escrow; upgrade this one", path)
	}
	return header.Setup, script, nil
}

// replaceFile writes a file, and its folder, so that a reader sees the old one or the new one.
func replaceFile(path string, content []byte, mode fs.FileMode) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	return durable.ReplaceAs(path, content, mode)
}
