// Package policies judges an action. It holds the built-in pack of Rego rules,
// and evaluates it together with the operator's and a repository's own rules
// and settings. Rego gives every verdict; an error never allows.
package policies

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"example.com/git-escrow/internal/config"
	"example.com/git-escrow/internal/facts"
	"example.com/git-escrow/internal/text"
	"example.com/git-escrow/policies/bundle"
)

// A Policy is the pack, with the rules and settings of an operator and perhaps
// of one repository. It never changes, and is safe for concurrent use.
type Policy struct {
	*base
	repository *repository
	snapshot   func() ([]byte, string)
}

// base is what all the policies of one operator share.
type base struct {
	pack     *pack
	operator *custom
	settings config.Policy
	deadline time.Duration

	bundle      bundle.ID
	bundleFault string

	mu    sync.Mutex
	known map[string]*Policy // by the digest of a repository's files
}

// CheckRuleNames returns an error if a name or a glob matches no rule, built in or the operator's.
func (p *Policy) CheckRuleNames(names []string) error {
	return checkNames(config.Tuning{}, names, p.pack.sources, p.operator.sources)
}

func newBase(pack *pack, rules sources, dir string, settings config.Policy, deadline time.Duration) *base {
	return &base{pack: pack, operator: newCustom(pack, rules, dir), settings: settings, deadline: deadline, known: map[string]*Policy{}}
}

func (b *base) policy(repoFiles sources) *Policy {
	p := &Policy{base: b, repository: newRepository(b, repoFiles)}
	p.snapshot = sync.OnceValues(p.takeSnapshot)
	return p
}

// readRules reads the Rego files in and below dir. A missing folder has none.
func readRules(dir string) (sources, error) {
	files := sources{}
	if _, err := os.Lstat(dir); errors.Is(err, fs.ErrNotExist) {
		return files, nil
	}
	return files, readFolder(dir, "", files)
}

// readFolder follows symlinks, since mounted settings are often made of them.
func readFolder(root, dir string, files sources) error {
	entries, err := os.ReadDir(filepath.Join(root, dir))
	if err != nil {
		return err
	}
	for _, entry := range entries {
		name := path.Join(dir, entry.Name())
		if entry.Name()[0] == '.' {
			continue
		}
		info, err := os.Stat(filepath.Join(root, name))
		switch {
		case err != nil:
		case info.IsDir():
			err = readFolder(root, name, files)
		case isRego(name):
			var content []byte
			content, err = os.ReadFile(filepath.Join(root, name))
			files[name] = clean(content)
		case isRego(strings.TrimSuffix(strings.ToLower(name), ".txt")):
			err = fmt.Errorf("%s is not read under that name; end it in .rego", filepath.Join(root, name))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// clean makes a file the same however it was saved, and fit for a snapshot.
func clean(file []byte) string {
	source := validUTF8(string(text.Normalize(file)))
	if !strings.Contains(strings.TrimSpace(source), "\n") { // with CR alone, the first comment would swallow the rules
		return strings.ReplaceAll(source, "\r", "\n")
	}
	return source
}

// Compile compiles every rule now, and reports what is wrong with any of them.
func (p *Policy) Compile(ctx context.Context) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	if _, err := p.pack.program(p.pack.groupNames()); err != nil {
		return err
	}
	if _, err := p.operator.program(); err != nil {
		return operatorError(err)
	}
	return p.repository.explain(p.repository.compile())
}

// Evaluate judges an action. The findings are sorted, the strictest first, and
// never nil. After an error the action has not been judged. It adds to the input
// the content that rules ask for.
func (p *Policy) Evaluate(ctx context.Context, in *facts.Input) (facts.Decision, error) {
	if err := p.Wants().Fill(ctx, in); err != nil {
		return facts.Decision{}, err
	}
	e := newEvaluation(p, in)
	own, broken := e.repositoryFindings(ctx)
	if broken != nil {
		if ctx.Err() != nil || !repairs(in) {
			return facts.Decision{}, p.repository.explain(broken)
		}
		e = newEvaluation(p.With(nil), in)
		e.broken = broken.Error()
	}
	var err error
	if e.loosened, err = p.loosenings(ctx, in); err != nil {
		return facts.Decision{}, err
	}
	return e.decide(ctx, own)
}

func operatorError(err error) error {
	return fmt.Errorf("the operator's rules are broken: %w; correct them, and try them with \"git escrow policy test\"", err)
}
