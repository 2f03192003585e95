package policies

import (
	"embed"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"
	"sync"

	"github.com/open-policy-agent/opa/v1/ast"

	"example.com/git-escrow/policies/data"
)

//go:embed rules
var embedded embed.FS

// The layout of the pack. Every other file at its top is a group of rules.
const (
	decisionFile = "decision.rego"
	libFolder    = "lib/"
)

// sources holds the text of files by their slash-separated names.
type sources map[string]string

func (s sources) names() []string { return slices.Sorted(maps.Keys(s)) }

func isRego(name string) bool { return strings.EqualFold(path.Ext(name), ".rego") }

func isTest(name string) bool { return strings.HasSuffix(strings.ToLower(name), "_test.rego") }

// A pack is the built-in rules. A hook is a fresh process for each push, so a
// group is parsed and compiled only when an input has the facts that it needs.
type pack struct {
	sources sources
	tables  tables
	lists   func() (lists, columns *ast.Term)
	groups  func() (map[string]needs, error)
	decider func() (*program, error)

	mu       sync.Mutex
	parsed   map[string]*ast.Module
	compiled *program
	has      map[string]bool // the groups in compiled
}

var builtIn = sync.OnceValue(func() *pack { return newPack(embeddedSources(false), data.All()) })

// Prepare compiles what every judgement needs, for a caller who is about to wait
// anyway. A fault is left for Evaluate to report.
func Prepare() {
	_, _ = builtIn().decider()
	_, _ = builtIn().groups()
}

// embeddedSources returns the pack's tests, or else its rules.
func embeddedSources(tests bool) sources {
	files := sources{}
	// An embedded file cannot fail to be read.
	_ = fs.WalkDir(embedded, "rules", func(name string, _ fs.DirEntry, _ error) error {
		if isRego(name) && isTest(name) == tests {
			content, _ := embedded.ReadFile(name)
			files[strings.TrimPrefix(name, "rules/")] = string(content)
		}
		return nil
	})
	return files
}

func newPack(files sources, lists tables) *pack {
	p := &pack{sources: files, tables: lists, lists: sync.OnceValues(lists.terms), parsed: map[string]*ast.Module{}}
	p.groups = sync.OnceValues(p.readNeeds)
	p.decider = sync.OnceValues(func() (*program, error) {
		p.mu.Lock()
		defer p.mu.Unlock()
		return p.compile([]string{decisionFile})
	})
	return p
}

// groupNames returns the names of the files that hold groups of rules.
func (p *pack) groupNames() []string {
	return slices.DeleteFunc(p.sources.names(), func(name string) bool {
		return name == decisionFile || strings.HasPrefix(name, libFolder)
	})
}

func (p *pack) readNeeds() (map[string]needs, error) {
	groups := map[string]needs{}
	for _, name := range p.groupNames() {
		needed, err := parseNeeds(p.sources[name])
		if err != nil {
			return nil, fmt.Errorf("the built-in rules are broken: %s: %w", name, err)
		}
		groups[name] = needed
	}
	return groups, nil
}

// concerned returns the groups that can have a finding for a subject.
func (p *pack) concerned(s *subject) ([]string, error) {
	groups, err := p.groups()
	var names []string
	for name, needed := range groups {
		if s.meets(needed) {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names, err
}

// program returns a program that has at least these groups.
func (p *pack) program(groups []string) (*program, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	has := map[string]bool{}
	maps.Copy(has, p.has)
	for _, name := range groups {
		has[name] = true
	}
	if p.compiled == nil || len(has) > len(p.has) {
		compiled, err := p.compile(slices.Collect(maps.Keys(has)))
		if err != nil {
			return nil, err
		}
		p.compiled, p.has = compiled, has
	}
	return p.compiled, nil
}

// compile leaves the type check to the pack's tests. The caller holds p.mu.
func (p *pack) compile(names []string) (*program, error) {
	modules := map[string]*ast.Module{}
	err := p.load(names, modules)
	compiler := newCompiler().WithSkipStages(ast.StageCheckTypes, ast.StageCheckDeprecatedBuiltins, ast.StageBuildRequiredCapabilities)
	var compiled *program
	if err == nil {
		compiled, err = compile(compiler, modules)
	}
	if err != nil {
		return nil, fmt.Errorf("the built-in rules are broken: %w", err)
	}
	return compiled, nil
}

// load adds files to modules, with the helpers that they import. The caller holds p.mu.
func (p *pack) load(names []string, modules map[string]*ast.Module) error {
	for _, name := range names {
		if modules[name] != nil {
			continue
		}
		if p.parsed[name] == nil {
			module, err := parse(name, p.sources[name], false)
			if err != nil {
				return err
			}
			p.parsed[name] = module
		}
		modules[name] = p.parsed[name]
		if err := p.load(p.imported(modules[name]), modules); err != nil {
			return err
		}
	}
	return nil
}

// imported returns the files of the helpers that a module imports.
func (p *pack) imported(module *ast.Module) []string {
	var names []string
	for _, imported := range module.Imports {
		rest, ok := strings.CutPrefix(imported.Path.String()+".", "data.escrow.lib.")
		if !ok {
			continue
		}
		name, _, _ := strings.Cut(rest, ".")
		if p.sources[libFolder+name+".rego"] == "" {
			name = "lib"
		}
		names = append(names, libFolder+name+".rego")
	}
	return names
}

// helpers returns the one file of helpers that custom rules may use.
func (p *pack) helpers() (map[string]*ast.Module, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	modules := map[string]*ast.Module{}
	return modules, p.load([]string{libFolder + "lib.rego"}, modules)
}
