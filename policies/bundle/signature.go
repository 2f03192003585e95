package bundle

import (
	"bytes"
	"crypto/sha256"
	"crypto/x509"
	"encoding/hex"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/go-jose/go-jose/v4"
)

// algorithms leaves out those with a shared secret: whoever could check a bundle could make one.
var algorithms = []jose.SignatureAlgorithm{
	jose.RS256, jose.RS384, jose.RS512, jose.PS256, jose.PS384, jose.PS512, jose.ES256, jose.ES384, jose.ES512, jose.EdDSA,
}

// verify returns the hashes of the files by name, if they are exactly those that a key has signed.
// It leaves each file as it was hashed, so that nothing unsigned is read later, such as a key that is there twice.
func verify(files map[string][]byte, keys []byte) (map[string]string, error) {
	var envelope struct{ Signatures []string }
	if json.Unmarshal(files[signaturesFile], &envelope) != nil || len(envelope.Signatures) != 1 {
		return nil, errors.New("it is not signed; give \"opa build\" a --signing-key")
	}
	payload, err := signedPayload(envelope.Signatures[0], keys)
	if err != nil {
		return nil, err
	}
	var claims struct {
		Files []struct{ Name, Hash, Algorithm string }
	}
	if err := json.Unmarshal(payload, &claims); err != nil {
		return nil, fmt.Errorf("its signature lists no files: %w", err)
	}
	signed, found := map[string]string{}, map[string]string{}
	for _, file := range claims.Files {
		if file.Algorithm != "SHA-256" {
			return nil, fmt.Errorf("its signature hashes files with %q, and escrow reads SHA-256", file.Algorithm)
		}
		signed[cleanName(file.Name)] = file.Hash
	}
	for name, content := range files {
		if name != signaturesFile {
			files[name] = asSigned(name, content)
			sum := sha256.Sum256(files[name])
			found[name] = hex.EncodeToString(sum[:])
		}
	}
	for _, name := range slices.Concat(slices.Sorted(maps.Keys(found)), slices.Sorted(maps.Keys(signed))) {
		if found[name] == "" || found[name] != signed[name] {
			return nil, fmt.Errorf("its file %q was added, changed or removed after it was signed", name)
		}
	}
	return found, nil
}

func signedPayload(token string, keys []byte) ([]byte, error) {
	signature, err := jose.ParseSignedCompact(token, algorithms)
	if err != nil {
		return nil, errors.New("it is not signed with a private key, as by RS256 or ES256")
	}
	refusal := errors.New("bundle.key_file holds no PEM public key; make one with \"openssl pkey -pubout\"")
	for block, rest := pem.Decode(keys); block != nil; block, rest = pem.Decode(rest) {
		if key, err := x509.ParsePKIXPublicKey(block.Bytes); err == nil {
			if payload, err := signature.Verify(key); err == nil {
				return payload, nil
			}
			refusal = errors.New("no key in bundle.key_file has signed it")
		}
	}
	return nil, refusal
}

// asSigned returns a file in the form that OPA hashes: JSON with sorted keys and no spaces, and the rest as it is.
func asSigned(name string, content []byte) []byte {
	if name != manifestFile && name != dataFile {
		return content
	}
	var value any
	var plain bytes.Buffer
	decoder, encoder := json.NewDecoder(bytes.NewReader(content)), json.NewEncoder(&plain)
	decoder.UseNumber()
	encoder.SetEscapeHTML(false)
	if decoder.Decode(&value) != nil || encoder.Encode(value) != nil {
		return content
	}
	return bytes.TrimSuffix(plain.Bytes(), []byte("\n"))
}
