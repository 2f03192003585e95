package git

import (
	"bytes"
	"context"
	"encoding/binary"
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

// mostLoose is how many objects are stored one by one. Each pack slows every
// later git, while loose objects are gathered by git's own housekeeping.
const mostLoose = 1000

// CopySpan gives another repository a span of this one, checked as by AcceptPack.
func (r *Repo) CopySpan(ctx context.Context, s Span, to *Repo, partial bool) error {
	pack := r.git("pack-objects", "--revs", "--stdout", "--quiet", "--delta-base-offset", "--non-empty")
	pack.stdin = s.input()
	return pack.stream(ctx, func(out io.Reader) error {
		header := make([]byte, 12)
		if _, err := io.ReadFull(out, header); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		whole := io.MultiReader(bytes.NewReader(header), out)
		if binary.BigEndian.Uint32(header[8:]) > mostLoose {
			return to.AcceptPack(ctx, whole, partial)
		}
		unpack := to.git("-c", "core.fsync=loose-object", "-c", "core.fsyncMethod=batch", "unpack-objects", "-q")
		if !partial { // there, what an object refers to may be missing
			unpack.args = append(unpack.args, "--strict="+harmlessFaults)
		}
		unpack.stdin = whole
		return unpack.run(ctx)
	})
}

// SpanObjects returns the objects of a span, each with a path that it has there.
func (r *Repo) SpanObjects(ctx context.Context, s Span) (map[string]string, error) {
	objects := map[string]string{}
	if len(s.Wants) == 0 {
		return objects, nil
	}
	list := r.git("rev-list", "--objects", "--missing=allow-any", "--stdin")
	list.stdin = s.input()
	out, err := list.output(ctx)
	for line := range strings.Lines(string(out)) {
		id, path, _ := strings.Cut(strings.TrimSuffix(line, "\n"), " ")
		objects[id] = path
	}
	return objects, err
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
