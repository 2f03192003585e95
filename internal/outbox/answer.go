package outbox

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"time"

	"example.com/git-escrow/internal/config"
	"example.com/git-escrow/internal/display"
	"example.com/git-escrow/internal/facts/secrets"
	"example.com/git-escrow/internal/ledger"
	"example.com/git-escrow/internal/outbox/proxy"
	"example.com/git-escrow/internal/text"
)

func explainError(err error) (status int, lines []string) {
	var refused *proxy.Refusal
	var limit *config.LimitError
	switch {
	case errors.As(err, &refused):
		status, lines = refused.Status, []string{"escrow: " + refused.Message}
		for _, finding := range refused.Findings {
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

// answerError refuses a request, which is nil if not even its head made sense.
func answerError(w http.ResponseWriter, r *request, err error) {
	// What is left of the request is not read, however long or slow it is.
	if r == nil || !r.notes.HTTP2 {
		w.Header().Set("Connection", "close")
		_ = http.NewResponseController(w).SetReadDeadline(time.Now())
	}
	w.Header().Set("Escrow-State", "refused")
	status, lines := explainError(err)
	answer(w, r, status, lines...)
}

// answerRaw is answerError on a connection that the server has let go of.
func answerRaw(conn io.Writer, err error) {
	status, lines := explainError(err)
	body := text.Block(strings.Join(lines, "\n")) + "\n"
	fmt.Fprintf(conn, "HTTP/1.1 %s\r\nContent-Type: text/plain; charset=utf-8\r\nContent-Length: %d\r\nConnection: close\r\n\r\n%s",
		statusLine(status), len(body), body)
}

func statusLine(status int) string { return fmt.Sprintf("%d %s", status, http.StatusText(status)) }

// answer gives escrow's own words to a request's client, in the form that it shows.
func answer(w http.ResponseWriter, r *request, status int, lines ...string) {
	switch words := text.Block(strings.Join(lines, "\n")); {
	case r != nil && r.message.Asks(): // another status would have it sign in, or start a new session
		answerAs(w, http.StatusOK, "application/json", string(r.message.Stop(words)))
	case r != nil && r.isGRPC():
		answerGRPC(w, status, words)
	default:
		answerAs(w, status, "text/plain; charset=utf-8", words+"\n")
	}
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
	place := r.Place().Authority()
	status, state, lines := http.StatusForbidden, string(record.State), display.Explain(record, place)
	switch {
	case record.State == ledger.Held && r.notes.Repository != "":
		lines = append(lines, "after that, fetch it again")
	case record.State == ledger.Held && p.session.Atomic:
		state, lines = "staged", stagedLines(record, place)
		// To a read, 202 would pass these lines off as the content.
		if r.Method != http.MethodGet && r.Method != http.MethodHead {
			status = http.StatusAccepted
		}
	case record.State == ledger.Held && r.notes.Tunnel != "":
		lines[len(lines)-1] = "connect again once a person has run: git escrow approve " + record.Short()
	case record.State == ledger.Held && r.message.Asks():
		lines = append(lines, "after that, the same call gets its result and is not sent twice")
	case record.State == ledger.Held && (hasRule(record.Decision, limitRule) || hasRule(record.Decision, secretRule) || len(record.Findings) == 1 && hasRule(record.Decision, bindRule)):
		lines = append(lines, "after that, make the request again")
	case record.State == ledger.Held:
		lines = append(lines, "after that, the same request gets the server's reply and is not sent twice")
	case record.State == ledger.Failed, record.State == ledger.Unknown:
		status = http.StatusBadGateway
	}
	w.Header().Set("Escrow-Action", record.Short())
	if w.Header().Set("Escrow-State", state); r.notes.Tunnel == "websocket" {
		w.Header().Set("Connection", "close")
	}
	if !wantsJSON(r) || r.message.Asks() {
		answer(w, r, status, lines...)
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
	return strings.Contains(r.Header.Get("Accept"), "json") || r.Header.Get("Npm-Command") != "" ||
		strings.HasPrefix(r.Header.Get("User-Agent"), "GitHub CLI")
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
