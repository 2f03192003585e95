package approvers

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"example.com/git-escrow/attest"
	"example.com/git-escrow/internal/config"
	"example.com/git-escrow/internal/facts"
	"example.com/git-escrow/internal/ledger"
)

const (
	trustVersion = 1
	tagRule      = "new-tag"
)

// A trustFile is a trust file as it is written.
type trustFile struct {
	Version      int            `toml:"version"`
	TagQuorum    *int           `toml:"tag_quorum"`
	SelfApproval *bool          `toml:"self_approval"`
	Quorum       map[string]int `toml:"quorum,omitempty"`
	Gates        []trustedGate  `toml:"gates"`
	Approvers    []trustedName  `toml:"approvers"`
}

type trustedGate struct {
	Key     string `toml:"key,multiline"`
	Vouches bool   `toml:"vouches,omitempty"`
	term

	keys []attest.Verifier
}

type trustedName struct {
	Name  string   `toml:"name"`
	Key   string   `toml:"key,multiline,omitempty"`
	Repos []string `toml:"repos,omitempty"`
	Refs  []string `toml:"refs,omitempty"`
	Rules []string `toml:"rules,omitempty"`
	term
}

// A term says when a key counts. An attestation states its own place in the log, and
// a thief may state any. So a term that has ended also lists what the log held.
type term struct {
	From         string    `toml:"from,omitempty"`
	Until        string    `toml:"until,omitempty"`
	Attestations *[]string `toml:"attestations,multiline,omitempty"`

	from, until ledger.Place
	listed      map[string]bool
}

func (t *term) parse() (err error) {
	if (t.Until == "") != (t.Attestations == nil) {
		return errors.New("until and attestations go together, or a stolen key could claim an earlier place; revoke or rotate the key, and \"git escrow key --trust\" prints both")
	}
	if t.From != "" {
		t.from, err = ledger.ParsePlace(t.From)
	}
	if t.Until != "" && err == nil {
		t.until, err = ledger.ParsePlace(t.Until)
		t.listed = map[string]bool{}
		for _, digest := range *t.Attestations {
			t.listed[strings.ToLower(digest)] = true
		}
	}
	return err
}

func (t *term) has(a *attest.Attestation) bool {
	at := ledger.PlaceOf(a.Checkpoint)
	return (t.From == "" || t.from.NotAfter(at)) && (t.Until == "" || at.NotAfter(t.until) && t.listed[a.Digest()])
}

// Trust is a caller's word on whose attestations count, and how many people they take.
type Trust struct {
	file trustFile
	list *List // its entries are in the order of file.Approvers
}

// ReadTrust reads a trust file.
func ReadTrust(path string) (*Trust, error) {
	file, err := os.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("cannot read the trust file: %w", err)
	} else if _, err := attest.ParseVerifiers(file); err == nil {
		return nil, fmt.Errorf("%s holds keys alone; give it with --key, or print a trust file with \"git escrow key --trust\"", path)
	}
	t := &Trust{}
	err = config.Decode(path, file, &t.file)
	if v := t.file.Version; v == 0 && err == nil {
		return nil, fmt.Errorf("%s is not a trust file, since it has no version; \"git escrow key --trust\" prints one", path)
	} else if v != trustVersion && v != 0 {
		return nil, fmt.Errorf("%s has version %d, and this git-escrow reads trust files of version %d; \"git escrow key --trust\" prints one", path, v, trustVersion)
	} else if err != nil {
		return nil, err
	}
	if err := cmp.Or(t.parseGates(), t.parsePeople(path)); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return t, nil
}

// ended notes for each key whether its term has ended.
type ended map[string]bool

// add refuses a key whose open entry would undo the end of another.
func (e ended) add(keys []attest.Verifier, t *term) error {
	for _, key := range keys {
		if was, seen := e[key.ID()]; seen && was != (t.Until != "") {
			return fmt.Errorf("key %.8s is listed both with until and without; end it everywhere, or nowhere", key.ID())
		}
		e[key.ID()] = t.Until != ""
	}
	return t.parse()
}

func (t *Trust) parseGates() (err error) {
	if len(t.file.Gates) == 0 {
		return errors.New("it lists no key under [[gates]]")
	}
	seen := ended{}
	for i := range t.file.Gates {
		gate := &t.file.Gates[i]
		if gate.keys, err = attest.ParseVerifiers([]byte(gate.Key)); err == nil {
			err = seen.add(gate.keys, &gate.term)
		}
		if err != nil {
			return fmt.Errorf("gate %d: %w", i+1, err)
		}
	}
	return nil
}

func (t *Trust) parsePeople(path string) error {
	settings := config.Approval{Quorum: map[string]int{}, SelfApproval: t.file.SelfApproval == nil || *t.file.SelfApproval}
	for rule, n := range t.file.Quorum {
		if rule = strings.ToLower(strings.TrimSpace(rule)); n < 1 || strings.HasPrefix(rule, "!") {
			return fmt.Errorf("the quorum for %q must be 1 or more, and cannot leave rules out", rule)
		}
		settings.Quorum[rule] = max(n, settings.Quorum[rule])
	}
	if t.file.TagQuorum != nil && *t.file.TagQuorum < 0 {
		return errors.New("tag_quorum must be 0 or more")
	}
	for i, a := range t.file.Approvers {
		if a.Name = strings.TrimSpace(a.Name); a.Name == "" || isUnnamed(a.Name) {
			return fmt.Errorf("approver %d needs a person's name", i+1)
		}
		for j, rule := range a.Rules {
			a.Rules[j] = strings.ToLower(strings.TrimSpace(rule))
		}
		settings.Approvers = append(settings.Approvers, config.Approver{Name: a.Name, Key: a.Key, Repos: a.Repos, Refs: a.Refs, Rules: a.Rules})
	}
	entries, err := parseApprovers(settings)
	t.list = &List{entries: entries, settings: &config.Config{Approval: settings}, file: path}
	seen := ended{}
	for i, entry := range entries {
		if err := seen.add(entry.keys, &t.file.Approvers[i].term); err != nil {
			return fmt.Errorf("approver %q: %w", entry.Name, err)
		}
	}
	return err
}

// GateKeys returns the keys whose attestations may count.
func (t *Trust) GateKeys() (keys []attest.Verifier) {
	for _, gate := range t.file.Gates {
		keys = append(keys, gate.keys...)
	}
	return keys
}

// Rules returns the names and globs of the rules that have a quorum.
func (t *Trust) Rules() (names []string) {
	for name := range t.list.settings.Approval.Quorum {
		names = append(names, name)
	}
	slices.Sort(names)
	return names
}

// Quorum returns how many people must have signed for a finding of a rule.
func (t *Trust) Quorum(rule string) int { return t.list.Quorum(rule) }

// TagQuorum returns how many people must have signed for a tag.
func (t *Trust) TagQuorum() int {
	if t.file.TagQuorum != nil {
		return *t.file.TagQuorum
	}
	return t.list.TagQuorum()
}

// TagQuorum returns how many people must accept a new tag.
func (l *List) TagQuorum() int { return l.Quorum(tagRule) }

// Counts reports whether an attestation is within the term of the gate that signed it.
func (t *Trust) Counts(a *attest.Attestation) bool {
	return slices.ContainsFunc(t.file.Gates, func(gate trustedGate) bool { return gate.signed(a) })
}

func (g trustedGate) signed(a *attest.Attestation) bool {
	return slices.Contains(g.keys, a.SignedBy()) && g.has(a)
}

// An Endorsement is a pass that counts for a person of the trust file.
type Endorsement struct {
	Name    string
	Pass    *attest.Pass
	In      *attest.Attestation
	Vouched bool // it is only the gate's word

	rules []string
}

// Approves reports whether the person may approve a rule's findings.
func (e Endorsement) Approves(rule string) bool {
	return len(e.rules) == 0 || rule != facts.AnyRule && within(e.rules, rule)
}

// ApprovesTag reports whether the person may approve a tag.
func (e Endorsement) ApprovesTag() bool { return e.Approves(tagRule) }

// Endorsements checks the passes in an attestation that Counts.
func (t *Trust) Endorsements(a *attest.Attestation) (found []Endorsement) {
	vouches := slices.ContainsFunc(t.file.Gates, func(gate trustedGate) bool { return gate.Vouches && gate.signed(a) })
	for i := range a.Passes {
		p := &a.Passes[i]
		action := ledger.Action{Kind: facts.KindPush, Repo: p.Repo, Target: p.Target, Into: a.Into}
		for j, entry := range t.list.entries {
			own := p.Role == attest.RolePerson && slices.ContainsFunc(entry.keys, func(key attest.Verifier) bool { return p.VerifySignature(key) == nil })
			vouched := vouches && entry.Name == p.Issuer && (p.Role == attest.RoleSignedIn || p.Role == attest.RoleVouched)
			if (own || vouched) && t.file.Approvers[j].has(a) && entry.reaches(action) && t.list.MayApprove(entry.Name, facts.Actor{Name: p.Holder}) == nil {
				found = append(found, Endorsement{Name: entry.Name, Pass: p, In: a, Vouched: vouched, rules: entry.Rules})
			}
		}
	}
	return found
}

// People keeps one endorsement for each person. The word of gates counts for one person at most.
func People(all []Endorsement) (people []Endorsement) {
	isNew := func(e Endorsement) bool {
		return !slices.ContainsFunc(people, func(other Endorsement) bool { return strings.EqualFold(other.Name, e.Name) })
	}
	for _, e := range all {
		if !e.Vouched && isNew(e) {
			people = append(people, e)
		}
	}
	if i := slices.IndexFunc(all, isNew); i >= 0 {
		people = append(people, all[i])
	}
	return people
}
