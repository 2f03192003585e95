package policies

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"example.com/git-escrow/internal/config"
	"example.com/git-escrow/policies/bundle"
)

// bundleFolder is where a bundle's rules seem to be, among the operator's.
const bundleFolder = "(bundle)/"

// Load reads the operator's rules, with those of the bundle that the settings name.
// It compiles only a new bundle: a rule that does not compile is an error of Compile and Evaluate.
func Load(home config.Home, settings *config.Config) (*Policy, error) {
	var kept bundle.Kept
	if settings.Bundle.URL != "" {
		source := bundle.Source{Bundle: settings.Bundle, Home: home, Usable: func(b *bundle.Bundle) error {
			_, err := tryBundle(home, settings, b)
			return err
		}}
		var err error
		if kept, err = source.Current(context.Background()); err != nil {
			return nil, err
		}
	}
	return assemble(home, settings, kept)
}

// LoadWith is Load with another signed bundle in the place of the published one. It keeps nothing.
func LoadWith(home config.Home, settings *config.Config, archive []byte) (*Policy, error) {
	if settings.Bundle.KeyFile == "" {
		return nil, fmt.Errorf("there is no key to check a bundle with; set bundle.url and bundle.key_file in %s", home.File())
	}
	keys, err := bundle.Source{Bundle: settings.Bundle}.Keys()
	if err != nil {
		return nil, err
	}
	b, err := bundle.Read(archive, keys)
	if err != nil {
		return nil, fmt.Errorf("cannot use the bundle: %w", err)
	}
	return tryBundle(home, settings, b)
}

func tryBundle(home config.Home, settings *config.Config, b *bundle.Bundle) (*Policy, error) {
	p, err := assemble(home, settings, bundle.Kept{Bundle: b})
	if err == nil {
		_, err = p.operator.program()
	}
	return p, err
}

func assemble(home config.Home, settings *config.Config, kept bundle.Kept) (*Policy, error) {
	files, err := readRules(home.PolicyDir())
	if err != nil {
		return nil, fmt.Errorf("cannot read the operator's rules: %w", err)
	}
	tuning := settings.Policy
	var id bundle.ID
	if kept.Bundle != nil {
		for name, content := range kept.Rules {
			// "opa build" needs a copy of the helpers, and the pack's own take its place.
			if source := clean(content); !strings.Contains("\n"+source, "\npackage escrow.lib\n") {
				files[bundleFolder+validUTF8(name)] = source
			}
		}
		if err := checkNames(kept.Settings.Tuning, kept.Settings.Locked, builtIn().sources, files); err != nil {
			return nil, fmt.Errorf("the bundle's settings: %w", err)
		}
		tuning, id = tuning.Under(kept.Settings), kept.ID
	}
	b := newBase(builtIn(), files, home.PolicyDir(), tuning, settings.Limits.Evaluation.Duration)
	b.bundle, b.bundleFault = id, kept.Fault
	named := slices.Concat(settings.Locked, slices.Sorted(maps.Keys(settings.Approval.Quorum)))
	if err := checkNames(settings.Tuning, named, b.pack.sources, b.operator.sources); err != nil {
		return nil, fmt.Errorf("%s: %w", home.File(), err)
	}
	return b.policy(nil), nil
}

// Bundle names the bundle that the policy holds. It is zero if there is none.
func (p *Policy) Bundle() bundle.ID { return p.bundle }

// BundleFault says why the last try for a newer bundle failed.
func (p *Policy) BundleFault() error {
	if p.bundleFault == "" {
		return nil
	}
	return errors.New(p.bundleFault)
}

// For returns the policy with the repository's files that another one has.
func (p *Policy) For(other *Policy) *Policy {
	files := map[string][]byte{}
	for name, source := range other.repository.files {
		files[name] = []byte(source)
	}
	return p.With(files)
}

// Helpers returns the Rego of data.escrow.lib.
func Helpers() string { return builtIn().sources[libFile] }
