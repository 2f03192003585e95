package outbox

import (
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"time"

	"example.com/git-escrow/internal/outbox/inspect"
	"example.com/git-escrow/internal/outbox/proxy"
)

// streamAfter is how long a call of gRPC may take to send all its messages before it counts as a stream.
const streamAfter = time.Second

var (
	grpcPath    = regexp.MustCompile(`/[\w.]+/\w+$`)
	grpcTimeout = strings.NewReplacer("H", "h", "M", "m", "S", "s", "m", "ms", "u", "us", "n", "ns")
)

func (r *request) isGRPC() bool {
	return r.notes.HTTP2 && r.Method == http.MethodPost && r.notes.MCP == nil && inspect.IsGRPC(r.Header) && grpcPath.MatchString(r.URL.Path)
}

// readMessages is readBody for a request that may be a call of gRPC. If such a call
// leaves its side open, it is a connection, and has no body that could be staged.
func (p *Proxy) readMessages(w http.ResponseWriter, in *http.Request, r *request) (done func(), err error) {
	if !r.isGRPC() {
		r.Body, done, err = p.readBody(w, in)
		return done, err
	}
	// The client keeps its own deadline, and hears of a hold before that.
	if deadline, err := time.ParseDuration(grpcTimeout.Replace(r.Header.Get("Grpc-Timeout"))); err == nil {
		r.patience = min(r.patience, deadline*3/4-streamAfter)
	}
	r.Header.Del("Grpc-Timeout")
	r.Header.Del("Grpc-Accept-Encoding")
	r.Header.Set("Te", "trailers")
	messages, open := proxy.Await(in.Context(), in.Body, largeBody, streamAfter)
	if open {
		r.notes.Tunnel, r.upload = "stream", messages
		return func() {}, nil
	}
	whole := *in
	whole.Body = io.NopCloser(messages)
	if r.Body, done, err = p.readBody(w, &whole); err == nil {
		err = r.UnpackGRPC(p.door.boundary.Settings().Limits.RequestSize)
	}
	return done, err
}

// answerGRPC ends a call with a status that its client does not retry by itself.
func answerGRPC(w http.ResponseWriter, status int, words string) {
	const permissionDenied, aborted = 7, 10
	code := permissionDenied
	if status >= http.StatusInternalServerError {
		code = aborted
	}
	w.Header().Set("Grpc-Status", strconv.Itoa(code))
	var message strings.Builder
	for _, c := range []byte(words) { // Node's client does not undo the escape of a slash or a comma
		if c < ' ' || c > '~' || c == '%' {
			fmt.Fprintf(&message, "%%%02X", c)
		} else {
			message.WriteByte(c)
		}
	}
	w.Header().Set("Grpc-Message", message.String())
	answerAs(w, http.StatusOK, "application/grpc", "")
}
