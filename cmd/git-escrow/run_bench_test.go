package main

import (
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"example.com/git-escrow/testrepos"
)

// useRealProgram builds git-escrow and puts it on PATH. A test binary is larger, and starts more slowly.
func useRealProgram(b *testing.B) string {
	dir := b.TempDir()
	if said, err := exec.Command("go", "build", "-o", dir+"/git-escrow", ".").CombinedOutput(); err != nil {
		b.Fatalf("%v: %s", err, said)
	}
	b.Setenv("PATH", dir+":"+os.Getenv("PATH"))
	return dir + "/git-escrow"
}

// BenchmarkRunTrue times a whole "run -- true": the first in a checkout against a
// plain copy, and later ones against a run on a tiny repository plus three "git status".
func BenchmarkRunTrue(b *testing.B) {
	program := useRealProgram(b)
	for _, size := range [][2]int{{5_000, 0}, {5_000, 100_000}, {50_000, 0}, {50_000, 100_000}} {
		b.Run(fmt.Sprintf("%d-tracked-%d-ignored", size[0], size[1]), func(b *testing.B) {
			tiny, w := newTaskWorld(b), worldWithFiles(b, size[0], size[1])
			var memory int64
			timed := func(w *taskWorld, args ...string) float64 {
				cmd, start := w.command(args...), time.Now()
				if said, err := cmd.CombinedOutput(); err != nil {
					b.Fatalf("%v: %s", err, said)
				}
				memory = max(memory, cmd.ProcessState.SysUsage().(*syscall.Rusage).Maxrss)
				return time.Since(start).Seconds() * 1000
			}
			run := []string{program, "run", "--", "true"}
			timed(tiny, run...)
			timed(w, program, "status") // makes the ledger and the key
			syscall.Sync()
			plain := timed(w, "cp", "-a", ".", w.root+"/copy")
			syscall.Sync()
			first := timed(w, run...)
			syscall.Sync()
			var warm, allowed []float64
			for b.Loop() {
				warm = append(warm, timed(w, run...))
				allowed = append(allowed, timed(tiny, run...)+3*timed(w, "git", "--no-optional-locks", "status"))
			}
			median := func(times []float64) float64 { slices.Sort(times); return times[len(times)/2] }
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(median(warm), "warm-ms")
			b.ReportMetric(median(warm)/median(allowed), "warm-ratio")
			b.ReportMetric(first, "first-ms")
			b.ReportMetric(first/plain, "first-ratio")
			b.ReportMetric(float64(memory)/1024, "MiB")
		})
	}
}

func worldWithFiles(b *testing.B, tracked, ignored int) *taskWorld {
	w := newTaskWorld(b)
	// One at a time, since Linux counts this process's peak of memory as that of each child too.
	write := func(dir string, n, lines int) {
		for i := range n {
			w.work.Write(testrepos.Files{fmt.Sprintf("%s/%d/%d.js", dir, i/20, i): strings.Repeat(fmt.Sprintf("exports.value = %d;\n", i), lines)})
		}
	}
	w.work.Git("config", "gc.auto", "0")
	write("src", tracked, 100)
	w.work.Git("add", "--all")
	w.work.Git("commit", "--quiet", "-m", "Add files")
	w.work.Git("repack", "-adq")
	write("node_modules", ignored, 20)
	time.Sleep(time.Second) // so that git trusts its index
	w.work.Git("status")
	return w
}

// BenchmarkLive reports how long an edit takes to reach a checkout of 50,000 files,
// the CPU that an idle task uses there, and the time of a build inside to one outside.
func BenchmarkLive(b *testing.B) {
	w := worldWithFiles(b, 50_000, 0)
	const build = "rm -rf dist; mkdir dist; for d in $(seq 0 299); do mkdir dist/$d; for f in src/$d/*; do gzip -9 < $f > dist/$d/${f##*/}.gz; done; done"
	cmd := w.command(taskArgs(`while read -r line; do sh -ec "$line"; echo; done`, "--in-place")...)
	in, _ := cmd.StdinPipe()
	out, _ := cmd.StdoutPipe()
	if err := cmd.Start(); err != nil {
		b.Fatal(err)
	}
	defer func() { _, _ = in.Close(), cmd.Wait() }()
	inside := func(script string) time.Duration {
		start := time.Now()
		fmt.Fprintln(in, script)
		_, _ = out.Read(make([]byte, 1))
		return time.Since(start)
	}
	cpu := func() (ticks float64) {
		stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", cmd.Process.Pid))
		for _, field := range strings.Fields(string(stat))[13:17] {
			n, _ := strconv.ParseFloat(field, 64)
			ticks += n
		}
		return ticks
	}
	inside("sleep 5")
	var delays []time.Duration
	for b.Loop() {
		content := fmt.Sprintln(len(delays))
		inside("echo " + strings.TrimSpace(content) + " > src/1/20.js")
		start := time.Now()
		w.await(func() string { return "the edit" }, func() bool { got, _ := os.ReadFile(w.work.Dir + "/src/1/20.js"); return string(got) == content })
		delays = append(delays, time.Since(start))
		time.Sleep(time.Second)
	}
	before := cpu()
	time.Sleep(20 * time.Second)
	b.ReportMetric((cpu()-before)/20, "idle-CPU-%")
	w.exits(0, "cp", "-a", ".", w.root+"/copy")
	start := time.Now()
	w.exits(0, "sh", "-ec", "cd ../copy; "+build)
	outside := time.Since(start)
	slices.Sort(delays)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(delays[len(delays)*95/100].Seconds()*1000, "p95-ms")
	b.ReportMetric(inside(build).Seconds()/outside.Seconds(), "build-ratio")
}
