package outbox

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"mime"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"example.com/git-escrow/internal/boundary"
	"example.com/git-escrow/internal/config"
	"example.com/git-escrow/internal/facts/secrets"
	"example.com/git-escrow/internal/ledger"
	"example.com/git-escrow/internal/outbox/mcp"
	"example.com/git-escrow/internal/text"
)

const mostReplyShown = 16 << 10

// Preview returns the request, and its reply if one is kept, with secrets masked.
func (d *Door) Preview(ctx context.Context, record *ledger.Record) (*boundary.Preview, error) {
	var out strings.Builder
	// The stage goes once its action has ended.
	if r, err := d.load(ctx, record); err == nil {
		if err := d.showNeighbours(ctx, &out, record, r); err != nil {
			return nil, err
		}
		d.showRequest(&out, record, r)
	} else if slices.Contains(ledger.Open, record.State) {
		return nil, err
	} else {
		fmt.Fprintln(&out, record.Target)
	}
	reply, body, err := d.openReply(record.ID)
	var answer strings.Builder
	if reply != nil {
		defer body.Close()
		showReply(&answer, reply, body)
	}
	return &boundary.Preview{Text: out.String(), Reply: answer.String()}, err
}

// showNeighbours warns of an approval that would do something twice, or out of order.
func (d *Door) showNeighbours(ctx context.Context, out io.Writer, record *ledger.Record, r *request) error {
	if !record.IsOpen() {
		return nil
	}
	if r.notes.Repeats != "" {
		earlier, err := d.boundary.Ledger().Record(ctx, r.notes.Repeats)
		if err != nil {
			return err
		}
		fmt.Fprintf(out, "(the same request was made before as %s, which is %s)\n", earlier.Short(), earlier.State)
	}
	writes, err := d.writesBeside(ctx, record)
	for _, w := range writes {
		if w.wasSent() && w.ProposedAt.After(record.ProposedAt) && w.method != http.MethodPost && w.overlaps(writeOf(record)) {
			fmt.Fprintf(out, "(%s was made later and has been sent already; this may undo it)\n", w.Short())
			break
		}
	}
	return err
}

func (d *Door) showRequest(out io.Writer, record *ledger.Record, r *request) {
	if r.notes.Repository != "" {
		fmt.Fprintf(out, "git fetch %s\n(escrow fetches it with your login; the task can read all of it, and push nothing)\n", r.source())
		return
	}
	target := r.source()
	if r.URL.RawQuery != "" {
		target += "?" + maskedQuery(r.URL.RawQuery)
	}
	showMessage(out, r)
	fmt.Fprintln(out, r.Method, target)
	showHeader(out, r.Header)
	if r.notes.Exposed {
		fmt.Fprintln(out, "(a masked copy; the request itself was not kept)")
	} else if r.notes.Tunnel != "" {
		fmt.Fprintln(out, "(an approval opens one connection; escrow does not judge what then goes through it)")
	} else if r.Header.Get("Idempotency-Key") == "" {
		fmt.Fprintf(out, "Idempotency-Key: %s (escrow adds this)\n", idempotencyKey(record))
	}
	for _, secret := range r.notes.StandIns {
		fmt.Fprintf(out, "(escrow puts in the real value of %s)\n", secret.Source)
	}
	if mapping := d.credentialFor(r.Place()); mapping != nil {
		fmt.Fprintf(out, "(escrow adds the credential for %s)\n", mapping.Host)
	}
	if noted := r.notes.MCP; noted != nil && r.Header.Get("Authorization") == "" {
		if login := mcp.FindLogin(noted.Logins, noted.Server); login != nil {
			fmt.Fprintf(out, "(escrow adds your login from %s)\n", login.File)
		}
	}
	content, _ := r.Content(d.boundary.Settings().Limits.RequestSize)
	if r.isGRPC() && len(content) > 0 {
		content = strconv.AppendQuote(nil, secrets.Redact(string(content)))
	}
	if _, params, _ := mime.ParseMediaType(r.Header.Get("Content-Type")); strings.HasPrefix(r.MediaType(), "multipart/") && params["boundary"] != "" {
		showParts(out, content, "--"+params["boundary"])
	} else {
		showBody(out, content)
	}
}

// showParts shows each part of a form by itself, so that one that is not text does not hide the
// others. It cuts and does not parse, so that what lies before and after the parts shows too.
func showParts(out io.Writer, content []byte, mark string) {
	fmt.Fprintln(out)
	for i, part := range strings.Split(string(content), mark) {
		if i > 0 {
			part = mark + part
		}
		head, body, _ := strings.Cut(part, "\r\n\r\n")
		if !readsAsText([]byte(head)) {
			head, body = "", part
		} else if readsAsText([]byte(body)) {
			head, body = part, ""
		}
		if head != "" {
			fmt.Fprintln(out, strings.TrimSuffix(secrets.Redact(strings.ReplaceAll(head, "\r\n", "\n")), "\n"))
		}
		showBody(out, []byte(body))
	}
}

func readsAsText(content []byte) bool { return utf8.Valid(content) && !text.IsBinary(content) }

func showReply(out io.Writer, reply *keptReply, body io.Reader) {
	fmt.Fprintf(out, "%d %s\n", reply.Status, http.StatusText(reply.Status))
	showHeader(out, reply.Header)
	if reply.Problem != "" {
		fmt.Fprintf(out, "(its body was not kept: %s)\n", reply.Problem)
	}
	// A secret is masked before the cut, which could leave half of it.
	start, _ := io.ReadAll(io.LimitReader(body, 2*mostReplyShown))
	if indented := new(bytes.Buffer); json.Indent(indented, start, "", "  ") == nil {
		start = indented.Bytes()
	}
	if len(start) > mostReplyShown {
		start = []byte(secrets.Redact(string(start)))
		start = append(bytes.ToValidUTF8(start[:min(len(start), mostReplyShown)], nil), "\n(the rest is not shown)"...)
	}
	showBody(out, start)
}

func showHeader(out io.Writer, header http.Header) {
	for _, name := range slices.Sorted(maps.Keys(header)) {
		for _, value := range header[name] {
			if namesSecret(name) {
				value = hidden(value)
			}
			fmt.Fprintln(out, secrets.Redact(name+": "+value))
		}
	}
}

// showBody shows text whole, since a person approves all of it.
func showBody(out io.Writer, content []byte) {
	switch {
	case len(content) == 0:
	case readsAsText(content):
		fmt.Fprintf(out, "\n%s\n", strings.TrimSuffix(secrets.Redact(string(content)), "\n"))
	default:
		fmt.Fprintf(out, "\n(%s that is not text, SHA-256 %x; its readable lines follow)\n", config.Size(len(content)), sha256.Sum256(content))
		for line := range strings.Lines(secrets.Redact(string(content))) {
			if utf8.ValidString(line) && len(strings.TrimSpace(line)) >= 4 && !strings.Contains(line, "\x00") {
				fmt.Fprintln(out, strings.TrimRight(line, "\r\n"))
			}
		}
	}
}

func maskedQuery(query string) string {
	pairs := strings.Split(query, "&")
	for i, pair := range pairs {
		if name, value, found := strings.Cut(pair, "="); found && (namesSecret(name) || name == "key" || name == "sig") {
			pairs[i] = name + "=" + hidden(value)
		}
	}
	return secrets.Redact(strings.Join(pairs, "&"))
}

func namesSecret(name string) bool {
	name = strings.ToLower(name)
	return slices.ContainsFunc([]string{"authorization", "cookie", "token", "secret", "password", "api-key", "api_key", "apikey", "signature"},
		func(word string) bool { return strings.Contains(name, word) })
}

// hidden gives the length, so that a mask cannot pass off a payload as a login.
func hidden(value string) string { return fmt.Sprintf("[secret, %d bytes]", len(value)) }
