package git

import (
	"bufio"
	"cmp"
	"context"
	"io"
	"os"
	"path/filepath"
	"strings"
)

// A Listing is the refs of a repository at one moment, by full name.
type Listing struct {
	IDs      map[string]string // HEAD is among them, if it names an object
	Peeled   map[string]string // what each annotated tag leads to
	Symbolic map[string]string // the target of each symbolic ref
}

func newListing() *Listing {
	return &Listing{IDs: map[string]string{}, Peeled: map[string]string{}, Symbolic: map[string]string{}}
}

// List asks the remote for all its refs.
func (u *Upstream) List(ctx context.Context) (*Listing, error) {
	return readListing(ctx, u.git(nowhere, nil, "ls-remote", "--symref", "--", u.URL))
}

// List returns the repository's refs, without HEAD or any symbolic target.
func (r *Repo) List(ctx context.Context) (*Listing, error) {
	listing, err := readListing(ctx, r.git("show-ref", "--dereference"))
	if exited(err, 1) { // there are none
		return listing, nil
	}
	return listing, err
}

func readListing(ctx context.Context, c call) (*Listing, error) {
	l := newListing()
	return l, c.stream(ctx, func(out io.Reader) error {
		lines := bufio.NewScanner(out)
		for lines.Scan() {
			line, symbolic := strings.CutPrefix(lines.Text(), "ref: ")
			gap := strings.IndexAny(line, " \t")
			name, peeled := strings.CutSuffix(line[gap+1:], "^{}")
			switch {
			case gap < 0 || name != "HEAD" && !ValidRef(name):
			case symbolic:
				l.Symbolic[name] = line[:gap]
			case peeled:
				l.Peeled[name] = line[:gap]
			default:
				l.IDs[name] = line[:gap]
			}
		}
		return lines.Err()
	})
}

// Unborn returns the branch that the HEAD of a remote names although it does not
// exist yet, and the remote's object format. A listing shows neither when the
// remote is empty. Only a clone learns them, and this one has nothing to fetch.
func (u *Upstream) Unborn(ctx context.Context, scratch string) (head, format string, err error) {
	dir, err := os.MkdirTemp(scratch, "tmp-")
	if err != nil {
		return "", "", err
	}
	defer os.RemoveAll(dir)
	clone, trace := filepath.Join(dir, "clone.git"), filepath.Join(dir, "trace")
	c := u.git(nowhere, []string{"init.defaultBranch", "main"},
		"clone", "--quiet", "--bare", "--no-local", "--single-branch", "--no-tags", "--template=", "--", u.URL, clone)
	// Before 2.41 an empty clone does not take on the remote's format.
	c.env = append(c.env, "GIT_TRACE_PACKET="+trace)
	if err := c.run(ctx); err != nil {
		return "", "", err
	}
	format = "sha1"
	if packets, _ := os.ReadFile(trace); strings.Contains(string(packets), "object-format=sha256") {
		format = "sha256"
	}
	head, err = At(clone).Head(ctx)
	return head, format, err
}

// ValidRef reports whether git accepts name as the full name of a ref.
func ValidRef(name string) bool {
	if !strings.HasPrefix(name, "refs/") || strings.HasSuffix(name, ".") || strings.Contains(name, "..") || strings.Contains(name, "@{") {
		return false
	}
	for part := range strings.SplitSeq(name, "/") {
		if part == "" || part[0] == '.' || strings.HasSuffix(part, ".lock") {
			return false
		}
	}
	return !strings.ContainsFunc(name, func(r rune) bool { return r <= ' ' || r == 0x7f || strings.ContainsRune(`~^:?*[\`, r) })
}

// DefaultBranch returns the default branch of a repository with that HEAD and
// those tips, for the judgement of an update of ref. A bare repository's HEAD often
// names a branch that nobody ever pushed. The one that people use then counts too.
func DefaultBranch(head string, tips map[string]string, ref string) string {
	if head != "" && (head == ref || tips[head] != "") {
		return head
	}
	for _, usual := range []string{"refs/heads/main", "refs/heads/master"} {
		if tips[usual] != "" {
			return usual
		}
	}
	return cmp.Or(head, "refs/heads/main")
}
