package api

import (
	"bytes"
	"cmp"
	"context"
	_ "embed"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"

	"example.com/git-escrow/attest"
	"example.com/git-escrow/internal/boundary"
	"example.com/git-escrow/internal/display"
	"example.com/git-escrow/internal/ledger"
	"example.com/git-escrow/internal/queue"
)

//go:embed openapi.yaml
var description string

const (
	// A pass names each finding, and a unit may have many of both.
	mostBodyBytes = 16 << 20
	pageSize      = 500
)

// Options connect the API to the parts that it does not know.
type Options struct {
	// Patch writes an action's change for git apply, and returns the paths that it left out.
	Patch func(ctx context.Context, b *boundary.Boundary, r *ledger.Record, w io.Writer) ([]string, error)
	// Link returns the path and fragment of a one-time link to the review pages, for a key's holder.
	Link func(ctx context.Context, key attest.Verifier) (string, error)
}

type service struct {
	Options
	b *boundary.Boundary
}

// A call is a request from an approver.
type call struct {
	*http.Request
	name string
	key  attest.Verifier
	body []byte
}

// An operation returns a value to send as JSON, or a stream.
type operation func(*call) (any, error)

type stream func(io.Writer) error

func (s *service) operations() map[string]operation {
	return map[string]operation{
		"GET /api/v1/approver":              s.approver,
		"GET /api/v1/actions":               s.actions,
		"GET /api/v1/subjects/{id}":         s.subject,
		"GET /api/v1/actions/{id}/unit":     s.onUnit(s.unit),
		"GET /api/v1/actions/{id}/text":     s.onAction(s.text),
		"GET /api/v1/actions/{id}/patch":    s.onAction(s.patch),
		"POST /api/v1/actions/{id}/examine": s.onUnit(s.examine),
		"POST /api/v1/actions/{id}/approve": s.onUnit(s.approve),
		"POST /api/v1/actions/{id}/discard": s.onUnit(s.discard),
		"POST /api/v1/actions/{id}/note":    s.onUnit(s.note),
		"POST /api/v1/reviews":              s.review,
		"POST /api/v1/links":                s.link,
	}
}

// Handler serves the API. Mount it at Prefix.
func Handler(b *boundary.Boundary, o Options) http.Handler {
	s, mux := &service{o, b}, http.NewServeMux()
	for pattern, op := range s.operations() {
		mux.Handle(pattern, s.serve(op))
	}
	mux.Handle("/", s.serve(func(c *call) (any, error) {
		return nil, fmt.Errorf("the operation %s %.100q is %w; openapi.yaml lists them", c.Method, c.URL.Path, ledger.ErrNotFound)
	}))
	mux.HandleFunc("GET "+Prefix+"openapi.yaml", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/yaml")
		_, _ = io.WriteString(w, description)
	})
	return mux
}

func (s *service) serve(op operation) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		w.Header().Set("X-Content-Type-Options", "nosniff")
		w.Header().Set("Cache-Control", "no-store")
		var result any
		c, err := s.authenticate(w, r)
		if err == nil {
			result, err = op(c)
		}
		if err != nil {
			p := s.problemOf(err)
			if p.status == http.StatusUnauthorized {
				w.Header().Set("WWW-Authenticate", scheme)
			}
			w.WriteHeader(p.status)
			result = p
		}
		// An error from here on is the client's going away.
		if write, ok := result.(stream); ok {
			w.Header().Set("Content-Type", "application/x-ndjson")
			_ = write(w)
		} else {
			_ = json.NewEncoder(w).Encode(result)
		}
	}
}

func (s *service) authenticate(w http.ResponseWriter, r *http.Request) (*call, error) {
	if err := CheckHost(s.b.Settings().Review, r); err != nil {
		return nil, err
	}
	given, err := credentialOf(r)
	if err != nil {
		return nil, err
	}
	c := &call{Request: r}
	if c.key, err = given.approversKey(r, s.b.Approvers(), s.b.Ledger().Now()); err != nil {
		return nil, err
	}
	if c.name, err = s.b.Approvers().Identify(r.Context(), c.key); err != nil {
		return nil, err
	}
	if c.body, err = io.ReadAll(http.MaxBytesReader(w, r.Body, mostBodyBytes)); err != nil {
		return nil, badRequest("cannot read the request: %v", err)
	}
	return c, given.check(r, c.body, s.b.Store())
}

// onAction runs an operation on the action in the path, if the caller's scope has it.
func (s *service) onAction(op func(*call, *ledger.Record) (any, error)) operation {
	return func(c *call) (any, error) {
		r, err := s.b.Ledger().Record(c.Context(), c.PathValue("id"))
		if err == nil {
			err = s.b.Approvers().CheckScope(c.name, r)
		}
		if err != nil {
			return nil, err
		}
		return op(c, r)
	}
}

// onUnit is onAction for an operation that reaches all of the action's unit.
func (s *service) onUnit(op func(*call, *ledger.Record, []*ledger.Record) (any, error)) operation {
	return s.onAction(func(c *call, r *ledger.Record) (any, error) {
		unit, err := s.b.Unit(c.Context(), r)
		if err == nil {
			err = s.b.Approvers().CheckScope(c.name, unit...)
		}
		if err != nil {
			return nil, err
		}
		return op(c, r, unit)
	})
}

// isForeign reports whether a pass is not the caller's own.
func (c *call) isForeign(p attest.Pass) bool {
	return p.Key != c.key.ID() || p.Issuer != c.name || p.Role != attest.RolePerson
}

func (c *call) decode(into any) error {
	decoder := json.NewDecoder(bytes.NewReader(c.body))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(into); err != nil {
		return badRequest("the body is not what openapi.yaml describes: %v", err)
	}
	return nil
}

func (s *service) list(records ...*ledger.Record) actionList {
	list := actionList{Actions: make([]action, len(records))}
	for i, summary := range display.Summaries(records) {
		r := records[i]
		list.Actions[i] = action{Summary: summary, With: r.With, Policy: r.Policy, Changes: r.Changes, LeftToPusher: r.LeftToPusher, Destination: s.b.AllowableDestination(r)}
	}
	return list
}

func (s *service) approver(c *call) (any, error) {
	me := approver{Name: c.name, Now: s.b.Ledger().Now(), PassTTL: s.b.Settings().Approval.PassTTL.Milliseconds()}
	keys, err := s.b.Approvers().TrustedAtForge(c.Context())
	for _, key := range keys {
		me.Gates += string(key.Encode())
	}
	return me, err
}

func (s *service) actions(c *call) (any, error) {
	offset, err := strconv.ParseUint(cmp.Or(c.URL.Query().Get("offset"), "0"), 10, 31)
	all, notBool := strconv.ParseBool(cmp.Or(c.URL.Query().Get("all"), "false"))
	if err != nil || notBool != nil {
		return nil, badRequest("offset must be a number, and all must be true or false")
	}
	filter := ledger.Filter{States: ledger.Open, Limit: pageSize + 1, Offset: int(offset)}
	if all {
		filter.States = nil
	}
	records, err := s.b.Ledger().Records(c.Context(), filter)
	if err != nil {
		return nil, err
	}
	page := records[:min(pageSize, len(records))]
	items, err := queue.Items(c.Context(), s.b, page)
	queue.AddOutlooks(c.Context(), s.b, items)
	list := s.list(page...)
	list.More = len(records) > pageSize
	for i, item := range items {
		list.Actions[i].TaskInfo, list.Actions[i].Outlook = item.TaskInfo, item.Outlook
	}
	return list, err
}

func (s *service) subject(c *call) (any, error) {
	task, records, err := s.b.Find(c.Context(), c.PathValue("id"))
	if err != nil {
		return nil, err
	}
	list := s.list(records...)
	if task != nil {
		list.Task = task.ID
	}
	return list, nil
}

func (s *service) unit(_ *call, _ *ledger.Record, unit []*ledger.Record) (any, error) {
	return s.list(unit...), nil
}

func (s *service) examine(c *call, r *ledger.Record, _ []*ledger.Record) (any, error) {
	unit, err := s.b.Examine(c.Context(), r.ID)
	return s.list(unit...), err
}

func (s *service) text(c *call, r *ledger.Record) (any, error) {
	records := []*ledger.Record{r}
	if shown := c.URL.Query().Get("shown"); shown != "" && shown != boundary.Shown(records) {
		return nil, fmt.Errorf("%s: %w", r.Short(), boundary.ErrNewFindings)
	}
	return stream(func(w io.Writer) error {
		return display.Relay(w, func(p *display.Printer) error { return p.Actions(c.Context(), s.b, records) })
	}), nil
}

func (s *service) patch(c *call, r *ledger.Record) (any, error) {
	var content bytes.Buffer
	leftOut, err := s.Patch(c.Context(), s.b, r, &content)
	return patch{append([]byte{}, content.Bytes()...), leftOut}, err
}

func (s *service) approve(c *call, r *ledger.Record, _ []*ledger.Record) (any, error) {
	var given approval
	if err := c.decode(&given); err != nil {
		return nil, err
	}
	if len(given.Passes) == 0 || slices.ContainsFunc(given.Passes, c.isForeign) {
		return nil, badRequest("an approval needs passes that %q issued as a person, with the key that signed the request", c.name)
	}
	ctx := context.WithoutCancel(c.Context()) // a lost connection must not cut a release short
	unit, err := s.b.Submit(ctx, r.ID, given.Passes, given.Reason)
	if err == nil && given.AllowDestination {
		err = s.b.AllowDestinations(ctx, unit, c.name)
	}
	return s.list(unit...), err
}

func (s *service) discard(c *call, r *ledger.Record, _ []*ledger.Record) (any, error) {
	var given dismissal
	err := c.decode(&given)
	if ctx := context.WithoutCancel(c.Context()); err == nil && given.Whole {
		err = s.b.DiscardAll(ctx, []*ledger.Record{r}, c.name, given.Reason)
	} else if err == nil {
		err = s.b.Discard(ctx, r.ID, c.name, given.Reason)
	}
	if err != nil {
		return nil, err
	}
	return s.subject(c)
}

func (s *service) note(c *call, r *ledger.Record, _ []*ledger.Record) (any, error) {
	var given dismissal
	err := c.decode(&given)
	if err == nil {
		err = s.b.Note(c.Context(), r.ID, c.name, given.Reason)
	}
	if err != nil {
		return nil, err
	}
	return s.subject(c)
}

func (s *service) link(c *call) (any, error) {
	path, err := s.Link(c.Context(), c.key)
	return link{path}, err
}
