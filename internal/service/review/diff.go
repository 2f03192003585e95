package review

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"example.com/git-escrow/internal/boundary"
	"example.com/git-escrow/internal/display"
	"example.com/git-escrow/internal/facts"
	"example.com/git-escrow/internal/facts/change"
	"example.com/git-escrow/internal/git"
	"example.com/git-escrow/internal/ledger"
)

// A page of a diff ends at whichever of these it reaches first.
const (
	piecesPerPage = 20
	linesPerPage  = 1500
	bytesPerPage  = 256 << 10

	namesPerPage = 500
	rowsAbove    = 10 // of a line that a link leads to
)

// A cursor is where a page of a diff starts: in a piece, at a row or a little above a line.
type cursor struct{ piece, row, line int }

type diffPage struct {
	Parts   []*part
	Skipped string // what earlier pages have
	Left    string // what later pages have
	Next    string // the query of the next page

	anchors     map[string]bool
	rows, bytes int
}

// A part is as much of a piece as one page has.
type part struct {
	piece
	Index           int
	IsText, IsReply bool
	Mode, Summary   string
	Added, Removed  int
	Notes           []note // findings that have no line here
	Rows            []row
	Resumed, Cut    bool
}

// A note is a finding at its place.
type note struct {
	facts.Finding
	Anchor string
}

var errPageFull = errors.New("the page is full")

func (p *diffPage) full() bool { return p.rows >= linesPerPage || p.bytes >= bytesPerPage }

func (s *Server) diffPage(ctx context.Context, r *ledger.Record, preview *boundary.Preview, o *outline, at cursor) (diffPage, error) {
	page := diffPage{anchors: map[string]bool{}}
	if at.piece >= len(o.pieces) {
		at = cursor{}
	}
	next, end := at, min(len(o.pieces), at.piece+piecesPerPage)
	add := func(d change.FileDiff, rows []row) error {
		shown := newPart(o.pieces[next.piece], next.piece, d)
		if next = page.add(r, shown, rows, next); page.full() {
			return errPageFull
		}
		return nil
	}
	var err error
	for err == nil && next.piece < end && o.pieces[next.piece].isText {
		content := preview.Text
		if o.pieces[next.piece].isReply {
			content = preview.Reply
		}
		err = add(change.FileDiff{}, textRows(content))
	}
	var files []change.File
	for _, p := range o.pieces[next.piece:end] {
		files = append(files, p.File)
	}
	if err == nil && len(files) > 0 {
		err = change.Hunks(ctx, preview.Repo, files, s.diffOptions(), func(d change.FileDiff) error {
			if o.pieces[next.piece].withheld {
				display.Withhold(&d)
			}
			return add(d, diffRows(d.Hunks))
		})
	}
	if err != nil && !errors.Is(err, errPageFull) {
		return diffPage{}, err
	}
	page.sayWhatIsMissing(o, next)
	return page, nil
}

func newPart(p piece, index int, d change.FileDiff) *part {
	shown := &part{piece: p, Index: index, IsText: p.isText, IsReply: p.isReply, Summary: d.Summary, Added: d.Added, Removed: d.Removed}
	names := map[string]string{git.ModeFile: "plain file", git.ModeExecutable: "executable", git.ModeSymlink: "symlink", git.ModeSubmodule: "submodule"}
	if p.OldMode != "" && p.NewMode != "" && p.OldMode != p.NewMode {
		shown.Mode = names[p.OldMode] + " becomes " + names[p.NewMode]
	} else if p.NewMode != git.ModeFile {
		shown.Mode = names[p.NewMode]
	}
	return shown
}

// add puts as many of a piece's rows on the page as fit, and returns where the next page starts.
func (p *diffPage) add(r *ledger.Record, shown *part, rows []row, at cursor) cursor {
	rowOfLine := map[int]int{}
	for i, row := range rows {
		if row.New > 0 && (len(shown.findings) > 0 || row.New == at.line) {
			rowOfLine[row.New] = i
		}
	}
	from := min(at.row, len(rows))
	if at.line > 0 {
		from = max(0, rowOfLine[at.line]-rowsAbove)
	}
	to, lang := from, languageOf(shown.Path)
	for ; to < len(rows) && !p.full(); to++ {
		rows[to].Code = code(rows[to].text, lang, rows[to].edited)
		p.rows, p.bytes = p.rows+1, p.bytes+len(rows[to].Code)
	}
	for _, i := range shown.findings {
		n := note{r.Findings[i], findingAnchor(r.ID, i)}
		if row, found := rowOfLine[n.Line]; found && from <= row && row < to {
			rows[row].Notes, p.anchors[n.Anchor] = append(rows[row].Notes, n), true
		} else if !found {
			shown.Notes, p.anchors[n.Anchor] = append(shown.Notes, n), true
		}
	}
	shown.Rows, shown.Resumed, shown.Cut = slices.Clone(rows[from:to]), from > 0, to < len(rows)
	if p.Parts = append(p.Parts, shown); shown.Cut {
		p.Left = "the last " + count(len(rows)-to, "line") + " of this one"
		return cursor{piece: at.piece, row: to}
	}
	return cursor{piece: at.piece + 1}
}

func (p *diffPage) sayWhatIsMissing(o *outline, next cursor) {
	if len(p.Parts) == 0 {
		return
	}
	first, last := p.Parts[0], p.Parts[len(p.Parts)-1]
	before := first.Index
	if before > 0 && o.pieces[0].isText {
		p.Skipped, before = "the summary", before-1
	}
	if before > 0 {
		p.Skipped = both(p.Skipped, count(before, "earlier file"))
	}
	if first.Resumed {
		p.Skipped = both(p.Skipped, "the start of this one")
	}
	if after := len(o.pieces) - last.Index - 1; after > 0 && o.pieces[len(o.pieces)-1].isReply {
		p.Left = both(p.Left, "the reply")
	} else if after > 0 {
		p.Left = both(p.Left, count(after, "more file"))
	}
	if p.Left != "" {
		p.Next = fmt.Sprintf("?at=%d&row=%d#change", next.piece, next.row)
	}
}

func both(first, second string) string {
	if first == "" {
		return second
	}
	return first + " and " + second
}
