package task

import (
	"fmt"
	"os"
	"os/exec"
	"strings"

	"example.com/git-escrow/internal/git"
	"example.com/git-escrow/internal/task/sandbox"
	"example.com/git-escrow/internal/text"
	"example.com/git-escrow/overlay"
	"example.com/git-escrow/shadowremote"
)

// shimScript does what git cannot do through a shadow remote.
//
// It makes a merge's message name the real remote. Git takes the name from
// FETCH_HEAD, which has the shadow's address. A pull looks for the git that merges
// in GIT_EXEC_PATH, and so comes through here a second time.
//
// It tells the shadow of a push that is to set an upstream, in case that is held.
//
// In a live task, it waits while the user's commit or switch arrives, and says what waits.
const shimScript = `#!/bin/sh
if [ "$GIT_EXEC_PATH" = %[1]s ]; then %[2]s; fi
verb() {
	while [ $# -gt 0 ]; do
		case $1 in
		-C | -c | --git-dir | --work-tree) shift; [ $# -gt 0 ] && shift ;;
		-*) shift ;;
		*) echo "$1"; return ;;
		esac
	done
}
while [ -e %[7]s/busy ]; do sleep 0.02; done
if [ -s %[7]s/notice ]; then
	case $(verb "$@") in status | commit | push) cat %[7]s/notice >&2 ;; esac
fi
case " $* " in *' pull '* | *' FETCH_HEAD '*)
	case $(verb "$@") in
	pull) export GIT_EXEC_PATH=%[1]s ;;
	merge) sed -i -e %[4]s "$(%[3]s rev-parse --git-path FETCH_HEAD)" ;;
	esac 2>/dev/null
esac
case " $* " in *' push '*)
	case " $* " in
	*' -u'* | *' -'[fqv]u* | *' --set-upstream '*) wanted=true ;;
	*) wanted=$(%[3]s rev-parse '@{upstream}' >/dev/null 2>&1 || %[3]s config --type=bool push.autoSetupRemote) ;;
	esac
	if [ "$wanted" = true ] && [ "$(verb "$@")" = push ]; then
		asked=$(printf '%%s ' "$(%[3]s symbolic-ref --short -q HEAD || echo HEAD)" "$@" | tr '\000-\037\177' ' ')
		set -- -c "http.$%[5]s/.extraHeader=%[6]s: $asked" "$@"
	fi 2>/dev/null
esac
exec %[3]s "$@"
`

// gitShim stands in for git, so that "git pull" and "git push -u" give what they give outside.
func gitShim(remotes []*remote) []sandbox.File {
	real, err := exec.LookPath("git")
	if err != nil {
		return nil
	}
	restore := "unset GIT_EXEC_PATH"
	if own := os.Getenv("GIT_EXEC_PATH"); own != "" {
		restore = "GIT_EXEC_PATH=" + text.ShellQuote(own)
	}
	var renames strings.Builder
	literal := strings.NewReplacer(`\`, `\\`, "&", `\&`, "|", `\|`, "\n", "")
	for i, r := range remotes {
		if name := git.FetchedName(r.url); !holdsSecret(name) {
			fmt.Fprintf(&renames, "s|http://127[.0-9:]*/git/%d/[^/]*$|%s|\n", i, literal.Replace(name))
		}
	}
	script := fmt.Appendf(nil, shimScript, ownPrograms, restore, text.ShellQuote(real), text.ShellQuote(renames.String()), addressVariable, shadowremote.UpstreamHeader, overlay.SignalsInside)
	return []sandbox.File{{Path: ownPrograms + "/git", Mode: 0o755, Content: script}}
}
