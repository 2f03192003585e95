package git

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"io"
	"strings"
)

// An Edit sets one path of a tree, or with an empty Mode removes it.
type Edit struct {
	Path, Mode string
	// The content is the object ID, or if that is empty, Content.
	ID      string
	Content *io.SectionReader
}

// A Draft is a commit to be made.
type Draft struct {
	Parent   string // empty for none
	Identity string // "NAME <ADDRESS> TIME ZONE"; empty for a fixed one
	Message  string
	Edits    []Edit
}

// Compose writes a commit, with no filter and no ref, and returns its id.
// Removals are made before the other edits.
func (r *Repo) Compose(ctx context.Context, d Draft) (string, error) {
	script, feed := io.Pipe()
	defer script.Close()
	go func() { feed.CloseWithError(d.write(bufio.NewWriterSize(feed, 64<<10))) }()
	compose := r.git("-c", "core.compression=0", "-c", "core.protectNTFS=false", "-c", "fastimport.unpackLimit=0",
		"fast-import", "--quiet", "--done", "--depth=0")
	compose.stdin = script
	return compose.line(ctx)
}

func (d Draft) write(w *bufio.Writer) error {
	identity := cmp.Or(d.Identity, "git-escrow <git-escrow@localhost> 0 +0000")
	fmt.Fprintf(w, "commit refs/draft\nmark :1\ncommitter %s\ndata %d\n%s\n", identity, len(d.Message), d.Message)
	if d.Parent != "" {
		fmt.Fprintf(w, "from %s\n", d.Parent)
	}
	for _, edit := range d.Edits {
		if edit.Mode == "" {
			fmt.Fprintf(w, "D %s\n", importPath(edit.Path))
		}
	}
	for _, edit := range d.Edits {
		if edit.Mode == "" {
			continue
		}
		fmt.Fprintf(w, "M %s %s %s\n", edit.Mode, cmp.Or(edit.ID, "inline"), importPath(edit.Path))
		if edit.ID == "" {
			size := edit.Content.Size()
			fmt.Fprintf(w, "data %d\n", size)
			if _, err := io.CopyN(w, io.NewSectionReader(edit.Content, 0, size), size); err != nil {
				return fmt.Errorf("cannot read %q: %w", edit.Path, err)
			}
			fmt.Fprintln(w)
		}
	}
	fmt.Fprint(w, "\nget-mark :1\nreset refs/draft\n\ndone\n")
	return w.Flush()
}

var importEscapes = strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`)

func importPath(path string) string { return `"` + importEscapes.Replace(path) + `"` }
