package outbox

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"hash"
	"io"
	"maps"
	"mime"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"example.com/git-escrow/internal/facts"
	"example.com/git-escrow/internal/ledger"
	"example.com/git-escrow/internal/outbox/inspect"
	"example.com/git-escrow/internal/outbox/mcp"
	"example.com/git-escrow/internal/outbox/proxy"
	"example.com/git-escrow/internal/outbox/standin"
	"example.com/git-escrow/internal/text"
)

const stageVersion = 1

// A request is what will be sent, apart from the credential and the idempotency key.
type request struct {
	inspect.Request
	notes   notes
	message *mcp.Message // if it is for an MCP server
	grants  []string     // the nonces of those under which it is read

	// The rest is of its client, and is not staged.
	patience         time.Duration   // how long that waits for a person, which it does once
	present          context.Context // ends when that hangs up
	fetchesNeighbour bool            // it starts a fetch from the checkout's forge
	upload           io.Reader       // the messages of a stream
}

// notes are what only the task's own process knows about a request.
type notes struct {
	Checkout    text.Raw         `json:"checkout"`
	Mirror      bool             `json:"mirror"`  // the user's package settings name its host
	Exposed     bool             `json:"exposed"` // it held a known secret, so only a masked copy is kept
	Path        string           `json:"path"`    // shown instead of the real path, if that returns a known secret to its own host
	LearnedFrom string           `json:"learned_from"`
	Forge       *facts.ForgeCall `json:"forge"`
	HeadRepos   []string         `json:"head_repos"` // the remotes that have its head, as actions name them
	HeadBranch  string           `json:"head_branch"`
	After       string           `json:"after,omitempty"`   // the earlier staged write to its URL; part of the digest, so that this is a new action
	Repeats     string           `json:"repeats,omitempty"` // an earlier action for the same request, if this one is not a retry of it
	Told        facts.Told       `json:"told,omitzero"`
	Secrets     []string         `json:"secrets,omitempty"`    // the formats of those in its URL and headers
	StandIns    standin.Set      `json:"stand_ins,omitempty"`  // where the keys are kept that it logs in with
	Unbound     []string         `json:"unbound,omitempty"`    // those of them that its approval binds to its host
	Repository  string           `json:"repository,omitempty"` // the one that its approval lets tasks fetch; nothing is sent
	Model       string           `json:"model,omitempty"`      // why it does not pass as part of a conversation, if it is for the model's host
	MCP         *serverNotes     `json:"mcp,omitempty"`
	Tunnel      string           `json:"tunnel,omitempty"`
	HTTP2       bool             `json:"http2,omitempty"` // its client spoke that
}

// head is a staged request without its body.
type head struct {
	Version int                   `json:"version"`
	Method  string                `json:"method"`
	URL     text.Raw              `json:"url"`
	Header  map[string][]text.Raw `json:"header"`
	Notes   notes                 `json:"notes"`
}

// source is the URL as the record has it: with no query and no secret.
func (r *request) source() string { return r.Place().Origin().String() + r.shownPath() }

func (r *request) shownPath() string { return cmp.Or(r.notes.Path, inspect.MaskedPath(r.URL)) }

func (r *request) action(actor facts.Actor) ledger.Action {
	target, header := r.Method+" "+r.source(), r.Header
	if r.notes.Tunnel != "" { // an approval is for the client's next try
		target, header = target+"#"+r.notes.Tunnel, lasting(header)
	}
	return ledger.Action{Kind: facts.KindRequest, Actor: actor, Repo: r.notes.Checkout, Target: text.Raw(target + r.subject()), Content: r.digest(header, r.Body)}
}

// subject tells apart the messages to an MCP server, which all go to one URL.
func (r *request) subject() string {
	if r.notes.MCP == nil || r.notes.MCP.Subject == "" {
		return ""
	}
	return (&url.URL{Fragment: r.notes.MCP.Subject}).String()
}

// named reports whether the user's own settings name where the request goes, which may therefore be private.
func (r *request) named() bool { return r.notes.Mirror || r.notes.Model != "" || r.notes.MCP != nil }

func (r *request) digest(header http.Header, body []byte) string {
	sum := sha256.New()
	writeFields(sum, r.Method, r.URL.String(), fmt.Sprint(r.notes.Exposed, len(header))+r.notes.After)
	for _, name := range slices.Sorted(maps.Keys(header)) {
		writeFields(sum, name, fmt.Sprint(len(header[name])))
		writeFields(sum, header[name]...)
	}
	sum.Write(body)
	return hex.EncodeToString(sum.Sum(nil))
}

func writeFields(sum hash.Hash, fields ...string) {
	for _, field := range fields {
		fmt.Fprintf(sum, "%d:%s", len(field), field)
	}
}

// fingerprint is the same for a request and its retry, in which a client makes up
// a new date, trace id, multipart boundary, or id and session of MCP.
func (r *request) fingerprint(actor facts.Actor) string {
	header, body := lasting(r.Header), r.Body
	if r.message != nil && !r.notes.Exposed {
		header.Del(mcp.SessionHeader)
		body = r.message.Lasting()
	}
	if kind, params, _ := mime.ParseMediaType(header.Get("Content-Type")); params["boundary"] != "" {
		header.Set("Content-Type", kind)
		body = bytes.ReplaceAll(body, []byte("--"+params["boundary"]), []byte("--"))
	}
	action := r.action(actor)
	action.Content = r.digest(header, body)
	return action.Digest()
}

// lasting returns the headers that a client sends again as they were.
func lasting(header http.Header) http.Header {
	header = header.Clone()
	maps.DeleteFunc(header, func(name string, _ []string) bool { return volatile(name) })
	return header
}

func volatile(header string) bool {
	switch header = strings.ToLower(header); header {
	case "date", "user-agent", "accept-encoding", "baggage", "npm-session", "sec-websocket-key":
		return true
	}
	return slices.ContainsFunc([]string{"trace", "request-id", "correlation", "retry", "attempt"},
		func(word string) bool { return strings.Contains(header, word) })
}

// save writes the request into a stage.
func (r *request) save(dir string) error {
	h := head{Version: stageVersion, Method: r.Method, URL: text.Raw(r.URL.String()), Header: map[string][]text.Raw{}, Notes: r.notes}
	for name, values := range r.Header {
		for _, value := range values {
			h.Header[name] = append(h.Header[name], text.Raw(value))
		}
	}
	encoded, err := json.Marshal(h)
	return errors.Join(err,
		os.WriteFile(filepath.Join(dir, "request.json"), encoded, 0o600),
		os.WriteFile(filepath.Join(dir, "body"), r.Body, 0o600))
}

// load reads a record's request back from its stage.
func (d *Door) load(ctx context.Context, record *ledger.Record) (*request, error) {
	dir, err := d.boundary.Stages().Dir(ctx, record.Stage)
	if err != nil {
		return nil, err
	}
	r, err := loadFrom(dir)
	if err != nil {
		return nil, fmt.Errorf("cannot read the staged request: %w", err)
	}
	return r, nil
}

func loadFrom(dir string) (*request, error) {
	encoded, err := os.ReadFile(filepath.Join(dir, "request.json"))
	if err != nil {
		return nil, err
	}
	var h head
	if err := json.Unmarshal(encoded, &h); err != nil {
		return nil, err
	}
	if h.Version != stageVersion {
		return nil, fmt.Errorf("it has version %d, and this git-escrow reads version %d; upgrade", h.Version, stageVersion)
	}
	r := &request{Request: inspect.Request{Method: h.Method, Header: http.Header{}}, notes: h.Notes}
	for name, values := range h.Header {
		for _, value := range values {
			r.Header[name] = append(r.Header[name], string(value))
		}
	}
	if r.URL, err = url.Parse(string(h.URL)); err != nil {
		return nil, errors.New("its URL is damaged")
	}
	if r.Body, err = os.ReadFile(filepath.Join(dir, "body")); err == nil && r.notes.MCP != nil && r.notes.MCP.Subject != "" {
		r.message, err = mcp.Parse(r.Body, r.Header)
	}
	return r, err
}

// outgoing makes the request that goes on the wire.
func (r *request) outgoing(ctx context.Context) (*http.Request, error) {
	out, err := http.NewRequestWithContext(proxy.AllowPrivate(ctx, r.named()), r.Method, r.URL.String(), bytes.NewReader(r.Body))
	if err != nil {
		return nil, errors.New("the request cannot be put together")
	}
	out.Header = r.Header.Clone()
	if _, set := out.Header["User-Agent"]; !set {
		out.Header["User-Agent"] = []string{""} // or Go would add its own
	}
	if r.notes.HTTP2 {
		out.ProtoMajor, out.ProtoMinor = 2, 0
	}
	if r.upload != nil {
		out.Body, out.GetBody, out.ContentLength = io.NopCloser(r.upload), nil, -1
	}
	return out, nil
}
