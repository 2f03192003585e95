package forgeapi

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"example.com/git-escrow/internal/text"
	"example.com/git-escrow/policies/data"
)

// Placeholder is the token that gh gets. The proxy drops it, and adds the real one.
const Placeholder = "escrow-adds-the-credential-outside"

// GHEnv lets gh start, and tells it the repository, which the rewritten remotes hide.
func (remotes Remotes) GHEnv() []string {
	env := []string{
		"GH_TOKEN=" + Placeholder, "GH_ENTERPRISE_TOKEN=" + Placeholder,
		"GH_NO_UPDATE_NOTIFIER=1", "GH_NO_EXTENSION_UPDATE_NOTIFIER=1", "GH_TELEMETRY=false",
	}
	// Of several remotes, gh itself would choose in this order.
	for _, name := range []string{"upstream", "github", "origin", ""} {
		for _, r := range remotes {
			if host := r.webHost(); (name == r.name || name == "") && mayBeGitHub(host) && strings.Count(r.path, "/") == 1 {
				return append(env, "GH_HOST="+host, "GH_REPO="+host+"/"+r.path)
			}
		}
	}
	return env
}

// mayBeGitHub rules out SSH aliases and other forges, so that gh keeps its default host.
func mayBeGitHub(host string) bool {
	return strings.Contains(host, ".") && !slices.ContainsFunc(data.Of("publishers", "other-forge"),
		func(forge string) bool { return strings.Contains(host, forge) })
}

const ghScript = `#!/bin/sh
# gh finds a branch's repository in "git remote -v", which names escrow's shadow remotes.
PATH=%s:$PATH exec %s "$@"
`

const gitForGhScript = `#!/bin/sh
# Shows gh the remotes as their forge knows them. Everything else is git itself.
git=%s
[ "$*" = "remote -v" ] || exec "$git" "$@"
for name in $("$git" remote); do
	url=$("$git" config "remote.$name.url") || continue
	case $url in
%s	esac
	printf '%%s\t%%s (%%s)\n' "$name" "$url" fetch "$name" "$url" push
done
exit 0
`

// GHPrograms returns scripts by their path below dir, whose folder "bin" must
// come first on the sandbox's PATH. There are none unless the user has gh.
func (remotes Remotes) GHPrograms(dir string) map[string][]byte {
	if len(remotes) == 0 {
		return nil
	}
	gh, err := exec.LookPath("gh")
	if err != nil {
		return nil
	}
	git, err := exec.LookPath("git")
	if err != nil {
		return nil
	}
	var renames strings.Builder
	for _, r := range remotes {
		for _, written := range r.written {
			fmt.Fprintf(&renames, "\t%s) url=%s ;;\n", text.ShellQuote(written), text.ShellQuote("https://"+r.webHost()+"/"+r.path))
		}
	}
	return map[string][]byte{
		"bin/gh":     fmt.Appendf(nil, ghScript, text.ShellQuote(filepath.Join(dir, "for-gh")), text.ShellQuote(gh)),
		"for-gh/git": fmt.Appendf(nil, gitForGhScript, text.ShellQuote(git), &renames),
	}
}
