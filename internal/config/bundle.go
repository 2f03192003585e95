package config

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"
)

// Bundle says where a company publishes its rules and their tuning.
type Bundle struct {
	URL     string   `toml:"url" doc:"The address of a signed OPA bundle. Empty means none."`
	KeyFile string   `toml:"key_file" doc:"The file with the PEM public keys that may sign it, relative to the settings."`
	Refresh Duration `toml:"refresh" doc:"How long escrow goes by the bundle that it has before it asks for a newer one."`
}

var defaultBundle = Bundle{Refresh: Duration{5 * time.Minute}}

func (b Bundle) check() error {
	switch {
	case (b.URL == "") != (b.KeyFile == ""):
		return errors.New("bundle.url and bundle.key_file go together")
	case b.Refresh.Duration <= 0:
		return errors.New("bundle.refresh must be more than 0")
	case b.URL == "":
		return nil
	}
	if _, err := parseProtected(b.URL); err != nil {
		return fmt.Errorf("bundle.url: %w", err)
	}
	return nil
}

// DecodePolicy reads the settings that tune the rules from JSON.
func DecodePolicy(encoded []byte) (p Policy, err error) {
	decoder := json.NewDecoder(bytes.NewReader(encoded))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&p); err != nil {
		return p, err
	}
	return p, p.check()
}

// Under returns these settings joined with a company's. Where both tune a rule under one name, the company's tuning stands.
func (p Policy) Under(company Policy) Policy {
	rules := map[string]RuleTuning{}
	maps.Copy(rules, p.Rules)
	maps.Copy(rules, company.Rules)
	return Policy{Locked: slices.Concat(company.Locked, p.Locked), Tuning: Tuning{
		ProtectedBranches: slices.Concat(p.ProtectedBranches, company.ProtectedBranches),
		ProtectedPaths:    slices.Concat(p.ProtectedPaths, company.ProtectedPaths),
		FloatingTags:      slices.Concat(p.FloatingTags, company.FloatingTags),
		FixturePaths:      slices.Concat(p.FixturePaths, company.FixturePaths),
		Rules:             rules,
	}}
}
