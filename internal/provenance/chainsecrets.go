package provenance

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"example.com/git-escrow/attest"
	"example.com/git-escrow/internal/facts"
	"example.com/git-escrow/internal/facts/match"
	"example.com/git-escrow/internal/facts/secrets"
)

const (
	maxText     = 64 << 10 // one string of a statement; the longest are paths and messages
	maxEnvelope = 2 << 10  // a bundle without its statement
)

// Digests, signatures and checkpoints are random by design, and a search for
// secrets could only mistake them. One is left out if its field and its form both fit.
var (
	randomFields = strings.Fields(`hint keyid sig gitCommit gitTag gitTree gitBlob sha256 old new commits commit old_blob new_blob
		policy key action receipt checkpoint attempt after findings content changes state nonce signature`)
	randomForm = match.Regexp(`^([0-9a-f]{16,64}|(SHA256:)?[A-Za-z0-9+/]{43}=?|[A-Za-z0-9+/]{86}==|` +
		`git-escrow/[a-z2-7]{26}/\d+\n\d+\n[A-Za-z0-9+/]{43}=\n\n— git-escrow/[a-z2-7]{26}/\d+ [A-Za-z0-9+/]{91}=\n)$`)
	longSignature = match.Regexp(`^[A-Za-z0-9+/]{88,}={0,2}$`) // of a key that is not Ed25519
)

// scanBundle returns the secrets in a bundle, inside its signature and outside.
func scanBundle(a *attest.Attestation) ([]facts.Secret, error) {
	envelope := bytes.Replace(a.Bundle, base64.StdEncoding.AppendEncode(nil, a.Statement), nil, 1)
	if len(envelope) > maxEnvelope {
		return nil, errors.New("its bundle carries something besides its statement and signature")
	}
	var lines bytes.Buffer
	err := errors.Join(writeStrings(&lines, envelope), writeStrings(&lines, a.Statement))
	return secrets.Scan(lines.Bytes()), err
}

// writeStrings writes each string of a JSON document with its escapes undone,
// after its field's name, by which some secrets are told. It reads the fields
// that this version does not know, too, and those that are written twice.
func writeStrings(lines *bytes.Buffer, document []byte) error {
	var compact bytes.Buffer
	if err := json.Compact(&compact, document); err != nil || compact.Len() != len(bytes.TrimSuffix(document, []byte("\n"))) {
		return errors.New("it is not compact JSON")
	}
	decoder := json.NewDecoder(bytes.NewReader(document))
	decoder.UseNumber()
	for field := ""; ; {
		token, err := decoder.Token()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		switch value, isText := token.(string); {
		case len(fmt.Sprint(token)) > maxText:
			return fmt.Errorf("it holds a text of more than %d KiB", maxText>>10)
		case isText && bytes.HasPrefix(document[decoder.InputOffset():], []byte(":")):
			field = value
			lines.WriteString("\n" + field + ": ")
		case isText && (field == "sig" || field == "signature") && longSignature().MatchString(value):
			lines.WriteString("null\n")
		case isText && (!slices.Contains(randomFields, field) || !randomForm().MatchString(value)):
			lines.WriteString(`"` + value + "\"\n")
		default:
			lines.WriteString("null\n")
		}
	}
}
