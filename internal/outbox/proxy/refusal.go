package proxy

import (
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"

	"example.com/git-escrow/internal/config"
	"example.com/git-escrow/internal/facts"
	"example.com/git-escrow/internal/text"
)

// A Refusal is an error with the HTTP status that tells the client of it.
type Refusal struct {
	Status   int
	Message  string
	Findings []facts.Finding
}

// Refuse returns a Refusal with no findings.
func Refuse(status int, format string, args ...any) error {
	return &Refusal{Status: status, Message: fmt.Sprintf(format, args...)}
}

func (r *Refusal) Error() string { return r.Message }

// CannotReach words a failed connection or read. The address guard's refusal stays as it is.
func CannotReach(place config.Place, err error) error {
	var refused *Refusal
	if errors.As(err, &refused) {
		return refused
	}
	return Refuse(http.StatusBadGateway, "cannot reach %s: %s", place.Authority(), Cause(err))
}

// Cause names a network error without quoting the server, whose bytes may hold the credential.
func Cause(err error) string {
	var (
		refused     *Refusal
		lookup      *net.DNSError
		certificate *tls.CertificateVerificationError
		timeout     net.Error
		operation   *net.OpError
	)
	switch {
	case errors.As(err, &refused):
		return refused.Message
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

// TooLarge refuses what is past limits.request_size.
func TooLarge(what string, limit config.Size) error {
	return Refuse(http.StatusRequestEntityTooLarge, "%v", &config.LimitError{What: what, Setting: "request_size", Limit: limit})
}
