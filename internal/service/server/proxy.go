package server

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"time"

	"example.com/git-escrow/internal/outbox"
	"example.com/git-escrow/internal/outbox/proxy"
)

var errNoOutbox = proxy.Refuse(http.StatusForbidden,
	"this token is for git alone; the operator allows the proxy with \"git escrow token add --outbox\", or outbox = true for an identity")

func isForProxy(r *http.Request) bool { return r.Method == http.MethodConnect || r.URL.IsAbs() }

// serveProxy hands a connection over to the outbox of its token's task, which reads
// the request again from its start. After an error nothing has been written.
func (s *Server) serveProxy(w http.ResponseWriter, r *http.Request) error {
	token, err := s.authenticate(r.Context(), r.Header.Get("Proxy-Authorization"))
	if err != nil {
		return err
	} else if noteAgent(w, token.Agent); !token.Outbox {
		return errNoOutbox
	}
	t, done, err := s.useTask(r.Context(), token)
	if err != nil {
		return err
	}
	defer done()
	out, err := s.outboxOf(r.Context(), t, token)
	if err != nil {
		return err
	}
	closed, err := s.count(&s.shareOf(token.Agent).connections, token.Agent, "connections")
	if err != nil {
		return err
	}
	conn, buffered, err := http.NewResponseController(w).Hijack()
	if err != nil {
		closed()
		return err
	}
	_ = conn.SetDeadline(time.Time{})
	early, _ := buffered.Peek(buffered.Reader.Buffered())
	out.Take(&agentConn{
		PeekedConn: &proxy.PeekedConn{Conn: conn, Reader: io.MultiReader(bytes.NewReader(append(headOf(r), early...)), conn)},
		stall:      s.b.Settings().Serve.StallTimeout.Duration, closed: closed,
	})
	return nil
}

// headOf writes a request's head as it was understood, with one word on where its body ends.
func headOf(r *http.Request) []byte {
	head := bytes.NewBufferString(fmt.Sprintf("%s %s %s\r\nHost: %s\r\n", r.Method, r.RequestURI, r.Proto, r.Host))
	if len(r.TransferEncoding) > 0 {
		head.WriteString("Transfer-Encoding: chunked\r\n")
	}
	_ = r.Header.Write(head) // a buffer takes everything
	return append(head.Bytes(), "\r\n"...)
}

// service checks a task's token again at each of its requests.
func (s *Server) service(t *task) *outbox.Service {
	admit := func(r *http.Request, tunnelled bool) (func(), error) {
		// A proxy in between may send another client's request on the same connection.
		if _, secret, _ := loginIn(r.Header.Get("Proxy-Authorization")); !tunnelled && hashOf(secret) != t.hash {
			return nil, proxy.Refuse(http.StatusForbidden, "this connection was opened with another token; open a new one")
		}
		turn, err := s.admit(r.Context(), t.agent)
		if err != nil {
			return nil, err
		}
		token, err := s.current(r.Context(), t.hash)
		if err == nil && !token.Outbox {
			err = errNoOutbox
		}
		var done func()
		if err == nil {
			_, done, err = s.useTask(r.Context(), token)
		}
		if err != nil {
			turn()
			refusal := *s.refusalOf(r.Context(), err)
			if refusal.Status == http.StatusUnauthorized { // the client would take that for the server's word on its own login
				refusal.Status = http.StatusForbidden
			}
			return nil, &refusal
		} else if r.Method == http.MethodConnect { // it counts as a connection, for as long as its client likes
			turn()
			done()
		}
		return func() { turn(); done() }, nil
	}
	shadow := func(name string) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			token, err := s.current(r.Context(), t.hash)
			if err == nil {
				err = s.serveGit(w, r, token, name)
			}
			if err != nil {
				s.refuse(w, r, err)
			}
		})
	}
	return &outbox.Service{Admit: admit, Shadow: shadow}
}
