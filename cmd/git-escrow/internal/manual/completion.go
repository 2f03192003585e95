package manual

import (
	"fmt"
	"strings"

	"github.com/urfave/cli/v2"
)

// Shells lists the shells that Completion knows.
var Shells = []string{"bash", "zsh", "fish"}

// Completion returns a shell's completion script. It starts no program, so
// pressing Tab after "run" can never run anything.
func Completion(app *cli.App, shell string) (string, error) {
	switch shell {
	case "bash":
		return fmt.Sprintf(bashScript, cases(app)), nil
	case "zsh":
		return fmt.Sprintf(zshScript, cases(app)), nil
	case "fish":
		return app.ToFishCompletion()
	}
	return "", fmt.Errorf("there is no completion for %q; give one of %s", shell, strings.Join(Shells, ", "))
}

// cases returns the arms of a shell case that sets "offer" from the words so far.
func cases(app *cli.App) string {
	offer := func(commands []*cli.Command, flags []cli.Flag) string {
		var words []string
		for name := range visible(commands, "") {
			if !strings.Contains(name, " ") {
				words = append(words, name)
			}
		}
		for _, flag := range flags {
			words = append(words, dashed(flag.Names()[0]))
		}
		return strings.Join(words, " ")
	}
	arms := fmt.Sprintf("\t'') offer='%s' ;;\n", offer(app.Commands, nil))
	for words, command := range visible(app.Commands, "") {
		// A subcommand's arm must come before its parent's.
		arms = fmt.Sprintf("\t'%s '*) offer='%s' ;;\n", words, offer(command.Subcommands, command.VisibleFlags())) + arms
	}
	return arms
}

// Git's own completion calls _git_escrow, or in zsh _git-escrow, for "git escrow".
const bashScript = `_git_escrow() {
	local line=${COMP_LINE:0:COMP_POINT} offer=
	line=${line#*escrow }
	local word=${line##* }
	case ${line%%"$word"} in
	*' -- '*) ;;
%s	esac
	COMPREPLY=($(compgen -W "$offer" -- "$word"))
	COMPREPLY=("${COMPREPLY[@]/%%/ }")
}
complete -o default -o nospace -F _git_escrow git-escrow
`

const zshScript = `#compdef git-escrow
#description stage what a coding agent does
local offer= before="${words[2,CURRENT-1]} "
case ${before# } in
	*' -- '*) ;;
%sesac
compadd -- ${=offer} || _files
`
