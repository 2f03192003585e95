package attest

import (
	"slices"
	"strings"
	"testing"
)

func TestPastedKeysAreRead(t *testing.T) {
	first, second := NewKey(), NewKey()
	for _, lineEnd := range []string{" ", "", `\n`, `\r\n`, "\r", "\r\n", " \n    "} {
		paste := func(file []byte) string { return "  " + strings.ReplaceAll(string(file), "\n", lineEnd) }
		keys, err := ParsePublicKeys([]byte(paste(first.Public().PEM()) + paste(second.Public().PEM())))
		if err != nil || !slices.Equal(keys, []PublicKey{first.Public(), second.Public()}) {
			t.Errorf("public keys with %q: %v", lineEnd, err)
		}
		if key, err := ParseKey([]byte(paste(first.PEM())), nil); err != nil || key.Public() != first.Public() {
			t.Errorf("a private key with %q: %v", lineEnd, err)
		}
	}
	retired := "# " + strings.ReplaceAll(string(first.Public().PEM()), "\n", " ") + "\n"
	if keys, err := ParsePublicKeys(append([]byte(retired), second.Public().PEM()...)); err != nil || len(keys) != 1 {
		t.Errorf("with one key commented out, %d are read: %v", len(keys), err)
	}
}
