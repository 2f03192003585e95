package attest

import (
	"errors"
	"strings"
	"testing"
)

func TestAKeyThatLostItsLineEndsIsRefusedWithTheCause(t *testing.T) {
	key := NewKey()
	for lineEnd, want := range map[string]error{"\r\n": nil, " ": errPEM, "": errPEM, `\n`: errPEM, "\r": errPEM} {
		paste := func(file []byte) []byte { return []byte("\ufeff" + strings.ReplaceAll(string(file), "\n", lineEnd)) }
		_, public := ParsePublicKeys(paste(key.Public().PEM()))
		_, private := ParseKey(paste(key.PEM()), nil)
		if !errors.Is(public, want) || !errors.Is(private, want) {
			t.Errorf("with %q: %v; %v", lineEnd, public, private)
		}
	}
	retired := "# " + strings.ReplaceAll(string(NewKey().Public().PEM()), "\n", "\n# ") + "\n"
	if keys, err := ParsePublicKeys(append([]byte(retired), key.Public().PEM()...)); err != nil || len(keys) != 1 {
		t.Errorf("with one key commented out, %d are read: %v", len(keys), err)
	}
}
