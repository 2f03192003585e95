package approvers

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"

	"example.com/git-escrow/attest"
	"example.com/git-escrow/internal/ledger"
)

// TrustFile writes the settings as a trust file. A key that is retired or revoked counts
// only in what the ledger holds of it. Notes say whose approvals it leaves out.
func (l *List) TrustFile(ctx context.Context) (file []byte, notes []string, err error) {
	w := &trustWriter{list: l}
	if err := w.readLedger(ctx); err != nil {
		return nil, nil, err
	}
	tagQuorum, approval := l.TagQuorum(), l.settings.Approval
	w.file = trustFile{Version: trustVersion, TagQuorum: &tagQuorum, SelfApproval: &approval.SelfApproval, Quorum: approval.Quorum}
	if err := w.addGates(ctx); err != nil {
		return nil, nil, err
	}
	if err := w.addApprovers(ctx); err != nil {
		return nil, nil, err
	}
	w.noteUnlisted()
	file, err = toml.Marshal(w.file)
	return file, w.notes, err
}

type trustWriter struct {
	list  *List
	file  trustFile
	notes []string

	now      ledger.Place
	attested []*attest.Attestation // by our keys, oldest first
}

func (w *trustWriter) readLedger(ctx context.Context) error {
	bundles, err := w.list.records.Bundles(ctx, "", "")
	if err != nil {
		return err
	}
	for _, bundle := range bundles {
		if a, err := attest.VerifyWith(bundle, w.list.Keys.Trusted()...); err == nil {
			w.attested = append(w.attested, a)
		}
	}
	checkpoint, err := w.list.records.Checkpoint(ctx)
	w.now = ledger.PlaceOf(checkpoint)
	return err
}

// termOf returns an open term, or one that ends with the last attestation in which the key has a part.
func (w *trustWriter) termOf(ctx context.Context, key attest.Verifier, hasPart func(*attest.Attestation) bool) (term, error) {
	revoked, err := w.list.records.IsRevoked(ctx, ledger.AKey, key.ID())
	retired := slices.Contains(w.list.Keys.Retired, key) && key != w.list.Keys.Attester().Verifier()
	if err != nil || !revoked && !retired {
		return term{}, err
	}
	digests, last := []string{}, w.now
	for _, a := range w.attested {
		if at := ledger.PlaceOf(a.Checkpoint); hasPart(a) {
			if len(digests) == 0 || last.NotAfter(at) {
				last = at
			}
			digests = append(digests, a.Digest())
		}
	}
	return term{Until: last.String(), Attestations: &digests}, nil
}

func (w *trustWriter) addGates(ctx context.Context) error {
	others, err := w.list.TrustedAtForge(ctx)
	if err != nil {
		return err
	}
	var seen []attest.Verifier
	for _, key := range append(w.list.Keys.Trusted(), others...) {
		if slices.Contains(seen, key) {
			continue
		}
		seen = append(seen, key)
		t, err := w.termOf(ctx, key, func(a *attest.Attestation) bool { return a.SignedBy() == key })
		if err != nil {
			return err
		}
		w.file.Gates = append(w.file.Gates, trustedGate{Key: string(key.Encode()), term: t})
	}
	return nil
}

func (w *trustWriter) addApprovers(ctx context.Context) error {
	entries := w.list.entries
	if len(entries) == 0 {
		local := approver{keys: []attest.Verifier{w.list.Keys.Current.Verifier()}}
		local.Name, local.keys = LocalPerson(), append(local.keys, w.list.Keys.Retired...)
		entries = []approver{local}
	}
	var keyless []string
	for _, entry := range entries {
		named := trustedName{Name: entry.Name, Repos: entry.Repos, Refs: entry.Refs, Rules: entry.Rules}
		if len(entry.keys) == 0 && entry.Name != "" {
			w.file.Approvers, keyless = append(w.file.Approvers, named), append(keyless, entry.Name)
		}
		for _, key := range entry.keys {
			var err error
			named.Key = string(key.Encode())
			named.term, err = w.termOf(ctx, key, func(a *attest.Attestation) bool {
				return slices.ContainsFunc(a.Passes, func(p attest.Pass) bool { return p.Key == key.ID() })
			})
			if err != nil {
				return err
			}
			w.file.Approvers = append(w.file.Approvers, named)
		}
	}
	if len(keyless) > 0 {
		w.notes = append(w.notes, fmt.Sprintf("there is no key for %s; to take a gate's word for one of them, add \"vouches = true\" to that gate", strings.Join(keyless, ", ")))
	}
	return nil
}

// noteUnlisted names those who have approved with a key that the settings no longer have.
func (w *trustWriter) noteUnlisted() {
	seen := map[string]bool{}
	for _, key := range w.list.KnownKeys() {
		seen[key.ID()] = true
	}
	for _, a := range w.attested {
		for _, p := range a.Passes {
			if p.Role == attest.RolePerson && !seen[p.Key] {
				seen[p.Key] = true
				w.notes = append(w.notes, fmt.Sprintf("%q has approved with key %.8s, which is not in the settings; for those releases to verify, list it again and run \"git escrow revoke key\"", p.Issuer, p.Key))
			}
		}
	}
}
