package approvers

import (
	"bytes"
	"context"
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec" //nolint:depguard // only to name the plug-in's errors; sigstore starts it
	"regexp"
	"time"

	"github.com/sigstore/sigstore/pkg/signature"
	"github.com/sigstore/sigstore/pkg/signature/kms/cliplugin"
	"github.com/sigstore/sigstore/pkg/signature/options"

	"example.com/git-escrow/attest"
	"example.com/git-escrow/internal/config"
	"example.com/git-escrow/internal/fsutil/durable"
)

const (
	kmsVersion = 1
	// kmsTimeout is short, since an admission waits for the signature with the ledger locked.
	kmsTimeout = 20 * time.Second
)

// A KMSKey signs attestations through one of sigstore's plug-ins. Its public half
// is kept here, so that only signing needs the KMS, and the KMS cannot swap the key.
type KMSKey struct {
	Version   int    `json:"version"`
	URI       string `json:"uri"`
	PublicKey string `json:"public_key"`

	public attest.Verifier
}

// FindKMSKey asks a plug-in for the key at uri, and tries it.
func FindKMSKey(ctx context.Context, uri string) (*KMSKey, error) {
	k := &KMSKey{Version: kmsVersion, URI: uri}
	err := k.call(ctx, func(ctx context.Context, plugin signature.Signer) error {
		public, err := plugin.PublicKey(options.WithContext(ctx))
		if err != nil {
			return err
		} else if key, ok := public.(*ecdsa.PublicKey); ok && key.Curve != elliptic.P256() {
			return errors.New("an ECDSA key must be on P-256")
		}
		k.public, err = attest.NewVerifier(public)
		return err
	})
	if err != nil {
		return nil, err
	}
	k.PublicKey = string(k.public.Encode())
	_, err = k.Sign([]byte("git-escrow/trial/v1\n"))
	return k, err
}

// Verifier returns the key's public half.
func (k *KMSKey) Verifier() attest.Verifier { return k.public }

// Sign runs the plug-in, and checks its answer.
func (k *KMSKey) Sign(message []byte) (signed []byte, err error) {
	err = k.call(context.Background(), func(ctx context.Context, plugin signature.Signer) error {
		if signed, err = plugin.SignMessage(bytes.NewReader(message), options.WithContext(ctx)); err == nil && !k.public.Signed(message, signed) {
			return fmt.Errorf("its signature is not one of key %.8s, by Ed25519, ECDSA or RSA PKCS #1 v1.5 with SHA-256; if the key has changed, run \"git escrow key rotate --kms URI\"", k.public.ID())
		}
		return err
	})
	return signed, err
}

func (k *KMSKey) call(ctx context.Context, do func(context.Context, signature.Signer) error) (err error) {
	// The name becomes part of a program's, so it must not be a path.
	if ok, _ := regexp.MatchString(`^[A-Za-z0-9][A-Za-z0-9_.-]*://.`, k.URI); !ok {
		return fmt.Errorf("%q does not name a key in a KMS; write it as NAME://KEY, for the program sigstore-kms-NAME", k.URI)
	}
	ctx, cancel := context.WithTimeout(ctx, kmsTimeout)
	defer cancel()
	defer func() {
		if recover() != nil { // sigstore's client does not check that an answer has its part
			err = errors.New("the plug-in's answer is empty")
		}
		if errors.Is(err, exec.ErrNotFound) {
			err = fmt.Errorf("%w; install that plug-in", err)
		}
		if err != nil {
			err = fmt.Errorf("cannot use the key %q: %w", k.URI, err)
		}
	}()
	plugin, err := cliplugin.LoadSignerVerifier(ctx, k.URI, crypto.SHA256)
	if err != nil {
		return err
	}
	return do(ctx, plugin)
}

// readKMSKey returns nil if attestations are signed with the local key.
func readKMSKey(home config.Home) (*KMSKey, error) {
	k := &KMSKey{}
	file, err := os.ReadFile(home.KMSKeyFile())
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err == nil {
		err = json.Unmarshal(file, k)
	}
	if err == nil && k.Version != kmsVersion {
		err = fmt.Errorf("it has version %d, and this git-escrow reads version %d", k.Version, kmsVersion)
	}
	var keys []attest.Verifier
	if err == nil {
		keys, err = attest.ParseVerifiers([]byte(k.PublicKey))
	}
	if err != nil {
		return nil, fmt.Errorf("cannot read %s: %w", home.KMSKeyFile(), err)
	}
	k.public = keys[0]
	return k, nil
}

// WriteKMSKey makes a key the one that signs attestations. Nil goes back to the local key.
func WriteKMSKey(home config.Home, k *KMSKey) error {
	if k == nil {
		if err := os.Remove(home.KMSKeyFile()); !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		return nil
	}
	file, err := json.Marshal(k)
	if err != nil {
		return err
	}
	return durable.Replace(home.KMSKeyFile(), file)
}
