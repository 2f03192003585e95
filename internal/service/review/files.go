package review

import (
	"fmt"
	"net/http"

	"example.com/git-escrow/internal/ledger"
)

type filesView struct {
	*ledger.Record
	Files []fileName
	Pager pager
}

type fileName struct {
	piece
	Index, Findings int
}

// filesPage lists the files of an action, as a way into a long diff.
func (s *Server) filesPage(v *request) error {
	chosen, err := s.selectionOf(v, v.FormValue("id"))
	if err != nil {
		return err
	}
	r := chosen.subject
	preview, err := s.b.Preview(v.Context(), r)
	if err != nil {
		return err
	}
	o, err := s.outline(v.Context(), r, preview)
	if err != nil {
		return err
	} else if o.unlisted != nil {
		return o.unlisted
	}
	from := min(v.number("skip"), len(o.pieces))
	to, view := min(from+namesPerPage, len(o.pieces)), filesView{Record: r}
	for i, p := range o.pieces[from:to] {
		if !p.isText {
			view.Files = append(view.Files, fileName{p, from + i, len(p.findings)})
		}
	}
	if from > 0 {
		view.Pager.Previous = fmt.Sprintf("files?id=%s&skip=%d", r.ID, max(0, from-namesPerPage))
	}
	if to < len(o.pieces) {
		view.Pager.Note, view.Pager.Next = count(len(o.pieces)-to, "more file"), fmt.Sprintf("files?id=%s&skip=%d", r.ID, to)
	}
	return v.render(http.StatusOK, "files", "Files of "+r.Short(), view)
}
