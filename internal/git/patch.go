package git

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"strconv"
	"strings"
)

// Patch hands read the change from base to tip as a patch that git apply takes,
// binary files included. An empty base is the empty tree. Read must read it all.
func (r *Repo) Patch(ctx context.Context, base, tip string, read func(io.Reader) error) error {
	return r.patch(ctx, base, tip, read, "--binary")
}

// Renames returns, by new path, the old path of each file that git takes for renamed from base to tip.
func (r *Repo) Renames(ctx context.Context, base, tip string) (map[string]string, error) {
	out, err := r.git("diff-tree", "-r", "-z", "--find-renames", "-l400", "--diff-filter=R", "--name-status", "--end-of-options", base, tip, "--").output(ctx)
	from := map[string]string{}
	for fields := nulFields(out); len(fields) >= 3; fields = fields[3:] {
		from[fields[2]] = fields[1]
	}
	return from, err
}

// PatchedPath returns the path that a "diff --git" line of a Patch names.
func PatchedPath(header string) (path string, ok bool) {
	both := strings.TrimPrefix(header, "diff --git ")
	path = both[:len(both)/2] // without renames, the halves differ in one letter
	if strings.HasPrefix(path, `"`) {
		path, _ = strconv.Unquote(path) // empty if it fails
	}
	return strings.CutPrefix(path, "a/")
}

func (r *Repo) patch(ctx context.Context, base, tip string, read func(io.Reader) error, flags ...string) error {
	if base == "" && tip == "" {
		return read(strings.NewReader(""))
	}
	base, tip = cmp.Or(base, emptyTree(tip)), cmp.Or(tip, emptyTree(base))
	if !IsID(base) || !IsID(tip) {
		return fmt.Errorf("not object ids: %q and %q", base, tip)
	}
	args := append([]string{
		"-c", "core.quotePath=true", "-c", "diff.suppressBlankEmpty=false", "diff-tree", "-r", "--patch", "--full-index",
		"--no-renames", "--no-ext-diff", "--no-textconv", "--ignore-submodules=none", "--indent-heuristic",
	}, flags...)
	return r.git(append(args, base, tip, "--")...).stream(ctx, read)
}

// PatchID returns what git patch-id --verbatim makes of the change from base
// to tip, or "" if there is none. A clean rebase keeps it; another byte in an
// added line, white space included, does not.
func (r *Repo) PatchID(ctx context.Context, base, tip string) (id string, err error) {
	err = r.patch(ctx, base, tip, func(patch io.Reader) error {
		sum := r.git("patch-id", "--verbatim")
		sum.stdin = &nulEscaper{source: patch}
		line, err := sum.line(ctx)
		id, _, _ = strings.Cut(line, " ")
		return err
	})
	return id, err
}

// A nulEscaper rewrites NUL bytes, at which git patch-id stops reading a line.
type nulEscaper struct {
	source  io.Reader
	pending []byte
	err     error
}

func (e *nulEscaper) Read(p []byte) (int, error) {
	if len(e.pending) == 0 && e.err == nil {
		var n int
		n, e.err = e.source.Read(p)
		e.pending = bytes.ReplaceAll(bytes.ReplaceAll(p[:n], []byte{1}, []byte{1, 1}), []byte{0}, []byte{1, 2})
	}
	n := copy(p, e.pending)
	if e.pending = e.pending[n:]; len(e.pending) > 0 {
		return n, nil
	}
	return n, e.err
}
