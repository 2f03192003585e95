package git

import (
	"context"
	"io"
	"strings"
)

// A Fetch says which of a remote's refs a mirror takes, under their own names.
type Fetch struct {
	Refs     []string  // full names, or patterns such as refs/*
	Except   []string  // patterns
	Progress io.Writer // gets git's meters; may be nil
}

// Mirror makes those refs of r equal the remote's. It keeps what arrives in
// packs, and does not check it with fsck: real histories have old flaws.
func (u *Upstream) Mirror(ctx context.Context, r *Repo, f Fetch) error {
	var specs strings.Builder
	for _, ref := range f.Refs {
		if ref == "HEAD" { // its objects alone: as a destination it would mean a branch
			specs.WriteString("HEAD\n")
		} else {
			specs.WriteString("+" + ref + ":" + ref + "\n")
		}
	}
	for _, ref := range f.Except {
		specs.WriteString("^" + ref + "\n")
	}
	settings := []string{
		"fetch.unpackLimit", "1", "fetch.fsckObjects", "false", "fetch.pruneTags", "false", "fetch.writeCommitGraph", "false",
		"fetch.showForcedUpdates", "false", "advice.fetchShowForcedUpdates", "false", "core.logAllRefUpdates", "false",
	}
	args := []string{"fetch", "--prune", "--no-tags", "--update-shallow", "--no-write-fetch-head", "--no-auto-gc", "--no-recurse-submodules", "--stdin"}
	if f.Progress != nil {
		args = append(args, "--progress")
	} else {
		args = append(args, "--quiet")
	}
	c := u.git(r, settings, append(args, "--", u.URL)...)
	c.stdin = strings.NewReader(specs.String())
	if f.Progress != nil {
		c.stderr = &lineWriter{each: func(line string, end byte) {
			if strings.Contains(line, "%") && !strings.Contains(line, " -> ") {
				_, _ = io.WriteString(f.Progress, strings.TrimSpace(strings.TrimPrefix(line, "remote: "))+string(end))
			}
		}}
	}
	return c.run(ctx)
}

// Borrowing returns a view of r that also reads another repository's objects,
// and tells a remote that it has what that repository's refs lead to.
func (r *Repo) Borrowing(other *Repo) *Repo {
	return &Repo{Dir: r.Dir, objects: r.ObjectDir(), alternates: []string{other.ObjectDir()}}
}

// CopyRefs gives the empty repository r the refs of from, and just the objects
// that they lead to. Each object is hashed afresh, so a damaged or forged one in
// a lender's folder cannot pass under another's id.
func (r *Repo) CopyRefs(ctx context.Context, from *Repo) error {
	refs, err := from.Refs(ctx)
	if err != nil || len(refs) == 0 {
		return err
	}
	pack, packed := io.Pipe()
	defer pack.Close()
	go func() {
		c := from.git("pack-objects", "--quiet", "--all", "--stdout", "--delta-base-offset")
		c.stdout = packed
		packed.CloseWithError(c.run(ctx))
	}()
	index := r.git("index-pack", "--stdin", "--check-self-contained-and-connected")
	index.stdin = pack
	if err := index.run(ctx); err != nil {
		return err
	}
	var updates []RefUpdate
	for name, id := range refs {
		updates = append(updates, RefUpdate{Ref: name, New: id})
	}
	return r.UpdateRefs(ctx, updates...)
}

// SetHead makes HEAD name a branch.
func (r *Repo) SetHead(ctx context.Context, ref string) error {
	return r.git("symbolic-ref", "--", "HEAD", ref).run(ctx)
}

// PackRefs puts all refs in one file, which is quicker to read.
func (r *Repo) PackRefs(ctx context.Context) error { return r.git("pack-refs", "--all").run(ctx) }

// MergePacks joins the small packs. It drops nothing, and leaves large packs alone.
func (r *Repo) MergePacks(ctx context.Context) error { return r.repack(ctx, "--geometric=2") }

// Compact leaves one pack, with just the objects that refs lead to.
func (r *Repo) Compact(ctx context.Context) error {
	if err := r.repack(ctx, "-a"); err != nil {
		return err
	}
	return r.git("prune").run(ctx)
}

func (r *Repo) repack(ctx context.Context, how string) error {
	if err := r.git("repack", "-d", "-n", "--quiet", "--no-write-bitmap-index", how).run(ctx); err != nil {
		return err
	}
	return r.PackRefs(ctx)
}

// A lineWriter hands on each line that is written to it, with the byte that
// ended it: a line feed, or the carriage return of a meter.
type lineWriter struct {
	each func(line string, end byte)
	line []byte
}

func (w *lineWriter) Write(p []byte) (int, error) {
	const longest = 4 << 10
	for _, b := range p {
		if b == '\n' || b == '\r' {
			w.each(string(w.line), b)
			w.line = w.line[:0]
		} else if len(w.line) < longest {
			w.line = append(w.line, b)
		}
	}
	return len(p), nil
}
