package policies

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"example.com/git-escrow/internal/config"
	"example.com/git-escrow/internal/facts"
)

// Where a repository keeps its policy.
const (
	repoFolder   = ".escrow/"
	repoSettings = repoFolder + "config.toml"
	repoRules    = repoFolder + "policy/"
)

const maxKnownRepositories = 256

// repository is the policy that one commit holds.
type repository struct {
	files    sources
	settings config.Tuning
	rules    *custom
	broken   error // what is wrong with the settings
}

// With returns the policy for a repository that has these files, whose keys are
// full paths such as ".escrow/config.toml". They take the place of any that p
// has. What is wrong with them is an error of Compile and Evaluate.
func (p *Policy) With(repoFiles map[string][]byte) *Policy {
	files := sources{}
	for name, content := range repoFiles {
		if strings.EqualFold(name, repoSettings) || isRepoRule(name) {
			files[validUTF8(name)] = clean(content)
		}
	}
	if len(files) == 0 && len(p.repository.files) == 0 {
		return p
	}
	encoded, _ := json.Marshal(files) // a map of strings always encodes
	key := digest(encoded)

	p.mu.Lock()
	defer p.mu.Unlock()
	if p.known[key] == nil {
		if len(p.known) >= maxKnownRepositories {
			clear(p.known)
		}
		p.known[key] = p.policy(files)
	}
	return p.known[key]
}

func isRepoRule(name string) bool {
	return strings.HasPrefix(strings.ToLower(name), repoRules) && isRego(name)
}

func newRepository(b *base, files sources) *repository {
	rules := sources{}
	var settings []string
	for _, name := range files.names() {
		if isRepoRule(name) {
			rules[name] = files[name]
		} else {
			settings = append(settings, name)
		}
	}
	r := &repository{files: files, rules: newCustom(b.pack, rules, "")}
	if len(settings) > 1 {
		r.broken = fmt.Errorf("both %s and %s hold its settings", settings[0], settings[1])
	} else if len(settings) == 1 {
		r.settings, r.broken = config.DecodeTuning(settings[0], []byte(files[settings[0]]))
	}
	if r.broken == nil {
		if err := checkNames(r.settings, nil, b.pack.sources, b.operator.sources, rules); err != nil {
			r.broken = fmt.Errorf("%s: %w", repoSettings, err)
		}
	}
	return r
}

func (r *repository) compile() error {
	if r.broken != nil {
		return r.broken
	}
	_, err := r.rules.program()
	return err
}

func (r *repository) explain(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("the repository's policy is broken: %w\na push that changes only %s can repair it", err, repoFolder)
}

// repairs reports whether an action changes the repository's policy and nothing
// else. Such an action is judged without that policy while it is broken.
func repairs(in *facts.Input) bool {
	return len(in.Changes) > 0 && !slices.ContainsFunc(in.Changes, func(c facts.Change) bool {
		return !strings.HasPrefix(strings.ToLower(string(c.Path))+"/", repoFolder)
	})
}
