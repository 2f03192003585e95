package approvers

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"example.com/git-escrow/attest"
	"example.com/git-escrow/internal/config"
	"example.com/git-escrow/internal/fsutil/durable"
	"example.com/git-escrow/internal/ledger"
)

// Keys are the local signing key, and the public halves of those before it.
type Keys struct {
	Current *attest.Key
	KMS     *KMSKey // if it is not nil, it signs attestations in place of Current
	Retired []attest.Verifier
}

// OpenKeys reads the local keys. At first use it makes one.
func OpenKeys(home config.Home) (*Keys, error) {
	if _, err := home.Dir(); err != nil {
		return nil, err
	}
	current, err := attest.OpenKey(home.KeyFile())
	if err != nil {
		return nil, err
	}
	keys := &Keys{Current: current}
	if keys.KMS, err = readKMSKey(home); err != nil {
		return nil, err
	}
	file, err := os.ReadFile(home.RetiredKeysFile())
	if err == nil && len(file) > 0 {
		keys.Retired, err = attest.ParseVerifiers(file)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("cannot read %s: %w", home.RetiredKeysFile(), err)
	}
	return keys, nil
}

// Trusted returns every key whose attestations count as ours, the current one first.
func (k *Keys) Trusted() []attest.Verifier {
	return append([]attest.Verifier{k.Attester().Verifier()}, k.Retired...)
}

// Attester returns the key that signs attestations.
func (k *Keys) Attester() attest.AnySigner {
	if k.KMS != nil {
		return k.KMS
	}
	return k.Current
}

// All is Trusted, with the local key also where that signs no attestations.
func (k *Keys) All() []attest.Verifier {
	if k.KMS != nil {
		return append(k.Trusted(), k.Current.Verifier())
	}
	return k.Trusted()
}

// RetiredLocal returns the retired keys that may have signed checkpoints.
func (k *Keys) RetiredLocal() (keys []attest.PublicKey) {
	for _, key := range k.Retired {
		if plain, ok := key.(attest.PublicKey); ok {
			keys = append(keys, plain)
		}
	}
	return keys
}

// WriteRetired replaces the list of earlier keys.
func WriteRetired(home config.Home, keys []attest.Verifier) error {
	var file []byte
	for _, key := range keys {
		file = append(file, key.Encode()...)
	}
	return durable.Replace(home.RetiredKeysFile(), file)
}

// KnownKeys returns the local keys and those of the approvers.
func (l *List) KnownKeys() []attest.Verifier {
	keys := l.Keys.All()
	for _, a := range l.entries {
		keys = append(keys, a.keys...)
	}
	return keys
}

// KeyWithID returns the known key with that id.
func (l *List) KeyWithID(id string) (attest.Verifier, error) {
	for _, key := range l.KnownKeys() {
		if key.ID() == id {
			return key, nil
		}
	}
	return nil, fmt.Errorf("key %.8s is %w's; the operator lists keys under [[approval.approvers]]", id, ErrNotAnApprover)
}

// TrustedAtForge returns the keys whose attestations of an approval count at a
// forge: the local ones and forge.trusted_keys, unless they are revoked.
func (l *List) TrustedAtForge(ctx context.Context) ([]attest.Verifier, error) {
	var listed, trusted []attest.Verifier
	for i, entry := range l.settings.Forge.TrustedKeys {
		keys, err := attest.ParseVerifiers([]byte(entry))
		if err != nil {
			return nil, fmt.Errorf("%s: entry %d of forge.trusted_keys: %w; \"git escrow key\" prints an installation's key", l.file, i+1, err)
		}
		listed = append(listed, keys...)
	}
	if l.records == nil {
		return listed, nil
	}
	for _, key := range append(listed, l.Keys.Trusted()...) {
		if revoked, err := l.records.IsRevoked(ctx, ledger.AKey, key.ID()); err != nil {
			return nil, err
		} else if !revoked {
			trusted = append(trusted, key)
		}
	}
	return trusted, nil
}

// KeysToVerify returns the keys that verify trusts: those in the files, else the
// local ones. It never makes a key, and never takes one from a repository.
func KeysToVerify(files []string) (keys []attest.Verifier, err error) {
	for _, path := range files {
		file, err := os.ReadFile(path)
		if err != nil {
			return nil, fmt.Errorf("cannot read the key: %w", err)
		}
		found, err := attest.ParseVerifiers(file)
		if err != nil {
			return nil, fmt.Errorf("%s: %w; \"git escrow key\" prints one", path, err)
		}
		keys = append(keys, found...)
	}
	if len(keys) > 0 {
		return keys, nil
	}
	home, err := config.FindHome()
	if err == nil {
		_, err = os.Stat(home.KeyFile())
	}
	if err != nil {
		return nil, errors.New("there is no key to trust; give --key FILE, with what \"git escrow key\" prints where the commits were judged")
	}
	local, err := OpenKeys(home)
	if err != nil {
		return nil, err
	}
	return local.Trusted(), nil
}
