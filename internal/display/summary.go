package display

import (
	"time"

	"example.com/git-escrow/internal/facts"
	"example.com/git-escrow/internal/ledger"
	"example.com/git-escrow/internal/queue"
	"example.com/git-escrow/internal/text"
)

// A Summary is an action as programs read it. Its JSON is a promise: add fields,
// and never rename or remove one.
type Summary struct {
	ID       string          `json:"id"`
	Kind     facts.Kind      `json:"kind"`
	State    ledger.State    `json:"state"`
	Task     string          `json:"task"`
	Findings []facts.Finding `json:"findings"`

	Verdict facts.Verdict `json:"verdict"`
	Reason  string        `json:"reason,omitempty"`
	Error   string        `json:"error,omitempty"`
	Actor   facts.Actor   `json:"actor"`
	Repo    text.Raw      `json:"repo"`
	Target  text.Raw      `json:"target"`
	From    string        `json:"from"`
	Content string        `json:"content"`
	Digest  string        `json:"digest"`
	Group   string        `json:"group,omitempty"`
	Labels  []string      `json:"labels,omitempty"`

	Approvers []string      `json:"approvers,omitempty"`
	Deferred  bool          `json:"deferred,omitempty"` // it has landed, and its findings wait for the merge
	Into      text.Raw      `json:"into,omitempty"`     // the branch that a pull request would be merged into
	Receipt   string        `json:"receipt,omitempty"`
	Notes     []ledger.Note `json:"notes,omitempty"`

	// These two are in a list of the queue.
	TaskInfo *queue.TaskInfo `json:"task_info,omitempty"`
	Outlook  *queue.Outlook  `json:"outlook,omitempty"`

	ProposedAt   time.Time `json:"proposed_at"`
	AdmittedAt   time.Time `json:"admitted_at,omitzero"`
	DispatchedAt time.Time `json:"dispatched_at,omitzero"`
	EndedAt      time.Time `json:"ended_at,omitzero"`
}

// Summaries returns records without what is escrow's own business. It is never nil.
func Summaries(records []*ledger.Record) []Summary {
	all := make([]Summary, len(records))
	for i, r := range records {
		all[i] = Summary{
			ID: r.ID, Kind: r.Kind, State: r.State, Task: r.Task, Findings: r.Findings,
			Verdict: r.Verdict, Reason: r.Reason, Error: r.Error, Actor: r.Actor,
			Repo: r.Repo, Target: r.Target, From: r.From, Content: r.Content, Digest: r.Digest(), Group: r.Group, Labels: r.Labels,
			Approvers: r.Approvers, Receipt: r.Receipt, Notes: r.Notes, Deferred: r.Deferred && r.State == ledger.Released, Into: r.Into,
			ProposedAt: r.ProposedAt, AdmittedAt: r.AdmittedAt, DispatchedAt: r.DispatchedAt, EndedAt: r.EndedAt,
		}
	}
	return all
}

// Listed is Summaries for the items of a queue.
func Listed(items []queue.Item) []Summary {
	all := make([]Summary, len(items))
	for i, item := range items {
		all[i] = Summaries([]*ledger.Record{item.Record})[0]
		all[i].TaskInfo, all[i].Outlook = item.TaskInfo, item.Outlook
	}
	return all
}
