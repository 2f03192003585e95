package boundary

import (
	"bytes"
	"crypto/ed25519"
	"math/big"
	"reflect"
	"slices"
	"testing"
	"time"

	"example.com/git-escrow/attest"
	"example.com/git-escrow/internal/approvers"
	"example.com/git-escrow/internal/ledger"
)

// TestNoChangedPassAdmits tries each pass both ways in: handed to Submit, and
// planted in the ledger for the next proposal to find.
func TestNoChangedPassAdmits(t *testing.T) {
	t.Parallel()
	approver, stranger := attest.NewKey(), attest.NewKey()
	w, ctx := newWorld(t, listed("reviewer", approver, "")+listed("other", attest.NewKey(), ""), ledger.Options{}), t.Context()
	held, other := w.mustPush(t, ledger.Held, 1, trunk), w.mustPush(t, ledger.Held, 1, "refs/tags/v1")
	good := func() attest.Pass {
		p := approvers.Draft(held, "reviewer", attest.RolePerson, time.Now(), time.Hour)
		check(t, p.Sign(approver))
		return p
	}
	bad := map[string]attest.Pass{}
	for field := range reflect.TypeFor[attest.Pass]().Fields() {
		p := good()
		switch value := reflect.ValueOf(&p).Elem().FieldByIndex(field.Index); {
		case value.CanInt():
			value.SetInt(value.Int() + 1)
		case value.Kind() == reflect.String:
			value.SetString(value.String() + "0")
		default:
			value.Set(reflect.Append(value, reflect.Zero(value.Type().Elem())))
		}
		bad[field.Name+" changed after signing"] = p
	}
	for name, mutate := range map[string]func(*attest.Pass){
		"a later version":      func(p *attest.Pass) { p.Version++ },
		"another action":       func(p *attest.Pass) { p.Action = other.Digest() },
		"another attempt":      func(p *attest.Pass) { p.Attempt = other.ID },
		"a later admission":    func(p *attest.Pass) { p.After = approvers.RandomID() },
		"another issuer":       func(p *attest.Pass) { p.Issuer = "other" },
		"the policy's role":    func(p *attest.Pass) { p.Role = attest.RolePolicy },
		"the signed-in role":   func(p *attest.Pass) { p.Role = attest.RoleSignedIn },
		"no role":              func(p *attest.Pass) { p.Role = "" },
		"another holder":       func(p *attest.Pass) { p.Holder = "other-bot" },
		"any holder":           func(p *attest.Pass) { p.Holder = attest.AnyHolder },
		"another repository":   func(p *attest.Pass) { p.Repo += "2" },
		"another target":       func(p *attest.Pass) { p.Target = other.Target },
		"another state":        func(p *attest.Pass) { p.State = commitID(7) },
		"another content":      func(p *attest.Pass) { p.Content = commitID(7) },
		"version 1, with more": func(p *attest.Pass) { p.Version = 1 },
		"no findings":          func(p *attest.Pass) { p.Findings = nil },
		"others' findings":     func(p *attest.Pass) { p.Findings = []string{other.Findings[0].Key()} },
		"not good yet":         func(p *attest.Pass) { p.NotBefore = p.NotAfter - 1 },
		"expired":              func(p *attest.Pass) { p.NotAfter = time.Now().UnixMilli() },
		"no nonce":             func(p *attest.Pass) { p.Nonce = "" },
		"a nonce that is odd":  func(p *attest.Pass) { p.Nonce = p.Nonce[1:] + "'" },
	} {
		p := good()
		mutate(&p)
		check(t, p.Sign(approver))
		bad["signed with "+name] = p
	}
	for name, trick := range map[string]func(*attest.Pass){
		"no signature":               func(p *attest.Pass) { p.Signature = nil },
		"zeros":                      func(p *attest.Pass) { p.Signature = make([]byte, ed25519.SignatureSize) },
		"cut short":                  func(p *attest.Pass) { p.Signature = p.Signature[:ed25519.SignatureSize-1] },
		"one bit":                    func(p *attest.Pass) { p.Signature[5] ^= 1 },
		"plus the order":             func(p *attest.Pass) { copy(p.Signature[32:], plusGroupOrder(p.Signature[32:])) },
		"another pass's":             func(p *attest.Pass) { p.Signature = good().Signature },
		"a stranger's key":           func(p *attest.Pass) { _ = p.Sign(stranger) },
		"a stranger, disguised":      func(p *attest.Pass) { p.Signature, _ = stranger.Sign(p.Encode()) },
		"the local key":              func(p *attest.Pass) { _ = p.Sign(w.b.keys.Current) },
		"the local key as policy":    func(p *attest.Pass) { p.Role = attest.RolePolicy; _ = p.Sign(w.b.keys.Current) },
		"the local key as signed in": func(p *attest.Pass) { p.Role = attest.RoleSignedIn; _ = p.Sign(w.b.keys.Current) },
		"another domain": func(p *attest.Pass) {
			p.Signature, _ = approver.Sign(bytes.Replace(p.Encode(), []byte("/pass/"), []byte("/note/"), 1))
		},
		"a moved boundary": func(p *attest.Pass) { p.Policy, p.State = p.State[39:]+p.Policy, p.State[:39] },
	} {
		p := good()
		trick(&p)
		bad[name] = p
	}
	for name, p := range bad {
		if _, err := w.b.Submit(ctx, held.ID, []attest.Pass{p}, ""); err == nil {
			t.Errorf("%s: accepted", name)
		}
		check(t, w.b.ledger.Update(ctx, func(tx *ledger.Tx) error { return tx.AddPass(ctx, held.Repo, p) }))
		if _, err := w.push(ctx, 1, trunk); err != nil || len(w.effects()) > 0 {
			t.Fatalf("%s: %d effects, %v", name, len(w.effects()), err)
		}
	}
	t.Logf("%d changed passes, and no admission", len(bad))
	_, err := w.b.Submit(ctx, held.ID, []attest.Pass{good()}, "")
	check(t, err)
	w.expect(t, held, ledger.Released, 1)
}

// plusGroupOrder returns the other spelling of a signature's little-endian scalar.
func plusGroupOrder(scalar []byte) []byte {
	order, _ := new(big.Int).SetString("27742317777372353535851937790883648493", 10)
	order.Add(order, new(big.Int).Lsh(big.NewInt(1), 252))
	scalar = slices.Clone(scalar)
	slices.Reverse(scalar)
	order.Add(order, new(big.Int).SetBytes(scalar)).FillBytes(scalar)
	slices.Reverse(scalar)
	return scalar
}
