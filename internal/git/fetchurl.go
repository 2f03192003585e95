package git

import (
	"context"
	"fmt"
)

// FetchURL returns where "git fetch" reads from for a named remote, with the
// user's rewriting applied. It may hold a credential.
func (c *Checkout) FetchURL(ctx context.Context, name string) (string, error) {
	remote, err := c.git("remote", "get-url", "--", name).line(ctx)
	if exited(err, 2) {
		return "", fmt.Errorf("the checkout has no remote called %q; add one with \"git remote add\"", name)
	}
	return AbsoluteURL(remote, c.Dir()), err
}
