package task

import (
	"bytes"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	gitconfig "github.com/go-git/go-git/v5/plumbing/format/config"

	"example.com/git-escrow/internal/git"
	"example.com/git-escrow/internal/task/toolenv"
	"example.com/git-escrow/internal/text"
)

// A remote is one real repository that a task's git is routed away from.
type remote struct {
	name     string
	url      string // as git would use it; it may hold a credential
	checkout *git.Checkout
	// The URLs that lead to it, as they are written, for a fetch and for a push.
	fetchedAs, pushedAs []string
}

// findRemotes returns the remotes of the repositories, with origin first.
func findRemotes(repositories []repository) []*remote {
	var remotes []*remote
	at := func(repo repository, name, effective string) *remote {
		effective = git.AbsoluteURL(effective, repo.Dir())
		i := slices.IndexFunc(remotes, func(r *remote) bool { return r.url == effective })
		if i < 0 {
			i, remotes = len(remotes), append(remotes, &remote{name: name, url: effective, checkout: repo.Checkout})
		}
		return remotes[i]
	}
	// A submodule that is not cloned yet is known only to its parent, so those come last.
	for _, kind := range []string{"remote.origin.", "remote.", "branch.", "submodule."} {
		for _, repo := range repositories {
			for _, s := range repo.settings {
				_, name, key := s.Parts()
				if !strings.HasPrefix(s.Key, kind) || !namesURL(s) {
					continue
				}
				fetched := repo.settings.rewrite(s.Value, "insteadof")
				pushed := repo.settings.rewrite(s.Value, "pushinsteadof")
				if key == "pushurl" || pushed == s.Value {
					pushed = fetched
				}
				from := at(repo, name, fetched)
				from.fetchedAs = append(from.fetchedAs, s.Value)
				to := at(repo, name, pushed)
				to.pushedAs = append(to.pushedAs, s.Value)
			}
		}
	}
	return remotes
}

func namesURL(s git.Setting) bool {
	switch section, _, key := s.Parts(); {
	case s.Value == "" || s.Value == ".":
		return false
	case section == "branch": // a URL can stand in the place of a remote's name
		return (key == "remote" || key == "pushremote") && (strings.Contains(s.Value, ":") || strings.HasPrefix(s.Value, "/"))
	default:
		return key == "url" || key == "pushurl"
	}
}

// rewrite applies the url.*.insteadOf or url.*.pushInsteadOf settings, as git does.
func (all gitSettings) rewrite(written, kind string) string {
	result, longest := written, -1
	for _, s := range all {
		if section, base, key := s.Parts(); section == "url" && key == kind && len(s.Value) > longest && strings.HasPrefix(written, s.Value) {
			result, longest = base+written[len(s.Value):], len(s.Value)
		}
	}
	return result
}

// shadowPath is where the remote with that number is served.
func (r *remote) shadowPath(number int) string {
	name := strings.Map(func(c rune) rune {
		if url.PathEscape(string(c)) != string(c) {
			return '-'
		}
		return c
	}, r.name)
	return fmt.Sprintf("/git/%d/%s.git", number, name)
}

// routing returns the settings that send git to the shadow remotes at base.
// It is only routing: what stops a way round is the sandbox.
func routing(remotes []*remote, base string, confined bool) gitSettings {
	settings := gitSettings{
		{Key: "http." + base + "/.proxy"},
		{Key: "credential." + base + ".helper"},
		{Key: "lfs.locksverify", Value: "false"}, // else git-lfs writes its finding to .git/config
	}
	taken := map[[2]string]bool{}
	route := func(number int, kind string, urls []string) {
		for _, written := range urls {
			if confined {
				written = toolenv.WithoutLogins(written)
			}
			if !taken[[2]string{kind, written}] {
				taken[[2]string{kind, written}] = true
				settings = append(settings, git.Setting{Key: "url." + base + remotes[number].shadowPath(number) + "." + kind, Value: written})
			}
		}
	}
	for i, r := range remotes {
		route(i, "insteadOf", r.fetchedAs)
		route(i, "pushInsteadOf", r.pushedAs)
	}
	for i, r := range remotes {
		route(i, "insteadOf", git.Spellings(r.url))
		route(i, "pushInsteadOf", git.Spellings(r.url))
	}
	if confined {
		settings = append(settings, neighbourRouting(remotes, base)...)
	}
	return settings
}

// serveRemotes sends each request to the handler of its remote.
func serveRemotes(remotes []*remote, handler func(*remote) http.Handler) http.Handler {
	handlers := make([]http.Handler, len(remotes))
	for i, r := range remotes {
		handlers[i] = handler(r)
	}
	return http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		for i, r := range remotes {
			rest, ok := strings.CutPrefix(request.URL.Path, r.shadowPath(i))
			switch {
			case ok && strings.HasPrefix(rest, "/"):
				handlers[i].ServeHTTP(w, request)
				return
			case ok && r.sendBack(w, request, i, rest):
				return
			}
		}
		http.Error(w, "escrow: this is not one of the checkout's remotes; a person can add it outside the task", http.StatusForbidden)
	})
}

// sendBack redirects a fetch of another repository, whose URL git rewrote
// because it merely begins like this remote's: "widget-docs" after "widget".
func (r *remote) sendBack(w http.ResponseWriter, request *http.Request, number int, rest string) bool {
	if request.URL.Query().Get("service") != "git-upload-pack" {
		return false
	}
	for _, spelling := range git.Spellings(r.url)[1:] {
		if strings.HasPrefix(spelling, "http") {
			http.Redirect(w, request, spelling+rest+"?service=git-upload-pack", http.StatusFound)
			return true
		}
	}
	start, _ := git.ForgeOf(r.url)
	if start != "" {
		path := strings.TrimSuffix(strings.TrimRight(r.url[len(start):], "/"), ".git")
		http.Redirect(w, request, fmt.Sprintf("%s%d/%s%s?service=git-upload-pack", neighboursPath, number, path, rest), http.StatusFound)
	}
	return start != ""
}

// unreachableSubmodules names the submodules that a task could not clone. Only
// a URL in git's own settings gets a shadow remote, since a task can write
// .gitmodules; without one, only plain HTTP and the remotes' forges are in reach.
func unreachableSubmodules(top repository, remotes []*remote) (names []string) {
	file := filepath.Join(top.Root, ".gitmodules")
	if info, err := os.Lstat(file); err != nil || !info.Mode().IsRegular() || info.Size() > 1<<20 {
		return nil
	}
	content, _ := text.ReadFile(file)
	listed := gitconfig.New()
	if gitconfig.NewDecoder(bytes.NewReader(content)).Decode(listed) != nil {
		return nil
	}
	for _, module := range listed.Section("submodule").Subsections {
		url := module.Option("url")
		if strings.HasPrefix(url, ".") {
			url = top.settings.get("remote.origin.url")
		}
		if !strings.HasPrefix(url, "http") && !isNeighbour(remotes, url) && top.settings.get("submodule."+module.Name+".url") == "" {
			names = append(names, module.Name)
		}
	}
	return names
}
