package git

import (
	"context"
	"fmt"
	"net/url"
	"path"
	"path/filepath"
	"strings"
)

// An address is a remote's URL in its parts. A path has no scheme.
type address struct {
	scheme, user, host, path string
	relative                 bool // the path of "host:path" starts in the user's home
}

func parseAddress(remote string) address {
	if scheme, rest, ok := strings.Cut(remote, "://"); ok && !strings.Contains(scheme, "/") {
		authority, dir, _ := strings.Cut(rest, "/")
		a := address{scheme: strings.ToLower(scheme), path: "/" + dir}
		a.user, a.host = splitUser(authority)
		return a
	}
	before, _, hasColon := strings.Cut(remote, ":")
	if !hasColon || strings.Contains(before, "/") {
		return address{path: remote}
	}
	end := len(before)
	if bracket := strings.Index(remote, "]:"); bracket > 0 && strings.Contains(before, "[") {
		end = bracket + 1
	}
	a := address{scheme: "ssh", path: remote[end+1:]}
	a.user, a.host = splitUser(remote[:end])
	a.relative = !strings.HasPrefix(a.path, "/") && !strings.HasPrefix(a.path, "~")
	return a
}

func splitUser(authority string) (user, host string) {
	at := strings.LastIndex(authority, "@")
	return authority[:max(at, 0)], authority[at+1:]
}

var defaultPorts = map[string]string{"http": ":80", "https": ":443", "ssh": ":22", "git": ":9418"}

// RepoName returns the one name under which actions, passes and attestations
// know a remote, however its URL is spelled. The name holds no credential. A
// remote on this machine is named by its absolute path; pass a relative one
// through AbsoluteURL first.
func RepoName(remote string) string {
	a := parseAddress(remote)
	if a.scheme == "" {
		return localName(a.path)
	}
	if unescaped, err := url.PathUnescape(a.path); err == nil && a.scheme == "file" {
		return localName(unescaped)
	}
	if a.scheme == "git+ssh" || a.scheme == "ssh+git" {
		a.scheme = "ssh"
	}
	host := strings.TrimSuffix(strings.ToLower(a.host), defaultPorts[a.scheme])
	dir, _, _ := strings.Cut(a.path, "?")
	// Forges serve everyone as "git". On any other host the account decides
	// which repository a path means.
	if user, _, _ := strings.Cut(a.user, ":"); a.scheme == "ssh" && user != "git" {
		if user != "" {
			host = user + "@" + host
		}
		if a.relative {
			dir = "~/" + dir
		}
	}
	return a.scheme + "://" + host + strings.TrimSuffix(strings.TrimSuffix(path.Clean("/"+dir), ".git"), "/")
}

// localName finds the git directory that git would use for a path.
func localName(dir string) string {
	if abs, err := filepath.Abs(dir); err == nil {
		dir = abs
	}
	for _, suffix := range []string{"/.git", "", ".git/.git", ".git"} {
		if _, err := filepath.EvalSymlinks(dir + suffix + "/HEAD"); err == nil {
			dir += suffix
			break
		}
	}
	if resolved, err := filepath.EvalSymlinks(dir); err == nil {
		return resolved
	}
	return dir
}

// AbsoluteURL returns remote with a relative path resolved against dir.
func AbsoluteURL(remote, dir string) string {
	if a := parseAddress(remote); a.scheme != "" || filepath.IsAbs(remote) || strings.HasPrefix(remote, "~") {
		return remote
	}
	return filepath.Join(dir, remote)
}

// A Login is a user name with a password or token.
type Login struct{ User, Password string }

// SplitLogin takes the login out of an HTTP URL. There, even a user name alone
// may be a token. Any other URL is returned as it is, with no login.
func SplitLogin(remote string) (string, Login) {
	a := parseAddress(remote)
	if a.user == "" || a.scheme != "http" && a.scheme != "https" {
		return remote, Login{}
	}
	unescape := func(s string) string {
		if plain, err := url.PathUnescape(s); err == nil {
			return plain
		}
		return s
	}
	user, password, _ := strings.Cut(a.user, ":")
	return a.scheme + "://" + a.host + a.path, Login{User: unescape(user), Password: unescape(password)}
}

// PushURL returns where "git push" sends to for a named remote, with the user's
// rewriting applied. It may hold a credential.
func (c *Checkout) PushURL(ctx context.Context, name string) (string, error) {
	return c.remoteURL(ctx, name, "--push")
}

// FetchURL is PushURL for "git fetch".
func (c *Checkout) FetchURL(ctx context.Context, name string) (string, error) {
	return c.remoteURL(ctx, name, "--no-push")
}

func (c *Checkout) remoteURL(ctx context.Context, name, direction string) (string, error) {
	remote, err := c.git("remote", "get-url", direction, "--", name).line(ctx)
	if exited(err, 2) {
		return "", fmt.Errorf("the checkout has no remote called %q; name another with --remote NAME, or add one with \"git remote add\"", name)
	}
	return AbsoluteURL(remote, c.Dir()), err
}

// Dir is the folder that the checkout's relative paths start from.
func (c *Checkout) Dir() string {
	if c.Root == "" {
		return c.GitDir
	}
	return c.Root
}

// FetchedName returns a remote's URL as git writes it in FETCH_HEAD and in the
// message of a merge: with no user or password, and no ".git".
func FetchedName(remote string) string {
	if a := parseAddress(remote); a.user != "" {
		remote = strings.Replace(remote, a.user+"@", "", 1)
	}
	return strings.TrimSuffix(strings.TrimRight(remote, "/"), ".git")
}

// ForgeOf returns a remote's URL up to its path, and the starts of the URLs that
// lead to the same server over SSH. Both are empty unless it is reached by HTTP or SSH.
func ForgeOf(remote string) (start string, overSSH []string) {
	a := parseAddress(remote)
	if a.host == "" || a.scheme != "ssh" && a.scheme != "http" && a.scheme != "https" {
		return "", nil
	}
	if start = strings.TrimSuffix(remote, strings.TrimPrefix(a.path, "/")); a.path == "/" && !strings.HasSuffix(start, "/") {
		start += "/"
	}
	if a.scheme == "ssh" {
		overSSH = append(overSSH, start)
	}
	if !strings.Contains(a.host, ":") && (a.scheme == "https" || a.user == "git" && (a.relative || strings.Contains(remote, "://"))) {
		overSSH = append(overSSH, "git@"+a.host+":", "ssh://git@"+a.host+"/", "git+ssh://git@"+a.host+"/")
	}
	return start, overSSH
}

// RemoteName returns what records call a remote, or "" if there is no such remote.
func (c *Checkout) RemoteName(ctx context.Context, remote string) string {
	url, err := c.PushURL(ctx, remote)
	if err != nil {
		return ""
	}
	return RepoName(url)
}
