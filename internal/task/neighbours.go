package task

import (
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"example.com/git-escrow/internal/git"
	"example.com/git-escrow/internal/outbox/forgeapi"
	"example.com/git-escrow/internal/task/terminal"
	"example.com/git-escrow/shadowremote"
)

// A task fetches the other repositories on a remote's forge through the outbox, which
// asks a person first. They are then reached as that remote is, whatever URL the task used.

// neighboursPath is followed by a remote's number, and a repository's path.
const neighboursPath = "/forge/"

func (r *remote) forOutbox() forgeapi.Remote {
	url, _ := git.SplitLogin(r.url)
	return forgeapi.Remote{Name: r.name, URL: url}
}

// neighbourRouting returns the settings that send git to base in the place of SSH.
func neighbourRouting(remotes []*remote, base string) (settings gitSettings) {
	for i, r := range remotes {
		_, overSSH := git.ForgeOf(r.url)
		for _, start := range overSSH {
			if !slices.ContainsFunc(settings, func(s git.Setting) bool { return s.Value == start }) {
				settings = append(settings, git.Setting{Key: fmt.Sprintf("url.%s%s%d/.insteadOf", base, neighboursPath, i), Value: start})
			}
		}
	}
	return settings
}

// neighbour is an outbox.Neighbours.
func (c *confinement) neighbour(of forgeapi.Remote, path string) (name string, fetches http.Handler) {
	real := c.remotes[slices.IndexFunc(c.remotes, func(r *remote) bool { return r.name == of.Name && r.forOutbox().URL == of.URL })]
	start, _ := git.ForgeOf(real.url)
	if start == "" { // a mirror on this machine
		return "", nil
	}
	return git.RepoName(start + path), http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		session := shadowremote.Session{Actor: c.actor, Name: path, URL: start + path, Checkout: real.checkout, Progress: terminal.Stderr}
		c.Remotes.Handler(session).ServeHTTP(w, request)
	})
}

// withNeighbours adds neighboursPath to the task's own server.
func (c *confinement) withNeighbours(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		rest, is := strings.CutPrefix(request.URL.EscapedPath(), neighboursPath)
		number, path, _ := strings.Cut(rest, "/")
		if i, err := strconv.Atoi(number); is && err == nil && i >= 0 && i < len(c.remotes) && c.remotes[i].isOnForge() {
			c.proxy.ServeNeighbour(w, request, c.remotes[i].forOutbox(), "/"+path)
		} else {
			next.ServeHTTP(w, request)
		}
	})
}

func (r *remote) isOnForge() bool {
	start, _ := git.ForgeOf(r.url)
	return start != ""
}

// isNeighbour reports whether a URL for SSH is on the forge of one of the remotes.
func isNeighbour(remotes []*remote, url string) bool {
	return slices.ContainsFunc(neighbourRouting(remotes, ""), func(s git.Setting) bool { return strings.HasPrefix(url, s.Value) })
}
