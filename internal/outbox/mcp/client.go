package mcp

import (
	"bufio"
	"bytes"
	"cmp"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"mime"
	"net/http"
	"strings"
	"time"
)

// SessionHeader names a session, in the era that has them.
const SessionHeader = "Mcp-Session-Id"

const (
	versionHeader = "Mcp-Protocol-Version"
	mostResumes   = 300
	resumeAfter   = time.Second
)

// A Client speaks to a server for escrow itself, as the sender of one message would.
type Client struct {
	Like   *Message
	Header http.Header // that message's
	Limit  int         // on the bytes of a reply
	Send   func(method string, header http.Header, body []byte) (*http.Response, error)
}

// header returns the headers for a message with this method, if it has one.
func (c *Client) header(method string) http.Header {
	header := c.Header.Clone()
	maps.DeleteFunc(header, func(name string, _ []string) bool { return describesMessage(name) })
	if header.Set("Accept", "application/json, text/event-stream"); method != "" && c.Header.Get("Mcp-Method") != "" {
		header.Set("Mcp-Method", method)
	}
	return header
}

func describesMessage(header string) bool {
	return header == "Mcp-Method" || header == "Mcp-Name" || header == "Idempotency-Key" || strings.HasPrefix(header, "Mcp-Param-")
}

// call sends a request of escrow's own, and reads its result.
func (c *Client) call(method string, params object, result any) error {
	meta, _ := c.Like.params["_meta"].(object)
	meta = maps.Clone(meta)
	maps.DeleteFunc(meta, func(name string, _ any) bool { return !strings.HasPrefix(name, "io.modelcontextprotocol/") })
	if len(meta) > 0 {
		params["_meta"] = meta
	}
	reply, err := c.Send(http.MethodPost, c.header(method), encode(object{"jsonrpc": "2.0", "id": "escrow-" + rand.Text(), "method": method, "params": params}))
	if err != nil {
		return err
	}
	defer reply.Body.Close()
	if session := reply.Header.Get(SessionHeader); session != "" && method == "initialize" {
		c.Header.Set(SessionHeader, session)
	}
	content, err := c.Collect(reply)
	var answer struct{ Result json.RawMessage }
	if err != nil || reply.StatusCode != http.StatusOK || json.Unmarshal(content, &answer) != nil || json.Unmarshal(answer.Result, result) != nil {
		return cmp.Or(err, fmt.Errorf("the server answered %s with %d and no result", method, reply.StatusCode))
	}
	return nil
}

// tell sends what needs no answer.
func (c *Client) tell(method string, header http.Header, body []byte) error {
	reply, err := c.Send(method, header, body)
	if err != nil {
		return err
	}
	return reply.Body.Close()
}

// SessionEnded reports whether a reply may mean that the server no longer knows the session.
func (c *Client) SessionEnded(reply *http.Response) bool {
	return c.Header.Get(SessionHeader) != "" && (reply.StatusCode == http.StatusNotFound || reply.StatusCode == http.StatusBadRequest)
}

// Open puts a session of escrow's own in Header. Call end whatever the error.
func (c *Client) Open() (end func(), err error) {
	c.Header = c.Header.Clone()
	c.Header.Del(SessionHeader)
	err = c.call("initialize", object{
		"protocolVersion": cmp.Or(c.Header.Get(versionHeader), "2025-03-26"),
		"capabilities":    object{}, "clientInfo": object{"name": "git-escrow", "version": "1"},
	}, &struct{}{})
	if err == nil {
		const ready = "notifications/initialized"
		err = c.tell(http.MethodPost, c.header(ready), encode(object{"jsonrpc": "2.0", "method": ready}))
	}
	return func() {
		if c.Header.Get(SessionHeader) != "" {
			_ = c.tell(http.MethodDelete, c.header(""), nil) // or the server ends it in time
		}
	}, err
}

// Streams reports whether a reply is a stream of events.
func Streams(header http.Header) bool {
	kind, _, _ := mime.ParseMediaType(header.Get("Content-Type"))
	return kind == "text/event-stream"
}

// Collect returns the answer in a reply. In a stream it declines whatever the
// server asks meanwhile, and comes back if the server hangs up to answer later.
func (c *Client) Collect(reply *http.Response) (answer []byte, err error) {
	if !Streams(reply.Header) {
		return io.ReadAll(io.LimitReader(reply.Body, int64(c.Limit)+1))
	}
	events := &Events{Limit: c.Limit}
	answer, err = events.Answer(reply.Body, c.decline)
	for tries := 0; answer == nil && err == nil && events.lastID != "" && tries < mostResumes; tries++ {
		time.Sleep(min(time.Duration(tries), 1) * resumeAfter)
		header := c.header("")
		header.Set("Last-Event-Id", events.lastID)
		if reply, err = c.Send(http.MethodGet, header, nil); err != nil {
			return nil, err
		}
		if answer, err = events.Answer(reply.Body, c.decline); reply.Body.Close() != nil || reply.StatusCode != http.StatusOK {
			break
		}
	}
	if answer == nil {
		return nil, cmp.Or(err, errors.New("the server's stream ended with no answer"))
	}
	return answer, nil
}

func (c *Client) decline(id json.RawMessage, method string) {
	answer := failure(id, "the client is not there to answer")
	if method == "ping" {
		answer = encode(object{"jsonrpc": "2.0", "id": id, "result": object{}})
	}
	_ = c.tell(http.MethodPost, c.header(""), answer) // the server then gives up by itself
}

// Events reads a stream of server-sent events.
type Events struct {
	Limit  int // on the bytes of one
	lastID string
}

// Answer reads up to the first message that is an answer, and returns nil if there
// is none. It calls asked with each request before that.
func (e *Events) Answer(stream io.Reader, asked func(id json.RawMessage, method string)) ([]byte, error) {
	lines := bufio.NewScanner(stream)
	lines.Buffer(nil, e.Limit)
	var data []byte
	for lines.Scan() && len(data) <= e.Limit {
		switch name, value, _ := bytes.Cut(lines.Bytes(), []byte(":")); {
		case string(name) == "data":
			data = append(append(data, value...), '\n')
		case string(name) == "id":
			e.lastID = strings.TrimSpace(string(value))
		case len(lines.Bytes()) == 0:
			var m struct {
				ID     json.RawMessage
				Method string
			}
			if json.Unmarshal(data, &m) == nil && m.ID != nil {
				if m.Method == "" {
					return bytes.TrimSpace(data), nil
				}
				asked(m.ID, m.Method)
			}
			data = nil
		}
	}
	if errors.Is(lines.Err(), bufio.ErrTooLong) || len(data) > e.Limit {
		return nil, errors.New("an event in the reply is too large to keep")
	}
	return nil, nil
}
