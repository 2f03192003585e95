package testrepos_test

import (
	"errors"
	"flag"
	"math/rand/v2"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"example.com/git-escrow/testrepos"
)

var clones = flag.String("clones", "..", "the `folders` of the clones that BenchmarkCheck reads, with commas between them")

// BenchmarkCheck times check and check --each over the last 1,000 first-parent
// commits of real projects, as multiples of git log -p over the same range.
func BenchmarkCheck(b *testing.B) {
	program, account := buildProgram(b), testrepos.NewAccount(b, false)
	for clone := range strings.SplitSeq(*clones, ",") {
		dir, err := filepath.Abs(clone)
		if err != nil {
			b.Fatal(err)
		}
		b.Run(filepath.Base(dir), func(b *testing.B) {
			line := strings.Fields(account.Run(b, "git", "-C", dir, "rev-list", "--first-parent", "--max-count=1001", "HEAD"))
			span := line[len(line)-1] + "..HEAD"
			commands := [][]string{{"git", "log", "-p", span}, {program, "check", "--json", span}, {program, "check", "--each", "--json", span}}
			times := make([][]float64, len(commands))
			for b.Loop() {
				for _, i := range rand.Perm(len(commands)) {
					cmd := account.Command(commands[i][0], commands[i][1:]...)
					cmd.Dir = dir
					times[i] = append(times[i], timeToVerdict(b, cmd).Seconds())
				}
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(float64(len(line)-1), "commits")
			b.ReportMetric(1000*median(times[0]), "log-ms")
			b.ReportMetric(medianRatio(times[1], times[0]), "check/log")
			b.ReportMetric(medianRatio(times[2], times[0]), "each/log")
		})
	}
}

// timeToVerdict runs a command, which may end as held or denied, and in no error.
func timeToVerdict(b *testing.B, cmd *exec.Cmd) time.Duration {
	const held, denied = 3, 4
	var said strings.Builder
	cmd.Stderr = &said
	start := time.Now()
	var exit *exec.ExitError
	if err := cmd.Run(); err != nil && (!errors.As(err, &exit) || exit.ExitCode() != held && exit.ExitCode() != denied) {
		b.Fatalf("%s: %v\n%s", cmd, err, &said)
	}
	return time.Since(start)
}
