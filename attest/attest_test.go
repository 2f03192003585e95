package attest

import (
	"bytes"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"example.com/git-escrow/testrepos"
)

var check = testrepos.Must

var commit = strings.Repeat("a", 40)

func signed(t *testing.T, key *Key) []byte {
	bundle, err := Sign(key, &Predicate{Ref: "refs/heads/\xff", New: commit, Type: "commit", Commits: []string{commit}})
	check(t, err)
	return bundle
}

// withPayload returns a bundle whose statement is edited, and whose signature is not.
func withPayload(t *testing.T, encoded []byte, old, new string) []byte {
	var b struct{ DsseEnvelope struct{ Payload []byte } }
	check(t, json.Unmarshal(encoded, &b))
	edited := bytes.ReplaceAll(b.DsseEnvelope.Payload, []byte(old), []byte(new))
	encode := base64.StdEncoding.AppendEncode
	return bytes.Replace(encoded, encode(nil, b.DsseEnvelope.Payload), encode(nil, edited), 1)
}

func TestCosignAcceptsABundleAndRefusesAnAlteredOne(t *testing.T) {
	testrepos.Need(t, "cosign")
	key, dir := NewKey(), t.TempDir()
	cosign := func(bundle []byte, public PublicKey, digest string) ([]byte, error) {
		check(t, errors.Join(os.WriteFile(filepath.Join(dir, "bundle.json"), bundle, 0o600), os.WriteFile(filepath.Join(dir, "key.pem"), public.PEM(), 0o600)))
		cmd := exec.Command("cosign", "verify-blob-attestation", "--key", "key.pem", "--bundle", "bundle.json", "--insecure-ignore-tlog",
			"--type", PredicateType, "--digest", digest, "--digestAlg", "gitCommit")
		cmd.Dir, cmd.Env = dir, []string{"HOME=" + dir}
		return cmd.CombinedOutput()
	}
	bundle := signed(t, key)
	if said, err := cosign(bundle, key.Public(), commit); err != nil {
		t.Fatalf("%v: %s", err, said)
	}
	_, altered := cosign(withPayload(t, bundle, `"confined":false`, `"confined":true`), key.Public(), commit)
	_, otherKey := cosign(bundle, NewKey().Public(), commit)
	_, otherCommit := cosign(bundle, key.Public(), strings.Repeat("b", 40))
	if altered == nil || otherKey == nil || otherCommit == nil {
		t.Errorf("altered: %v; another key: %v; another commit: %v", altered, otherKey, otherCommit)
	}
}

func TestVerify(t *testing.T) {
	key := NewKey()
	bundle := signed(t, key)
	if a, err := Verify(bundle, NewKey().Public(), key.Public()); err != nil || a.Ref != "refs/heads/\xff" || a.Key != key.Public() {
		t.Fatalf("%+v, %v", a, err)
	}
	otherType, err := signStatement(key, []byte(`{"_type":"`+statementType+`","predicateType":"https://slsa.dev/verification_summary/v1","predicate":{"commits":["`+commit+`"]}}`))
	check(t, err)
	for name, bad := range map[string][]byte{
		"edited":            withPayload(t, bundle, commit, strings.Repeat("b", 40)),
		"by another key":    signed(t, NewKey()),
		"another type":      otherType,
		"another payload":   bytes.Replace(bundle, []byte(payloadType), []byte("text/plain"), 1),
		"with no signature": bytes.Replace(bundle, []byte(`"signatures"`), []byte(`"other"`), 1),
		"cut":               bundle[:len(bundle)/2],
		"empty":             nil,
	} {
		if _, err := Verify(bad, key.Public()); err == nil {
			t.Errorf("a bundle that is %s verified", name)
		}
	}
}

func TestKeysAsPeopleSaveThem(t *testing.T) {
	key := NewKey()
	for name, save := range map[string]func(string) string{
		"clean":        func(s string) string { return s },
		"BOM and CRLF": func(s string) string { return "\ufeff" + strings.ReplaceAll(s, "\n", "\r\n") },
		"no last line": strings.TrimSpace,
	} {
		public, err := ParsePublicKeys([]byte(save("# ours\n" + string(key.Public().PEM()))))
		private, alsoErr := ParseKey([]byte(save(string(key.PEM()))), nil)
		if err != nil || alsoErr != nil || public[0] != key.Public() || private.Public() != key.Public() {
			t.Errorf("%s: %v, %v", name, err, alsoErr)
		}
	}
	for _, bad := range [][]byte{nil, key.PEM(), key.Public().PEM()[:60], []byte("ssh-rsa AAAA")} {
		if _, err := ParsePublicKeys(bad); err == nil {
			t.Errorf("%.30q passed for a public key", bad)
		}
	}
}

func TestFirstUseMakesOnePrivateKey(t *testing.T) {
	path := filepath.Join(t.TempDir(), "key.pem")
	var keys sync.Map
	var all sync.WaitGroup
	for range 8 {
		all.Go(func() {
			if key, err := OpenKey(path); err != nil {
				t.Error(err)
			} else if first, _ := keys.LoadOrStore("key", key.Public()); first != key.Public() {
				t.Error("two keys were made")
			}
		})
	}
	all.Wait()
	if info, err := os.Stat(path); err != nil || info.Mode().Perm() != 0o600 {
		t.Errorf("%v, %v", info, err)
	}
}

// TestPassVectors checks the vectors that docs/formats.md publishes.
func TestPassVectors(t *testing.T) {
	checkVectors(t, "testdata/pass-vectors.json", 1)
	checkVectors(t, "testdata/pass-vectors-v2.json", 2)
}

func checkVectors(t *testing.T, path string, version int) {
	file, err := os.ReadFile(path)
	check(t, err)
	var vectors struct {
		Key     string
		At      int64
		Guarded *Guarded // what the first case accepts
		Cases   []struct {
			Name, Encoded string
			Good          bool
			Pass          Pass
		}
	}
	check(t, json.Unmarshal(file, &vectors))
	keys, err := ParsePublicKeys([]byte(vectors.Key))
	if check(t, err); len(vectors.Cases) == 0 {
		t.Fatal("there are no vectors")
	}
	if g := vectors.Guarded; g != nil && !vectors.Cases[0].Pass.Accepts(&Predicate{Guarded: []Guarded{*g}}) {
		t.Errorf("the change's key is %s", g.Key())
	}
	for _, c := range vectors.Cases {
		if encoded := hex.EncodeToString(c.Pass.Encode()); c.Pass.Version == version && encoded != c.Encoded {
			t.Errorf("%s is encoded as %s", c.Name, encoded)
		}
		if err := c.Pass.Verify(keys[0], time.UnixMilli(vectors.At)); (err == nil) != c.Good {
			t.Errorf("%s: %v", c.Name, err)
		}
	}
}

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
