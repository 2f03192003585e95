package policies

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"example.com/git-escrow/internal/config"
	"example.com/git-escrow/policies/bundle"
)

const snapshotVersion = 2

// A snapshot has the text of every rule, the pack's too, and every list, so that
// a later release can replay a decision. It holds no local path.
type snapshot struct {
	Version    int           `json:"version"`
	Settings   config.Policy `json:"settings"`
	Deadline   time.Duration `json:"deadline"`
	Operator   sources       `json:"operator,omitempty"`
	Repository sources       `json:"repository,omitempty"`
	Bundle     bundle.ID     `json:"bundle,omitzero"`
	Pack       sources       `json:"pack"`
	Lists      tables        `json:"lists"` // absent in version 1, whose rules read none
}

// Snapshot returns all that a decision depends on besides its input. The
// caller must not change it.
func (p *Policy) Snapshot() []byte {
	encoded, _ := p.snapshot()
	return encoded
}

// Digest returns the SHA-256 of Snapshot, in hex.
func (p *Policy) Digest() string {
	_, sum := p.snapshot()
	return sum
}

func (p *Policy) takeSnapshot() ([]byte, string) {
	// Strings, numbers, and lists and maps of them always encode.
	encoded, _ := json.Marshal(snapshot{
		Version: snapshotVersion, Settings: p.settings, Deadline: p.deadline, Bundle: p.bundle,
		Operator: p.operator.sources, Repository: p.repository.files, Pack: p.pack.sources, Lists: p.pack.tables,
	})
	return encoded, digest(encoded)
}

// Restore returns the policy that a snapshot was taken of.
func Restore(encoded []byte) (*Policy, error) {
	var s snapshot
	err := json.Unmarshal(encoded, &s)
	switch {
	case s.Version > snapshotVersion:
		return nil, fmt.Errorf("the recorded policy has version %d, and this git-escrow reads version %d; upgrade it", s.Version, snapshotVersion)
	case err != nil:
		return nil, fmt.Errorf("the recorded policy is damaged: %w", err)
	case s.Version < 1 || s.Deadline <= 0 || s.Pack[decisionFile] == "":
		return nil, errors.New("the recorded policy is damaged: a part is missing")
	}
	p := newBase(newPack(s.Pack, s.Lists), s.Operator, "policy", s.Settings, s.Deadline).policy(s.Repository)
	p.snapshot = func() ([]byte, string) { return encoded, digest(encoded) }
	return p, nil
}

func digest(content []byte) string {
	sum := sha256.Sum256(content)
	return hex.EncodeToString(sum[:])
}
