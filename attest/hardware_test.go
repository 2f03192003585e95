package attest

import (
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/sha256"
	"io"
	"net"
	"slices"
	"testing"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/agent"
)

// A token signs as OpenSSH's PROTOCOL.u2f describes, behind ssh-agent's protocol.
type token struct {
	agent.Agent
	inner  ssh.Signer
	public ssh.PublicKey
	flags  byte
}

func (k *token) List() ([]*agent.Key, error) {
	return []*agent.Key{{Format: k.public.Type(), Blob: k.public.Marshal()}}, nil
}

func (k *token) Sign(_ ssh.PublicKey, message []byte) (*ssh.Signature, error) {
	application, digest, rest := sha256.Sum256([]byte("ssh:")), sha256.Sum256(message), []byte{k.flags, 0, 0, 0, 7}
	made, err := k.inner.Sign(rand.Reader, slices.Concat(application[:], rest, digest[:]))
	if err != nil {
		return nil, err
	}
	return &ssh.Signature{Format: k.public.Type(), Blob: made.Blob, Rest: rest}, nil
}

func TestAHardwareKeySignsOnlyWithATouch(t *testing.T) {
	_, edwards, _ := ed25519.GenerateKey(nil)
	nist, _ := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	for kind, private := range map[string]any{ssh.KeyAlgoSKED25519: edwards, ssh.KeyAlgoSKECDSA256: nist} {
		t.Run(kind, func(t *testing.T) {
			check := func(err error) {
				if t.Helper(); err != nil {
					t.Fatal(err)
				}
			}
			inner, err := ssh.NewSignerFromKey(private)
			check(err)
			type name struct{ Name string }
			fields := inner.PublicKey().Marshal()[4+len(inner.PublicKey().Type()):]
			public, err := ssh.ParsePublicKey(slices.Concat(ssh.Marshal(name{kind}), fields, ssh.Marshal(name{"ssh:"})))
			check(err)
			device := &token{inner: inner, public: public, flags: touched}
			here, there := net.Pipe()
			defer here.Close()
			go func(conn io.ReadWriter) { _ = agent.ServeAgent(device, conn) }(there)
			signers, err := AllAgentSigners(here)
			check(err)
			listed, err := ParseVerifiers(ssh.MarshalAuthorizedKey(public))
			check(err)
			plain, err := ParseVerifiers(ssh.MarshalAuthorizedKey(inner.PublicKey()))
			if check(err); len(signers) != 1 || signers[0].Verifier() != listed[0] || plain[0].ID() != listed[0].ID() {
				t.Fatal("the token's key is not the listed one, or could be listed twice")
			}

			p := &Pass{Version: PassVersion, Issuer: "ann"}
			check(p.SignWith(signers[0]))
			check(p.VerifySignature(listed[0]))
			if p.Issuer = "bob"; p.VerifySignature(listed[0]) == nil {
				t.Error("an edited pass verifies")
			}
			device.flags = 0
			if p.SignWith(signers[0]) == nil {
				t.Error("a signature without a touch counts")
			}
		})
	}
}
