package change

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"example.com/git-escrow/internal/facts/secrets"
	"example.com/git-escrow/internal/git"
)

// Patch writes the change from base to tip as a patch that git apply takes.
// The patch holds raw bytes, and is for a file or a pipe.
//
// It leaves out each file whose part would show a secret, in any line or in
// its name, and returns their paths. Guesses do not count as secrets here, as
// the patch is how a person takes over the work.
func Patch(ctx context.Context, repo *git.Repo, base, tip string, o Options, w io.Writer) (leftOut []string, err error) {
	r := newReader(ctx, repo, o)
	defer r.close()
	trees, err := r.treesOf([]string{base, tip})
	if err != nil {
		return nil, err
	}
	differences, err := r.comparer.Compare(git.Comparison{Before: trees[0], After: trees[1]})
	if err != nil {
		return nil, o.explain(err)
	}
	withheld := map[string]bool{}
	for _, d := range differences {
		path, _ := r.name(d.Path, 0, "path")
		shows, err := r.showsSecret(d)
		if err != nil {
			return nil, err
		} else if !isFolder(d) && (shows || path != d.Path) {
			withheld[d.Path], leftOut = true, append(leftOut, path)
		}
	}
	return leftOut, repo.Patch(ctx, trees[0], trees[1], func(patch io.Reader) error { return copyWithout(w, patch, withheld) })
}

// showsSecret reports whether a file's part of a patch could hold a secret. To
// be safe it takes a secret anywhere in either version for one.
func (r *reader) showsSecret(d git.Difference) (shows bool, err error) {
	for _, entry := range []git.Entry{d.After, d.Before} {
		if shows || !hasContent(entry) || d.Before.ID == d.After.ID {
			continue
		}
		b, err := r.blob(entry.ID)
		if err == nil {
			err = r.scan(nil, b, secrets.Scanner{Known: r.Known, Path: d.Path}, func(m secrets.Match) { shows = shows || !m.Weak })
		}
		if err != nil {
			return false, err
		}
	}
	return shows, nil
}

// copyWithout copies a patch, less the parts of some paths.
func copyWithout(w io.Writer, patch io.Reader, withheld map[string]bool) error {
	in, out := bufio.NewReaderSize(patch, 1<<20), bufio.NewWriter(w)
	for keep, atStart := true, true; ; {
		line, err := in.ReadSlice('\n')
		if atStart && bytes.HasPrefix(line, []byte("diff --git ")) {
			path, ok := git.PatchedPath(strings.TrimSuffix(string(line), "\n"))
			if !ok {
				return fmt.Errorf("cannot read a header of git's patch: %q", secrets.Redact(string(line[:min(len(line), 200)])))
			}
			keep = !withheld[path]
		}
		if keep {
			if _, err := out.Write(line); err != nil {
				return err
			}
		}
		if errors.Is(err, io.EOF) {
			return out.Flush()
		} else if atStart = err == nil; !atStart && !errors.Is(err, bufio.ErrBufferFull) {
			return err
		}
	}
}
