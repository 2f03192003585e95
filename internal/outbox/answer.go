package outbox

import (
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strconv"
	"strings"
	"time"

	"example.com/git-escrow/internal/config"
	"example.com/git-escrow/internal/display"
	"example.com/git-escrow/internal/facts"
	"example.com/git-escrow/internal/facts/secrets"
	"example.com/git-escrow/internal/ledger"
	"example.com/git-escrow/internal/text"
)

// A refusal is an error with the HTTP status that tells the client of it.
type refusal struct {
	status   int
	message  string
	findings []facts.Finding
}

func refuse(status int, format string, args ...any) error {
	return &refusal{status: status, message: fmt.Sprintf(format, args...)}
}

func (r *refusal) Error() string { return r.message }

// cannotReach words a failed connection or read. The address guard's refusal stays as it is.
func cannotReach(place config.Place, err error) error {
	var refused *refusal
	if errors.As(err, &refused) {
		return refused
	}
	return refuse(http.StatusBadGateway, "cannot reach %s: %s", place.Authority(), cause(err))
}

// cause names a network error without quoting the server, whose bytes may hold the credential.
func cause(err error) string {
	var (
		refused     *refusal
		lookup      *net.DNSError
		certificate *tls.CertificateVerificationError
		timeout     net.Error
		operation   *net.OpError
	)
	switch {
	case errors.As(err, &refused):
		return refused.message
	case errors.As(err, &lookup):
		return "its name does not resolve"
	case errors.As(err, &certificate):
		return "its certificate is not trusted outside the sandbox either: " + text.Line(certificate.Err.Error())
	case errors.As(err, &timeout) && timeout.Timeout():
		return "it took too long"
	case errors.As(err, &operation):
		return text.Line(operation.Err.Error())
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
		return "the connection closed early"
	}
	message, _, _ := strings.Cut(err.Error(), `"`)
	return text.Line(strings.TrimSpace(message))
}

func explainError(err error) (status int, lines []string) {
	var refused *refusal
	var limit *config.LimitError
	switch {
	case errors.As(err, &refused):
		status, lines = refused.status, []string{"escrow: " + refused.message}
		for _, finding := range refused.findings {
			if lines = append(lines, "  "+finding.String()); finding.Next != "" {
				lines = append(lines, "  "+finding.Next)
			}
		}
	case errors.As(err, &limit):
		status, lines = http.StatusTooManyRequests, []string{"escrow: " + limit.Error()}
	default:
		status, lines = http.StatusInternalServerError, []string{"escrow: the request could not be judged: " + secrets.Redact(err.Error())}
	}
	if status != http.StatusBadGateway {
		lines = append(lines, "nothing was sent")
	}
	return status, lines
}

func answerError(w http.ResponseWriter, err error) {
	// What is left of the request is not read, however long or slow it is.
	w.Header().Set("Connection", "close")
	w.Header().Set("Escrow-State", "refused")
	_ = http.NewResponseController(w).SetReadDeadline(time.Now())
	status, lines := explainError(err)
	answer(w, status, lines...)
}

// answerRaw is answerError on a connection that the server has let go of.
func answerRaw(conn io.Writer, err error) {
	status, lines := explainError(err)
	body := text.Block(strings.Join(lines, "\n")) + "\n"
	fmt.Fprintf(conn, "HTTP/1.1 %s\r\nContent-Type: text/plain; charset=utf-8\r\nContent-Length: %d\r\nConnection: close\r\n\r\n%s",
		statusLine(status), len(body), body)
}

func statusLine(status int) string { return fmt.Sprintf("%d %s", status, http.StatusText(status)) }

func answer(w http.ResponseWriter, status int, lines ...string) {
	answerAs(w, status, "text/plain; charset=utf-8", text.Block(strings.Join(lines, "\n"))+"\n")
}

func answerAs(w http.ResponseWriter, status int, kind, body string) {
	w.Header().Set("Content-Type", kind)
	w.Header().Set("Content-Length", strconv.Itoa(len(body)))
	w.Header().Set("Cache-Control", "no-store")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.WriteHeader(status)
	_, _ = io.WriteString(w, body)
}

// answerStopped tells the task of a request that has not landed.
func (p *Proxy) answerStopped(w http.ResponseWriter, r *request, record *ledger.Record) {
	place := r.place().Authority()
	status, state, lines := http.StatusForbidden, string(record.State), display.Explain(record, place)
	switch {
	case record.State == ledger.Held && p.session.Atomic:
		state, lines = "staged", stagedLines(record, place)
		// To a read, 202 would pass these lines off as the content.
		if r.method != http.MethodGet && r.method != http.MethodHead {
			status = http.StatusAccepted
		}
	case record.State == ledger.Held && (hasRule(record.Decision, limitRule) || hasRule(record.Decision, secretRule)):
		lines = append(lines, "after that, make the request again")
	case record.State == ledger.Held:
		lines = append(lines, "after that, the same request gets the server's reply and is not sent twice")
	case record.State == ledger.Failed, record.State == ledger.Unknown:
		status = http.StatusBadGateway
	}
	w.Header().Set("Escrow-Action", record.Short())
	w.Header().Set("Escrow-State", state)
	if !wantsJSON(r) {
		answer(w, status, lines...)
		return
	}
	answerAs(w, status, "application/json", jsonAnswer(record.Short(), state, text.Block(strings.Join(lines, "\n"))))
}

func stagedLines(record *ledger.Record, place string) []string {
	lines := []string{fmt.Sprintf("escrow: staged as %s; nothing reaches %s before the task ends", record.Short(), place)}
	for _, finding := range record.Findings {
		lines = append(lines, "  "+finding.String())
	}
	if len(record.Findings) > 0 {
		lines = append(lines, "the task will then wait for a person to run: git escrow approve "+record.Task[:min(8, len(record.Task))])
	}
	return lines
}

// wantsJSON reports whether the client would drop an answer that is not JSON, as gh and npm do.
func wantsJSON(r *request) bool {
	return strings.Contains(r.header.Get("Accept"), "json") || r.header.Get("Npm-Command") != "" ||
		strings.HasPrefix(r.header.Get("User-Agent"), "GitHub CLI")
}

// jsonAnswer puts a message where the common clients look for one: gh reads
// "message", and npm "error".
func jsonAnswer(id, state, message string) string {
	var out strings.Builder
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(map[string]string{"id": id, "state": state, "message": message, "error": message})
	return out.String()
}
