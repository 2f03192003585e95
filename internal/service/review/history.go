package review

import (
	"fmt"
	"net/http"
	"strings"

	"example.com/git-escrow/attest"
	"example.com/git-escrow/internal/facts"
	"example.com/git-escrow/internal/ledger"
)

const entriesPerPage = 50

type historyView struct {
	Entries []historyRow
	Pager   pager
}

type historyRow struct {
	*ledger.Entry
	Linked   bool // whether its action is on record
	Attested bool
}

func (s *Server) historyPage(v *request) error {
	var view historyView
	span := ledger.Span{Before: int64(v.number("before")), Newest: true}
	err := s.b.Ledger().Entries(v.Context(), span, func(e *ledger.Entry) error {
		if len(view.Entries) == entriesPerPage {
			view.Pager.Next = fmt.Sprintf("history?before=%d", e.Index+1)
			return ledger.ErrStop
		}
		view.Entries = append(view.Entries, historyRow{
			Entry: e, Linked: isID(e.Action) && e.Event != ledger.Observed,
			Attested: e.Receipt != "" && e.Kind == facts.KindPush && (e.Event == string(ledger.Released) || e.Action == ""),
		})
		return nil
	})
	if err != nil {
		return err
	}
	if span.Before > 0 {
		view.Pager.Previous = fmt.Sprintf("history?before=%d", span.Before+entriesPerPage)
	}
	return v.render(http.StatusOK, "history", "History", view)
}

type attestationView struct {
	*attest.Attestation
	Of         *ledger.Record // nil for a review of what had landed already
	Checkpoint []string
}

// attestationPage shows an attestation once its signature is checked, or sends its bundle.
func (s *Server) attestationPage(v *request) error {
	id := v.FormValue("receipt")
	if !isID(id) {
		return refuse(http.StatusNotFound, "there is no such receipt")
	}
	receipt, err := s.b.Ledger().Receipt(v.Context(), id)
	if err != nil {
		return err
	} else if len(receipt.Bundle) == 0 {
		return refuse(http.StatusNotFound, "that receipt has no attestation; only a push gets one")
	}
	var view attestationView
	if view.Attestation, err = attest.VerifyWith(receipt.Bundle, s.b.Approvers().Keys.Trusted()...); err != nil {
		return fmt.Errorf("the attestation does not verify with escrow's keys: %w; run \"git escrow log verify\"", err)
	}
	if v.Form.Has("download") {
		v.w.Header().Set("Content-Type", "application/json")
		v.w.Header().Set("Content-Disposition", fmt.Sprintf(`attachment; filename="%.8s.sigstore.json"`, id))
		_, _ = v.w.Write(receipt.Bundle)
		return nil
	}
	view.Of, _ = s.b.Ledger().Record(v.Context(), receipt.Action) // it only adds a link and a state
	view.Checkpoint = strings.Split(strings.TrimSpace(view.Predicate.Checkpoint), "\n")
	return v.render(http.StatusOK, "attestation", "Attestation "+id[:min(8, len(id))], view)
}
