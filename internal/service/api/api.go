// Package api lets an approver work from their own machine: a small JSON API,
// described in openapi.yaml, and its client. Each request is signed with the
// approver's key, and passes are signed where that key is.
package api

import (
	"errors"
	"fmt"
	"net/http"
	"time"

	"example.com/git-escrow/attest"
	"example.com/git-escrow/internal/approvers"
	"example.com/git-escrow/internal/boundary"
	"example.com/git-escrow/internal/display"
	"example.com/git-escrow/internal/facts"
	"example.com/git-escrow/internal/ledger"
)

// Prefix starts every path of this version of the API.
const Prefix = "/api/v1/"

// An action is what "status --json" prints, with the rest of what a pass binds.
type action struct {
	display.Summary
	With    []string `json:"with,omitempty"`
	Policy  string   `json:"policy"`
	Changes []string `json:"changes,omitempty"`
	// LeftToPusher marks a held push that is approved, and lands when it is made again.
	LeftToPusher bool `json:"left_to_pusher,omitempty"`
	// Destination is what an approval could allow for the rest of the task.
	Destination string `json:"destination,omitempty"`
}

// record rebuilds as much of a record as it takes to print it and to draft its pass.
func (a action) record() (*ledger.Record, error) {
	r := &ledger.Record{
		ID: a.ID, State: a.State, Reason: a.Reason, Error: a.Error, Task: a.Task, Group: a.Group, Labels: a.Labels,
		Action:   ledger.Action{Kind: a.Kind, Actor: a.Actor, Repo: a.Repo, Target: a.Target, From: a.From, Content: a.Content, With: a.With},
		Decision: facts.Decision{Verdict: a.Verdict, Findings: a.Findings},
		Policy:   a.Policy, Changes: a.Changes, Approvers: a.Approvers, Receipt: a.Receipt, Notes: a.Notes, LeftToPusher: a.LeftToPusher,
		ProposedAt: a.ProposedAt, AdmittedAt: a.AdmittedAt, DispatchedAt: a.DispatchedAt, EndedAt: a.EndedAt,
	}
	if !isHex(a.ID, 16) || r.Digest() != a.Digest {
		return nil, fmt.Errorf("the server's action %.16q does not match its digest; check that both ends run the same git-escrow", a.ID)
	}
	return r, nil
}

type actionList struct {
	Task    string   `json:"task,omitempty"`
	Actions []action `json:"actions"`
	More    bool     `json:"more,omitempty"`
}

type approver struct {
	Name    string    `json:"name"`
	Now     time.Time `json:"now"`
	PassTTL int64     `json:"pass_ttl_ms"`
	Gates   string    `json:"gates,omitempty"` // the keys whose attestations the service trusts
}

type approval struct {
	Passes           []attest.Pass `json:"passes"`
	AllowDestination bool          `json:"allow_destination,omitempty"`
	Reason           string        `json:"reason,omitempty"`
}

type dismissal struct {
	Reason string `json:"reason"`
	Whole  bool   `json:"whole,omitempty"`
}

type patch struct {
	Patch   []byte   `json:"patch"`
	LeftOut []string `json:"left_out,omitempty"`
}

type link struct {
	Path string `json:"path"`
}

// A problem is the body of every answer that is not a success.
type problem struct {
	Code    string  `json:"code"`
	Message string  `json:"message"`
	Action  *action `json:"action,omitempty"` // for the code "ended"

	status int
}

func (p *problem) Error() string { return p.Message }

// causes are the errors that keep their meaning on the way to a client.
var causes = []struct {
	err    error
	code   string
	status int
}{
	{approvers.ErrNotAnApprover, "not_an_approver", http.StatusForbidden},
	{approvers.ErrOutOfScope, "out_of_scope", http.StatusForbidden},
	{boundary.ErrNewFindings, "changed", http.StatusConflict},
	{ledger.ErrNotFound, "not_found", http.StatusNotFound},
}

// Unwrap returns the boundary's own error, so that callers treat both alike.
func (p *problem) Unwrap() error {
	if p.Action != nil {
		if r, err := p.Action.record(); err == nil {
			return &boundary.Ended{Record: r}
		}
	}
	for _, cause := range causes {
		if cause.code == p.Code {
			return cause.err
		}
	}
	return nil
}

func (s *service) problemOf(err error) *problem {
	p := &problem{Code: "failed", Message: err.Error(), status: http.StatusUnprocessableEntity}
	var ended *boundary.Ended
	if errors.As(err, &p) {
		return p
	} else if errors.As(err, &ended) {
		p.Code, p.status, p.Action = "ended", http.StatusConflict, &s.list(ended.Record).Actions[0]
	}
	for _, cause := range causes {
		if errors.Is(err, cause.err) {
			p.Code, p.status = cause.code, cause.status
		}
	}
	return p
}

func badRequest(format string, args ...any) error {
	return &problem{Code: "bad_request", Message: fmt.Sprintf(format, args...), status: http.StatusBadRequest}
}
