package outbox

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"time"

	"example.com/git-escrow/internal/config"
	"example.com/git-escrow/internal/facts"
	"example.com/git-escrow/internal/outbox/inspect"
	"example.com/git-escrow/internal/outbox/mcp"
	"example.com/git-escrow/internal/outbox/proxy"
)

// toolWait ends a call's wait for a person in time for its client, which gives up after a minute, to hear why.
const toolWait = 50 * time.Second

// serverNotes are what the task's process knows of a request to an MCP server.
type serverNotes struct {
	Server      mcp.Server        `json:"server"`
	Logins      []mcp.Logins      `json:"logins,omitempty"`
	Subject     string            `json:"subject,omitempty"`
	Annotations facts.Annotations `json:"annotations"`
	Fetches     bool              `json:"fetches,omitempty"`
}

// noteServer marks a request that is for one of the user's MCP servers.
func (p *Proxy) noteServer(r *request) {
	server := p.session.MCP.Find(r.URL)
	if server != nil && r.notes.Tunnel == "" && slices.Contains([]string{http.MethodPost, http.MethodGet, http.MethodDelete}, r.Method) {
		r.notes.MCP = &serverNotes{Server: *server, Logins: p.session.MCP.Logins}
		r.Header.Del("Accept-Encoding")
	}
}

// runningServers returns the MCP servers on loopback that answer now. The port of
// any other stays free inside, where the task may want to run that server itself.
func (p *Proxy) runningServers() config.Places {
	return slices.DeleteFunc(p.session.MCP.Places(), func(place config.Place) bool {
		if !place.Loopback() {
			return true
		}
		conn, err := net.DialTimeout("tcp", place.Address(), time.Second)
		return err != nil || conn.Close() != nil
	})
}

// offerServer says how to name an MCP server whose client has come to a stop at its first message.
func (p *Proxy) offerServer(r *request) {
	if r.notes.MCP != nil || !bytes.Contains(r.Body, []byte("protocolVersion")) {
		return
	}
	if m, err := mcp.Parse(r.Body, r.Header); err == nil && m.Opens() {
		p.journal.note(fmt.Sprintf("%s is no MCP server of yours, so all that goes there is held; if you trust it and it speaks Streamable HTTP, add [[mcp]] with url = %[1]q to %s",
			r.source(), p.door.boundary.Home().File()))
	}
}

// toServer answers a POST to an MCP server.
func (p *Proxy) toServer(w http.ResponseWriter, in *http.Request, r *request) (err error) {
	if r.Body, err = r.Content(p.door.boundary.Settings().Limits.RequestSize); errors.Is(err, inspect.ErrUnreadable) {
		return proxy.Refuse(http.StatusBadRequest, "%v", err)
	} else if err != nil {
		return err
	}
	// The server reads what was judged, and in the same character set.
	r.Header.Del("Content-Encoding")
	r.Header.Set("Content-Type", "application/json")
	var batch []json.RawMessage
	if json.Unmarshal(r.Body, &batch) == nil && len(batch) > 0 {
		return p.unbatch(w, in, r, batch)
	}
	return p.judgeMessage(w, in, r)
}

func (p *Proxy) judgeMessage(w http.ResponseWriter, in *http.Request, r *request) (err error) {
	if r.message, err = mcp.Parse(r.Body, r.Header); err != nil {
		r.message = nil
		return proxy.Refuse(http.StatusBadRequest, "the message to the MCP server cannot be judged: %v", err)
	}
	ctx, noted := in.Context(), r.notes.MCP
	if err := p.examine(ctx, r, in.Host); err != nil {
		return err
	} else if r.notes.Exposed {
		return p.readOrHold(ctx, w, r)
	}
	switch noted.Subject, r.patience = r.message.Subject(), min(r.patience, toolWait); r.message.Method {
	case mcp.ListTools:
		p.tools.Forget()
	case mcp.CallTool:
		var refused *proxy.Refusal
		if noted.Annotations, err = p.annotations(r); errors.As(err, &refused) { // after any other error, the tool is a write
			if refused.Status == http.StatusNotFound {
				r.message = nil // by this status the client knows to start a new session
			}
			return err
		}
		if !noted.Annotations.ReadOnly || !noted.Annotations.OpenWorld {
			return p.readOrHold(ctx, w, r)
		}
	}
	for _, address := range r.message.Addresses() {
		allowed, err := p.mayRead(ctx, address)
		if noted.Fetches = !allowed; err != nil {
			return err
		} else if !allowed {
			break
		}
	}
	return p.readOrHold(ctx, w, r)
}

// annotations returns what a server says of the tool that a request calls.
func (p *Proxy) annotations(r *request) (facts.Annotations, error) {
	ctx, cancel := context.WithTimeout(p.ctx, toolWait) // other calls may wait for the same list
	defer cancel()
	return p.tools.Annotations(r.URL.String(), p.door.clientLike(r, func(own *request) (*http.Response, error) { return p.lookUp(ctx, own) }), volatile)
}

// clientLike returns a client whose requests go where this one does, and log in as it does.
func (d *Door) clientLike(r *request, send func(*request) (*http.Response, error)) *mcp.Client {
	return &mcp.Client{
		Like: r.message, Header: r.Header, Limit: int(d.boundary.Settings().Limits.RequestSize),
		Send: func(method string, header http.Header, body []byte) (*http.Response, error) {
			own := &request{Request: inspect.Request{Method: method, URL: r.URL, Header: header, Body: body}, notes: r.notes}
			own.notes.MCP = &serverNotes{Server: r.notes.MCP.Server, Logins: r.notes.MCP.Logins}
			return send(own)
		},
	}
}

// lookUp sends a request of escrow's own, if the task could have sent it as a read.
func (p *Proxy) lookUp(ctx context.Context, r *request) (*http.Response, error) {
	counted, err := p.count(ctx, r)
	if err != nil {
		return nil, err
	}
	defer counted.charge.Release()
	if decision, err := p.judge(ctx, r); err != nil || decision.Verdict != facts.Allow {
		return nil, errors.Join(err, errors.New("it is not a read"))
	}
	if err := p.journal.add(eventRead, r); err != nil {
		return nil, err
	}
	reply, _, err := p.send(ctx, counted)
	if err != nil {
		return nil, err
	}
	if err = p.checkSignedIn(r, reply.StatusCode); reply.StatusCode == http.StatusNotFound && r.Header.Get(mcp.SessionHeader) != "" {
		err = proxy.Refuse(http.StatusNotFound, "the server has ended the session")
	}
	if err != nil {
		reply.Body.Close()
		return nil, err
	}
	return reply, nil
}

// unbatch judges and sends each member of a batch by itself. None waits for a person.
func (p *Proxy) unbatch(w http.ResponseWriter, in *http.Request, r *request, batch []json.RawMessage) error {
	for _, member := range batch {
		if _, err := mcp.Parse(member, r.Header); err != nil {
			return proxy.Refuse(http.StatusBadRequest, "a message in the batch cannot be judged: %v", err)
		}
	}
	limit := p.door.boundary.Settings().Limits.RequestSize
	var answers []json.RawMessage
	room := int(limit)
	for _, member := range batch {
		one, noted, heard := *r, *r.notes.MCP, &recorder{header: http.Header{}, room: room}
		one.Body, one.Header, one.notes.MCP, one.patience = member, r.Header.Clone(), &noted, 0
		if err := p.judgeMessage(heard, in, &one); err != nil {
			answerError(heard, &one, err)
		}
		if one.message, _ = mcp.Parse(member, r.Header); !one.message.Asks() {
			continue
		}
		answer := heard.Bytes()
		if mcp.Streams(heard.header) {
			answer, _ = (&mcp.Events{Limit: int(limit)}).Answer(heard, func(json.RawMessage, string) {})
		}
		if heard.status != http.StatusOK || !json.Valid(answer) {
			answer = one.message.Stop("escrow: the server answered " + statusLine(heard.status) + " with no result")
		}
		answers, room = append(answers, answer), room-len(answer)
	}
	if answers == nil {
		w.WriteHeader(http.StatusAccepted)
		return nil
	}
	content, err := json.Marshal(answers)
	if err == nil {
		answerAs(w, http.StatusOK, "application/json", string(content))
	}
	return err
}

// A recorder keeps the answer to one member of a batch.
type recorder struct {
	bytes.Buffer
	header       http.Header
	status, room int
}

func (r *recorder) Header() http.Header    { return r.header }
func (r *recorder) WriteHeader(status int) { r.status = status }
func (*recorder) Flush()                   {}

func (r *recorder) Write(piece []byte) (int, error) {
	if r.Len()+len(piece) > r.room {
		return 0, io.ErrShortWrite
	}
	return r.Buffer.Write(piece)
}

// describeMessage returns the facts of a request to an MCP server, or nil for any other.
func describeMessage(r *request) *facts.MCP {
	noted := r.notes.MCP
	if noted == nil {
		return nil
	}
	found := &facts.MCP{Server: noted.Server.Name, Annotations: noted.Annotations, Fetches: noted.Fetches}
	if m, err := mcp.Parse(r.Body, r.Header); err == nil && r.Method == http.MethodPost {
		m.Describe(found)
	}
	return found
}

// showMessage names a staged message's server, tool and arguments.
func showMessage(out io.Writer, r *request) {
	if r.message == nil || r.message.Tool == "" {
		return
	}
	said, claim := r.notes.MCP.Annotations, "may change or delete things"
	switch {
	case !said.Listed:
		claim = "is not in the server's list"
	case said.ReadOnly:
		claim = "only reads, says the server"
	case !said.Destructive:
		claim = "only adds things, says the server"
	}
	fmt.Fprintf(out, "The tool %s of the MCP server %s, which %s. Its arguments:\n", r.notes.MCP.Subject, r.notes.MCP.Server.Name, claim)
	var arguments strings.Builder
	showBody(&arguments, r.message.Shown())
	fmt.Fprintln(out, strings.TrimPrefix(arguments.String(), "\n"))
}
