package git

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
)

// An Upstream is a real remote, reached with the user's own SSH set-up,
// credential helpers and proxies. No secret appears in an argument list.
type Upstream struct {
	URL      string    // holds no login
	Login    Login     // for HTTP; the zero value leaves it to the user's helpers
	SSHKey   string    // a private key file; empty leaves it to the user's SSH set-up
	Settings []Setting // added to the user's own
}

// nowhere is the git directory of a call that needs no repository, and must not
// take settings from the one that this process happens to be in.
var nowhere = At("/nonexistent")

// transportSections hold the settings that say how a remote is reached.
var transportSections = []string{"http.", "credential.", "ssh.", "protocol.", "lfs.", "core.sshcommand", "core.askpass", "core.gitproxy"}

// Upstream returns how the checkout itself reaches remote, a URL to which its
// rewriting rules have been applied already. If the URL holds no login, the
// login comes from the checkout's remote of the same address.
func (c *Checkout) Upstream(ctx context.Context, remote string) (*Upstream, error) {
	u := &Upstream{}
	u.URL, u.Login = SplitLogin(remote)
	inside, err := c.Settings(ctx)
	if err != nil {
		return nil, err
	}
	// Git reads the user's files by itself, and a header given twice is sent
	// twice. What is left is the checkout's own, and what it alone includes.
	outside, err := (&Checkout{GitDir: nowhere.Dir, Root: "/"}).Settings(ctx)
	if err != nil {
		return nil, err
	}
	for _, s := range inside {
		if i := slices.Index(outside, s); i >= 0 {
			outside = slices.Delete(outside, i, i+1)
		} else if slices.ContainsFunc(transportSections, func(section string) bool { return strings.HasPrefix(s.Key, section) }) {
			u.Settings = append(u.Settings, s)
		}
		if u.Login == (Login{}) {
			u.Login = s.loginFor(u.URL)
		}
	}
	// The longest rule wins, so these keep the URL from a second rewriting.
	u.Settings = append(u.Settings,
		Setting{Key: "url." + u.URL + ".insteadOf", Value: u.URL},
		Setting{Key: "url." + u.URL + ".pushInsteadOf", Value: u.URL})
	return u, nil
}

// loginFor returns the login that a remote's URL or a rewriting rule has for remote.
func (s Setting) loginFor(remote string) Login {
	section, rest, _ := strings.Cut(s.Key, ".")
	dot := strings.LastIndex(rest, ".")
	switch name := rest[dot+1:]; {
	case section == "url" && dot > 0:
		if base, login := SplitLogin(rest[:dot]); strings.HasPrefix(remote, base) {
			return login
		}
	case section == "remote" && (name == "url" || name == "pushurl"):
		if plain, login := SplitLogin(s.Value); plain == remote {
			return login
		}
	}
	return Login{}
}

const loginHelper = `!f() { test "$1" != get || printf 'username=%s\npassword=%s\n' "$ESCROW_UPSTREAM_USER" "$ESCROW_UPSTREAM_PASSWORD"; }; f`

// git prepares a call in r that talks to the remote. The settings are pairs of
// key and value, and overrule the user's.
func (u *Upstream) git(r *Repo, settings []string, args ...string) call {
	env := append(userEnv(), "GIT_TERMINAL_PROMPT=0")
	pairs := []string{"color.ui", "never", "color.remote", "never", "color.push", "never", "color.transport", "never"}
	for _, s := range u.Settings {
		pairs = append(pairs, s.Key, s.Value)
	}
	if u.Login != (Login{}) {
		a := parseAddress(u.URL)
		section := "credential." + a.scheme + "://" + a.host
		if u.Login.Password != "" {
			pairs = append(pairs, section+".helper", "") // so that no other helper answers first, or stores it
		}
		pairs = append(pairs, section+".username", u.Login.User, section+".helper", loginHelper)
		env = append(env, "ESCROW_UPSTREAM_USER="+u.Login.User, "ESCROW_UPSTREAM_PASSWORD="+u.Login.Password)
	}
	if u.SSHKey != "" {
		env = append(env, "ESCROW_UPSTREAM_KEY="+u.SSHKey,
			"GIT_SSH_COMMAND="+cmp.Or(os.Getenv("GIT_SSH_COMMAND"), "ssh")+` -i "$ESCROW_UPSTREAM_KEY" -o IdentitiesOnly=yes -o BatchMode=yes`)
	}
	count, _ := strconv.Atoi(os.Getenv("GIT_CONFIG_COUNT"))
	for pair := range slices.Chunk(append(pairs, settings...), 2) {
		env = append(env, fmt.Sprintf("GIT_CONFIG_KEY_%d=%s", count, pair[0]), fmt.Sprintf("GIT_CONFIG_VALUE_%d=%s", count, pair[1]))
		count++
	}
	c := r.under(append(env, "GIT_CONFIG_COUNT="+strconv.Itoa(count)), args)
	c.remote = u.URL
	c.dir = "/" // a helper named by a relative path must not be found among an agent's files
	return c
}

// Git says these before it has sent anything that could change the remote.
var (
	signInFailures = []string{
		"Authentication failed", "could not read Username", "could not read Password", "Permission denied (",
		"returned error: 401", "returned error: 403",
	}
	contactFailures = []string{
		"unable to access '", "Could not read from remote repository", "unable to connect to", "unable to look up",
		"fatal: repository '", "Unable to find remote helper", "fatal: transport '", "the receiving end does not support",
		"/info/refs not valid",
	}
)

// SignInFailed reports whether err is a remote's refusal of the credentials.
func SignInFailed(err error) bool { return gitSaid(err, signInFailures...) }

// NeverReached reports whether err is from a git that did not get as far as
// asking the remote for anything.
func NeverReached(err error) bool { return SignInFailed(err) || gitSaid(err, contactFailures...) }

// gitSaid reports whether git itself, and not the remote, printed one of the phrases.
func gitSaid(err error, phrases ...string) bool {
	var failed *Error
	if !errors.As(err, &failed) {
		return false
	}
	for line := range strings.Lines(failed.Stderr) {
		if !strings.HasPrefix(line, "remote:") && slices.ContainsFunc(phrases, func(p string) bool { return strings.Contains(line, p) }) {
			return true
		}
	}
	return false
}
