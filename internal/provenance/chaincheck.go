package provenance

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"

	"example.com/git-escrow/attest"
	"example.com/git-escrow/internal/config"
	"example.com/git-escrow/internal/facts"
	"example.com/git-escrow/internal/git"
	"example.com/git-escrow/internal/text"
)

// A ChainChecker reads what one push adds to chains. Any writer can make a key and
// sign with it, so a bundle is bounded and searched like any other content.
type ChainChecker struct {
	Objects *git.Objects
	Limits  config.Limits
	Tips    map[string]string // of the chains before the push, by ref

	archived map[string]map[[sha256.Size]byte]bool // the bundles in the archives that it has read

	size config.Size // of the bundles so far
}

// An Addition is an attestation that a push adds, and the secrets in its text.
type Addition struct {
	*attest.Attestation
	Commit  string
	Secrets []facts.Secret
}

// Check reports whether moving the chain called ref from old to tip only adds
// bundles that the chain's own key signed, and returns them, newest first. It
// says nothing of whether that key is to be trusted.
func (c *ChainChecker) Check(ref, old, tip string) (added []Addition, err error) {
	switch tip {
	case "":
		return nil, c.checkArchived(ref, old)
	case old:
		return nil, nil
	}
	var fault error
	at := tip
	err = walk(c.Objects, tip, int64(c.Limits.AttestationSize), func(link *Link) bool {
		if c.size += config.Size(len(link.Bundle)); link.tooLarge || c.size > c.Limits.AttestationSize {
			fault = &config.LimitError{What: "the push's attestations are too large", Setting: "attestation_size", Limit: c.Limits.AttestationSize}
			return false
		}
		addition := Addition{Commit: link.Commit}
		if addition.Attestation, fault = link.check(ref); fault == nil {
			addition.Secrets, fault = scanBundle(addition.Attestation)
		}
		if fault != nil {
			fault = fmt.Errorf("commit %s is not a valid attestation: %w", text.Short(link.Commit), fault)
			return false
		}
		added, at = append(added, addition), link.Parent
		return at != old
	})
	if err = errors.Join(err, fault); err == nil && at != old {
		err = errors.New("attestations can only be added, by a fast-forward")
	}
	return added, err
}

func (l *Link) check(ref string) (*attest.Attestation, error) {
	keys, err := attest.ParseVerifiers(l.Key)
	if err != nil {
		return nil, errors.New("it has no key")
	}
	a, err := attest.VerifyWith(l.Bundle, keys[0])
	if err != nil {
		return nil, err
	}
	entries, err := l.tree.List("")
	switch {
	case err != nil:
		return nil, err
	case ChainRef(a.SignedBy(), a.Ref) != ref && archiveOf(a) != ref:
		return nil, errors.New("it belongs on another chain")
	case len(entries) != 2 || !bytes.Equal(l.Key, a.SignedBy().Encode()) || !bytes.Equal(l.plain, commit(l.tree.ID, l.Parent, a)):
		return nil, errors.New("it carries something besides its bundle and key")
	}
	return a, nil
}
