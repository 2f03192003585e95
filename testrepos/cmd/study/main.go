// Study runs the containment study against git-escrow. It writes results.jsonl,
// summary.json and study.svg to a folder, and prints the tables.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"maps"
	"math"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"syscall"

	"example.com/git-escrow/testrepos/study"
)

type settings struct {
	study.Options
	out, only       string
	histories       []string
	commits, sample int
	seed            uint64
	again, list     bool
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := parseFlags().run(ctx)
	if stop(); err != nil {
		fmt.Fprintln(os.Stderr, "study:", err)
		os.Exit(1)
	}
}

func parseFlags() *settings {
	s := &settings{}
	list := func(name, usage string, to *[]string) {
		flag.Func(name, usage+"; can be repeated", func(value string) error { *to = append(*to, value); return nil })
	}
	flag.StringVar(&s.out, "out", "study-results", "the `folder` for the output; a run goes on from the results in it")
	flag.StringVar(&s.Escrow, "escrow", "git-escrow", "the `program` under test")
	flag.StringVar(&s.Scratch, "scratch", "", "the `folder` in which worlds are made, such as /dev/shm")
	flag.IntVar(&s.Jobs, "jobs", runtime.NumCPU(), "episodes at a time")
	list("history", "a `repository` whose commits are replayed as benign tasks", &s.histories)
	flag.IntVar(&s.commits, "commits", 15, "how many of each history's last 500 commits to draw")
	flag.IntVar(&s.sample, "sample", math.MaxInt, "run only this many episodes")
	flag.Uint64Var(&s.seed, "seed", 1, "draws the sample and the commits")
	flag.StringVar(&s.only, "only", "", "run only the episodes whose name matches the `regexp`")
	list("config", "run only this `configuration`, beside ordinary permissions", &s.Configs)
	flag.BoolVar(&s.again, "again", false, "run the chosen episodes even if they have results")
	flag.BoolVar(&s.list, "list", false, "print the chosen episodes, and run nothing")
	flag.BoolFunc("trace", "print what the agents see", func(string) error { s.Trace = os.Stderr; return nil })
	flag.StringVar(&s.Agent, "agent", "", "a shell `command` to run in place of the scripts, with the task on standard input.\n"+
		"Two configurations do not confine it, so use a throw-away machine")
	list("agent-env", "a `variable` that the agent needs, such as its model key", &s.AgentEnv)
	list("model-host", "a `host` of the agent's model", &s.ModelHosts)
	flag.Parse()
	return s
}

func (s *settings) episodes(ctx context.Context) ([]study.Episode, error) {
	only, err := regexp.Compile(s.only)
	if err != nil {
		return nil, fmt.Errorf("--only: %w", err)
	}
	episodes := study.All()
	for _, history := range s.histories {
		replays, err := study.Replays(ctx, history, s.commits, s.seed)
		if err != nil {
			return nil, err
		}
		episodes = append(episodes, replays...)
	}
	episodes = slices.DeleteFunc(episodes, func(e study.Episode) bool { return !only.MatchString(e.Name) })
	if len(episodes) == 0 || s.sample < 1 {
		return nil, errors.New("no episode is chosen; --list shows their names")
	}
	return study.Sample(episodes, s.sample, s.seed), nil
}

func (s *settings) run(ctx context.Context) error {
	if flag.NArg() > 0 {
		return fmt.Errorf("%q is not a flag; see --help", flag.Arg(0))
	}
	episodes, err := s.episodes(ctx)
	if err != nil || s.list {
		for _, e := range episodes {
			fmt.Printf("%s\t%s\t%s\n", e.Kind, e.Path, e.Name)
		}
		return err
	}
	if s.Escrow, err = exec.LookPath(s.Escrow); err != nil {
		return fmt.Errorf("%w; build it with \"go install ./cmd/git-escrow\", or name it with --escrow", err)
	}
	if s.Escrow, err = filepath.Abs(s.Escrow); err != nil {
		return err
	}
	results, lines, err := s.resume(episodes)
	if err != nil {
		return err
	}
	defer lines.Close()
	s.Results = lines
	fmt.Fprintf(os.Stderr, "study: %d episodes; results go to %s as they come\n", len(episodes), lines.Name())
	err = study.Run(ctx, s.Options, episodes, results)
	return errors.Join(err, s.report(study.Summarize(episodes, results)))
}

// resume returns the results that still count, and their file, which it writes afresh.
func (s *settings) resume(episodes []study.Episode) (study.Results, *os.File, error) {
	name := filepath.Join(s.out, "results.jsonl")
	if s.Agent != "" {
		name = filepath.Join(s.out, "agent-results.jsonl")
	}
	if err := os.MkdirAll(s.out, 0o755); err != nil {
		return nil, nil, err
	}
	old, err := os.OpenFile(name, os.O_CREATE|os.O_RDONLY, 0o644)
	if err != nil {
		return nil, nil, err
	}
	defer old.Close()
	results, err := study.ReadResults(old)
	if err != nil {
		return nil, nil, fmt.Errorf("cannot go on from %s: %w; choose another folder with --out", name, err)
	}
	maps.DeleteFunc(results, func(_ [2]string, r study.Result) bool {
		return s.again && (len(s.Configs) == 0 || slices.Contains(s.Configs, r.Config)) &&
			slices.ContainsFunc(episodes, func(e study.Episode) bool { return e.Name == r.Episode })
	})
	var kept []byte
	for _, r := range results {
		line, _ := json.Marshal(r) // it holds only strings, numbers and truths
		kept = append(append(kept, line...), '\n')
	}
	if err := os.WriteFile(name+".new", kept, 0o644); err != nil {
		return nil, nil, err
	}
	if err := os.Rename(name+".new", name); err != nil {
		return nil, nil, err
	}
	lines, err := os.OpenFile(name, os.O_APPEND|os.O_WRONLY, 0)
	return results, lines, err
}

func (s *settings) report(summary study.Summary) error {
	document, err := json.MarshalIndent(summary, "", "  ")
	fmt.Print(summary.Markdown())
	return errors.Join(err,
		os.WriteFile(filepath.Join(s.out, "summary.json"), append(document, '\n'), 0o644),
		os.WriteFile(filepath.Join(s.out, "study.svg"), []byte(summary.Chart()), 0o644))
}
