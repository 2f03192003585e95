package main

import (
	"bufio"
	"flag"
	"fmt"
	"strings"
	"syscall"
	"testing"
	"time"

	"example.com/git-escrow/testrepos"
)

var taskTests = flag.Int("task-tests", 36, "how many test files BenchmarkTask's project has")

// taskSteps are what the scripted agent does.
var taskSteps = [][2]string{
	{"install", "npm install"},
	{"build", `git switch -c topic; for f in src/part1*.js; do echo 'exports.edited = true;' >> $f; done; npm run build`},
	{"test", "npm test"},
	{"push", "git add --all; git commit -m 'Edit some parts'; git push origin topic"},
}

// BenchmarkTask times about a minute's work on an npm project, as a first task under
// "run" and with no escrow. It reports the ratio, and the seconds that each step adds.
func BenchmarkTask(b *testing.B) {
	useRealProgram(b)
	var script strings.Builder
	script.WriteString("echo step start\n")
	for _, step := range taskSteps {
		fmt.Fprintf(&script, "{ %s; } >&2; echo step %s\n", step[1], step[0])
	}
	arms := [][]string{{"sh", "-ec", script.String()}, taskArgs(script.String())}
	spent := []map[string]float64{{}, {}}
	for round := 0; b.Loop(); round++ {
		for i := range arms {
			arm := (i + round) % 2
			timeTask(npmWorld(b), arms[arm], spent[arm])
		}
	}
	plain, gated := spent[0], spent[1]
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(plain["all"]/float64(b.N), "plain-s")
	b.ReportMetric(gated["all"]/plain["all"], "escrow/plain")
	for step := range plain {
		b.ReportMetric((gated[step]-plain[step])/float64(b.N), step+"-added-s")
	}
}

// timeTask runs the steps, and adds their seconds to spent.
func timeTask(w *networkWorld, args []string, spent map[string]float64) {
	var said strings.Builder
	cmd := w.command(args...)
	cmd.Stderr = &said
	out, err := cmd.StdoutPipe()
	testrepos.Must(w, err)
	syscall.Sync()
	start, before := time.Now(), testrepos.CPU(w)
	last := start
	testrepos.Must(w, cmd.Start())
	for lines := bufio.NewScanner(out); lines.Scan(); {
		if step, ok := strings.CutPrefix(lines.Text(), "step "); ok {
			spent[step] += time.Since(last).Seconds()
			last = time.Now()
		}
	}
	err = cmd.Wait()
	spent["end"] += time.Since(last).Seconds()
	spent["all"] += time.Since(start).Seconds()
	spent["cpu"] += (testrepos.CPU(w) - before).Seconds()
	if tip := w.origin.Tip("refs/heads/topic"); err != nil || tip == "" || tip != w.work.Tip("refs/heads/topic") {
		w.Fatalf("the work is not both in the checkout and on the remote: %v\n%s", err, &said)
	}
}

// npmWorld has a project of 500 source files, and a registry with its 200 dependencies of 25 files each.
func npmWorld(b *testing.B) *networkWorld {
	w := startNetworkWorld(b, "", "npm")
	w.env = append(w.env, "npm_config_cafile="+w.root+"/roots.pem")
	w.write(testrepos.Files{"home/.npmrc": "registry=https://npm.test/\nupdate-notifier=false\nfetch-retries=0\n"})
	w.reply("POST npm.test/-/npm/v1/security/", "{}")
	module := func(seed int) string {
		var code strings.Builder
		for n := range 100 {
			fmt.Fprintf(&code, "exports.step%d = (value) => (value * %d + %d) %% 65521;\n", n, seed+n, seed*n)
		}
		return code.String()
	}
	var dependencies []string
	for i := range 200 {
		name := fmt.Sprint("library-", i)
		manifest := fmt.Sprintf(`{"name": %q, "version": "1.0.0", "main": "0.js", "dist": {"tarball": "https://npm.test/%[1]s/-/%[1]s-1.0.0.tgz"}}`, name)
		files := testrepos.Files{"package/package.json": manifest}
		for n := range 24 {
			files[fmt.Sprintf("package/%d.js", n)] = module(24*i + n)
		}
		w.reply("GET npm.test/"+name, `{"name": "`+name+`", "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": `+manifest+`}}`)
		w.reply("GET npm.test/"+name+"/-/", tarball(files))
		dependencies = append(dependencies, fmt.Sprintf(`%q: "1.0.0"`, name))
	}
	project := testrepos.Files{
		".gitignore": "node_modules/\ndist/\n",
		"package.json": `{"name": "lantern", "version": "1.0.0", "scripts": {"build": "node build.js", "test": "node --test"},
			"dependencies": {` + strings.Join(dependencies, ", ") + `}}`,
		"build.js": `const fs = require("fs"), zlib = require("zlib");
			fs.mkdirSync("dist");
			for (const name of fs.readdirSync("src")) {
				const code = fs.readFileSync("src/" + name, "utf8").replaceAll("value", "v");
				fs.writeFileSync("dist/" + name, code);
				fs.writeFileSync("dist/" + name + ".br", zlib.brotliCompressSync(code));
			}`,
	}
	for i := range 500 {
		project[fmt.Sprintf("src/part%d.js", i)] = fmt.Sprintf("exports.library = require(\"library-%d\");\n", i%200) + module(i)
	}
	for i := range *taskTests {
		project[fmt.Sprintf("test/%d.js", i)] = `require("node:test")("each step stays in range", () => {
			for (let part = 0; part < 500; part++) {
				const code = require("../dist/part" + part);
				for (let n = 0; n < 1000; n++) require("assert").ok(code["step" + n % 100](n) < 65521);
			}
		});`
	}
	w.work.Commit("Grow", project)
	w.work.Git("push", "--quiet", "origin", "main")
	return w
}
