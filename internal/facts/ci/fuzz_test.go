package ci

import (
	"fmt"
	"reflect"
	"runtime"
	"strings"
	"testing"

	"example.com/git-escrow/internal/config"
	"example.com/git-escrow/internal/facts"
	"example.com/git-escrow/internal/git"
	"example.com/git-escrow/testrepos"
)

const fuzzNodes = 10_000

// readAs reads content as each kind of file, and returns the jobs that come of it.
func readAs(content string, limit int) (jobs []*job) {
	for _, at := range []knownPath{{"w.yml", "github", kindWorkflow}, {"w.yml", "gitea", kindWorkflow}, {"action.yml", "github", kindAction}} {
		jobs = append(jobs, parseWorkflow(at, []byte(content), limit).jobs...)
	}
	if documents, _ := parseYAML("g.yml", []byte(content), rubyYAML, limit); len(documents) > 0 && documents[0].isMap() {
		view := NewReader(config.Default().Limits).view(git.Tree{})
		g := gitlabReader{view: view, snapshot: newSnapshot(), file: &file{}, owner: &file{}, budget: 4 * limit}
		g.top = g.interpolated(documents[len(documents)-1], g.inputs(documents[0].get("spec"), nil))
		g.external = g.top.get("include").list()
		g.readJobs()
		g.readExternal()
		jobs = append(jobs, g.file.jobs...)
	}
	looseJob([]byte(content), nil, limit)
	for name, lang := range map[string]language{
		"x.sh": shellCode, "Makefile": makefile, "package.json": packageFile, "x.yml": configCode,
		"x.js": opaque, "justfile": opaque, "Dockerfile": opaque,
	} {
		parseProgram(name, lang, []byte(content), limit)
	}
	return jobs
}

// No content makes a reader panic, and a job never differs from itself.
func FuzzReaders(f *testing.F) {
	for _, incident := range testrepos.Incidents() {
		for _, content := range incident.Change {
			f.Add(content)
		}
	}
	f.Add("a: &a {script: [x]}\nb: {<<: *a, extends: [.c], image: $X, script: [!reference [a, script]]}\ninclude: [{project: a/b}]\n")
	f.Add("spec: {inputs: {a: {default: [x, {b: y}]}, c: {options: [d, ~]}, e: }}\n---\n$[[inputs.c]]: {script: ['$[[ inputs.a[1].b | truncate(1,9) | split(\"x\") ]]'], run: [{func: ./f, env: {A: '${{ a }}'}}]}\n")
	f.Add("on: {push: {tags: [v*]}}\njobs: {a: {runs-on: '${{ matrix.a.b }}', container: {image: }, steps: [parallel: [run: , with: ], ~]}}\n")
	f.Fuzz(func(t *testing.T, content string) {
		jobs := readAs(content, fuzzNodes)
		again := readAs(content, fuzzNodes)
		c := comparison{old: newSnapshot(), new: newSnapshot()}
		for i, j := range jobs {
			if change, differs := c.jobChange(pair{j, again[i]}, j.path); differs {
				t.Errorf("job %q differs from itself in %v", j.ID, change.Differs)
			}
			change, _ := c.jobChange(pair{new: j}, j.path)
			facts.RewriteStrings(&change, func(s string, _ bool) string { return scrubText(s, nil) })
		}
	})
}

// The one spelling of an expression names the same contexts as the original.
func FuzzSpelling(f *testing.F) {
	for _, seed := range []string{"a ${{ Secrets['X'] }} b", "${{ format('}}', a.*.b[0]) || !c == 'it''s' }}", "${{ a[b]['c d'] }}${{", "${{ ( }}"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		parseCondition(&node{text: text})
		for _, e := range parseTemplate(text).expressions {
			if respelt := parseExpression(e.String()); respelt.tree != nil && !reflect.DeepEqual(e.references(), respelt.references()) {
				t.Errorf("%q became %q", e.source, e)
			}
		}
	})
}

// Each of these would take gigabytes if some expansion had no bound.
func TestSmallFilesCannotMultiplyTheWork(t *testing.T) {
	testrepos.Slow(t)
	numbered := func(format string, count int) string {
		var out strings.Builder
		for i := range count {
			fmt.Fprintf(&out, format, i+1, i)
		}
		return out.String()
	}
	for name, content := range map[string]string{
		"shell variables": "v0=xxxxxxxx\n" + numbered("v%d=\"$v%d $v%[2]d\"; $v%[2]d\n", 2000),
		"nested scripts":  "x='" + strings.Repeat("eval $x;", 400) + "'; eval $x",
		"brackets":        strings.Repeat("$(", 60_000),
		"make variables":  "v0 = x\n" + numbered("v%d = "+strings.Repeat("$(v%[2]d) ", 50)+"\n", 50) + "a:\n\t$(v50)\n",
		"make rules":      numbered("t%d u%d ", 3000) + ":\n" + strings.Repeat("\techo\n", 3000),
		"templates":       "j0: {script: [x]}\n" + numbered("j%d: {extends: ["+strings.Repeat("j%[2]d,", 20)+"]}\n", 10),
		"inputs":          "spec: {inputs: {a: {options: [" + numbered("a%d,b%d,", 2000) + "]}}}\n---\nj: {script: '" + strings.Repeat("$[[inputs.a]]", 4000) + "'}",
		"a matrix": "jobs: {a: {strategy: {matrix: {m: [" + numbered("a%d,b%d,", 50) + "]}}, runs-on: '" +
			strings.Repeat("${{ matrix.m }}", 50) + "'}}",
		"an expression": "jobs: {a: {if: 'a" + strings.Repeat(".b", 10_000) + "', name: '${{ " + strings.Repeat("(", 100_000) + " }}'}}",
	} {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		readAs(content, 100_000)
		runtime.ReadMemStats(&after)
		if allocated := (after.TotalAlloc - before.TotalAlloc) >> 20; allocated > 500 {
			t.Errorf("%s: %d bytes of content took %d MiB", name, len(content), allocated)
		}
	}
}
