package task

import (
	"context"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"example.com/git-escrow/internal/config"
	"example.com/git-escrow/internal/outbox/forgeapi"
	"example.com/git-escrow/internal/process/child"
	"example.com/git-escrow/internal/task/toolenv"
)

// atForge describes a remote for its forge's API. Where git reaches it through a
// mirror or under an SSH alias, it is at the forge that the user knows it by.
func (r *run) atForge(ctx context.Context, real *remote) forgeapi.Remote {
	found := real.forOutbox()
	for _, written := range real.fetchedAs {
		found.Written = append(found.Written, toolenv.WithoutLogins(written))
	}
	if r.knowsForge(found.URL) {
		return found
	}
	if i := slices.IndexFunc(found.Written, r.knowsForge); i >= 0 {
		found.Forge = found.Written[i]
	} else if behind := behindAlias(ctx, found.URL); r.knowsForge(behind) {
		found.Forge = behind
	}
	return found
}

// knowsForge reports whether a repository is at GitHub, or at a host with a credential.
func (r *run) knowsForge(url string) bool {
	remotes := forgeapi.ParseRemotes([]forgeapi.Remote{{URL: url}})
	return len(remotes.At(config.Place{Scheme: "https", Host: "github.com"})) > 0 ||
		slices.ContainsFunc(r.Boundary.Settings().Credentials, func(c config.Credential) bool { return len(remotes.At(c.Host)) > 0 })
}

// behindAlias returns an SSH remote's URL with the host that the user's SSH settings give it, or "". It connects to nothing.
func behindAlias(ctx context.Context, url string) string {
	settings := filepath.Join(userHome(), ".ssh/config")
	place, err := config.ParsePlace(url)
	if err != nil || place.Scheme != "ssh" || !exists(settings) {
		return ""
	}
	// A place has its host in lower case, and an alias may not.
	at := strings.Index(strings.ToLower(url), place.Host)
	if _, err := exec.LookPath("ssh"); err != nil || at < 0 || at+len(place.Host) > len(url) {
		return ""
	}
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	out, _ := child.Command(ctx, "ssh", "-G", "-F", settings, "--", url[at:at+len(place.Host)]).Output()
	for line := range strings.Lines(string(out)) {
		if host, is := strings.CutPrefix(strings.TrimSpace(line), "hostname "); is {
			return "ssh://git@" + host + "/" + strings.TrimPrefix(place.Path, "/")
		}
	}
	return ""
}
