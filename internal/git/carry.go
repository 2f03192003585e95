package git

import (
	"context"
	"errors"
	"io"
	"strings"
)

// A Span is the objects that Wants reach and Haves do not. Both hold ids.
type Span struct{ Wants, Haves []string }

func (s Span) input() io.Reader {
	var lines strings.Builder
	for _, id := range s.Wants {
		lines.WriteString(id + "\n")
	}
	for _, id := range s.Haves {
		lines.WriteString("^" + id + "\n")
	}
	return strings.NewReader(lines.String())
}

// PresentObjects returns those of the ids that the repository has.
func (r *Repo) PresentObjects(ctx context.Context, ids []string) ([]string, error) {
	if len(ids) == 0 {
		return nil, nil
	}
	check := r.git("cat-file", "--batch-check=%(objectname)", "--buffer")
	check.stdin = Span{Wants: ids}.input()
	out, err := check.output(ctx)
	var present []string
	for line := range strings.SplitSeq(string(out), "\n") {
		if IsID(line) {
			present = append(present, line)
		}
	}
	return present, err
}

// PackSpan writes a pack that holds a span and needs nothing else to be read.
func (r *Repo) PackSpan(ctx context.Context, s Span, w io.Writer) error {
	pack := r.git("pack-objects", "--revs", "--stdout", "--quiet", "--delta-base-offset")
	pack.stdin, pack.stdout = s.input(), w
	return pack.run(ctx)
}

// Old histories have these faults, which harm nobody.
const harmlessFaults = "zeroPaddedFilemode=ignore,badTimezone=ignore,badDate=ignore,zeroPaddedDate=ignore," +
	"missingEmail=ignore,badEmail=ignore,badName=ignore,missingNameBeforeEmail=ignore,missingSpaceBeforeEmail=ignore," +
	"missingSpaceBeforeDate=ignore,missingTaggerEntry=ignore,badFilemode=ignore"

// AcceptPack stores a pack if each object in it is well formed and has all
// that it refers to. For a partial clone, only the first is checked.
func (r *Repo) AcceptPack(ctx context.Context, pack io.Reader, partial bool) error {
	check := "--strict=" + harmlessFaults
	if partial {
		check = "--fsck-objects"
	}
	accept := r.git("index-pack", "--stdin", check)
	accept.stdin = pack
	return accept.run(ctx)
}

// CopySpan gives another repository a span of this one, checked as by AcceptPack.
func (r *Repo) CopySpan(ctx context.Context, s Span, to *Repo, partial bool) error {
	pack := r.git("pack-objects", "--revs", "--stdout", "--quiet", "--delta-base-offset", "--non-empty")
	pack.stdin = s.input()
	return pack.stream(ctx, func(out io.Reader) error {
		first := make([]byte, 1)
		if _, err := io.ReadFull(out, first); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		return to.AcceptPack(ctx, io.MultiReader(strings.NewReader(string(first)), out), partial)
	})
}

// SpanCommits returns the commits of a span, each with its parents.
func (r *Repo) SpanCommits(ctx context.Context, s Span) (map[string][]string, error) {
	commits := map[string][]string{}
	if len(s.Wants) == 0 {
		return commits, nil
	}
	list := r.git("rev-list", "--parents", "--stdin")
	list.stdin = s.input()
	out, err := list.output(ctx)
	for line := range strings.Lines(string(out)) {
		ids := strings.Fields(line)
		commits[ids[0]] = ids[1:]
	}
	return commits, err
}
