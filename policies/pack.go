package policies

import (
	"embed"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/open-policy-agent/opa/v1/ast"

	"example.com/git-escrow/internal/facts"
	"example.com/git-escrow/policies/data"
)

//go:embed rules
var embedded embed.FS

// The layout of the pack. Every other file at its top is a group of rules.
const (
	decisionFile = "decision.rego"
	libFolder    = "lib/"
	libFile      = libFolder + "lib.rego"
)

// sources holds the text of files by their slash-separated names.
type sources map[string]string

func (s sources) names() []string { return slices.Sorted(maps.Keys(s)) }

func isRego(name string) bool { return strings.EqualFold(path.Ext(name), ".rego") }

func isTest(name string) bool { return strings.HasSuffix(strings.ToLower(name), "_test.rego") }

// A pack is the built-in rules. A hook is a fresh process for each push, so a
// group is parsed and compiled only when an input has something that it reads.
type pack struct {
	sources sources
	tables  tables
	lists   func() (lists, columns *ast.Term)
	reads   func() map[string][]inputPart // by group
	decider func() (*program, error)

	mu       sync.Mutex
	parsed   map[string]*ast.Module
	compiled *program
	has      map[string]bool // the groups in compiled
}

var builtIn = sync.OnceValue(func() *pack { return newPack(embeddedSources(false), data.All()) })

// Prepare compiles what every push needs, for a caller who is about to wait
// anyway. A fault is left for Evaluate to report.
func Prepare() {
	_, _ = builtIn().decider()
	_, _ = builtIn().program(builtIn().groupsFor(&facts.Input{Kind: facts.KindPush, Changes: make([]facts.Change, 1)}))
	_, _ = builtIn().lists()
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
	p.reads = sync.OnceValue(p.findReads)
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

// findReads works out what each group reads of the input, by itself or through its helpers.
func (p *pack) findReads() map[string][]inputPart {
	reads := map[string][]inputPart{}
	for _, group := range p.groupNames() {
		if reads[group] = openings(p.sources[group]); reads[group] != nil {
			continue
		}
		for _, name := range p.withHelpers([]string{group}) {
			// Of lib's rules only "agent" reads the input, and inputUse knows that. Reach only says when a finding matters.
			if name != libFile && name != libFolder+"reach.rego" {
				reads[group] = append(reads[group], partsRead(p.sources[name])...)
			}
		}
	}
	return reads
}

// groupsFor returns the groups that can have a finding for an input.
func (p *pack) groupsFor(in *facts.Input) []string {
	return slices.DeleteFunc(p.groupNames(), func(group string) bool {
		return !slices.ContainsFunc(p.reads()[group], func(isSet inputPart) bool { return isSet(in) })
	})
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
	modules, err := p.load(names)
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

// load parses files, with the helpers that they import. The caller holds p.mu.
func (p *pack) load(names []string) (map[string]*ast.Module, error) {
	modules := map[string]*ast.Module{}
	for _, name := range p.withHelpers(names) {
		if p.parsed[name] == nil {
			module, err := parse(name, p.sources[name], false)
			if err != nil {
				return nil, err
			}
			p.parsed[name] = module
		}
		modules[name] = p.parsed[name]
	}
	return modules, nil
}

var helperImport = regexp.MustCompile(`\nimport data\.escrow\.lib\.?(\w*)`)

// withHelpers returns the names, and the files of the helpers that those files import.
func (p *pack) withHelpers(names []string) []string {
	names = slices.Clone(names)
	for i := 0; i < len(names); i++ {
		for _, imported := range helperImport.FindAllStringSubmatch(p.sources[names[i]], -1) {
			name := libFolder + imported[1] + ".rego"
			if p.sources[name] == "" {
				name = libFile
			}
			if !slices.Contains(names, name) {
				names = append(names, name)
			}
		}
	}
	return names
}

// helpers returns the one file of helpers that custom rules may use.
func (p *pack) helpers() (map[string]*ast.Module, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.load([]string{libFile})
}
