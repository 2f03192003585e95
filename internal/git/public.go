package git

import (
	"bufio"
	"context"
	"io"
	"os"
	"strings"
)

// A Public is the URL of a stranger's repository, which is read with no login.
type Public string

func (p Public) git(args ...string) call {
	url := string(p)
	c := (&Upstream{URL: url}).git(nowhere, []string{"credential.helper", "", "url." + url + ".insteadOf", url}, args...)
	c.env = append(c.env, "GIT_ASKPASS=", "SSH_ASKPASS=")
	return c
}

// A Tag is what a tag's name stands for. The two differ for an annotated tag.
type Tag struct{ Object, Commit string }

// Tags returns the tags by their short names.
func (p Public) Tags(ctx context.Context) (map[string]Tag, error) {
	const most = 4 << 20
	tags := map[string]Tag{}
	err := p.git("ls-remote", "--tags", "--", string(p)).stream(ctx, func(out io.Reader) error {
		limited := &io.LimitedReader{R: out, N: most}
		lines := bufio.NewScanner(limited)
		for lines.Scan() {
			id, ref, _ := strings.Cut(lines.Text(), "\t")
			name, peeled := strings.CutSuffix(strings.TrimPrefix(ref, "refs/tags/"), "^{}")
			if peeled {
				tags[name] = Tag{tags[name].Object, id}
			} else {
				tags[name] = Tag{id, id}
			}
		}
		if limited.N == 0 {
			return ErrTooLarge
		}
		return lines.Err()
	})
	return tags, err
}

// OnBranch reports whether some branch has a commit. It never asks for the commit
// by its id, since a forge would hand out that of any fork.
func (p Public) OnBranch(ctx context.Context, commit string) (found bool, err error) {
	dir, err := os.MkdirTemp("", "git-escrow-pin-")
	if err != nil {
		return false, err
	}
	defer os.RemoveAll(dir)
	if err := p.git("clone", "--quiet", "--bare", "--no-tags", "--template=", "--filter=tree:0", "--", string(p), dir).run(ctx); err != nil {
		return false, err
	}
	err = At(dir).git("rev-list", "--branches").stream(ctx, func(out io.Reader) error {
		lines := bufio.NewScanner(out)
		for lines.Scan() {
			found = found || lines.Text() == commit
		}
		return lines.Err()
	})
	return found && err == nil, err
}
