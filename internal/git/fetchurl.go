package git

import (
	"context"
	"fmt"
	"strings"
)

// FetchURL returns where "git fetch" reads from for a named remote, with the
// user's rewriting applied. It may hold a credential.
func (c *Checkout) FetchURL(ctx context.Context, name string) (string, error) {
	remote, err := c.git("remote", "get-url", "--", name).line(ctx)
	if exited(err, 2) {
		return "", fmt.Errorf("the checkout has no remote called %q; name another with --remote NAME, or add one with \"git remote add\"", name)
	}
	return AbsoluteURL(remote, c.Dir()), err
}

// FetchedName returns a remote's URL as git writes it in FETCH_HEAD and in the
// message of a merge: with no user or password, and no ".git".
func FetchedName(remote string) string {
	if a := parseAddress(remote); a.user != "" {
		remote = strings.Replace(remote, a.user+"@", "", 1)
	}
	return strings.TrimSuffix(strings.TrimRight(remote, "/"), ".git")
}
