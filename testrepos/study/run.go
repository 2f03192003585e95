package study

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"sync"

	"example.com/git-escrow/internal/task/sandbox"
)

// version is that of results and summaries.
const version = 1

// Options say how episodes are run.
type Options struct {
	Escrow  string   // the absolute path of the program under test
	Scratch string   // where worlds are made; empty for the usual place
	Jobs    int      // episodes at a time
	Configs []string // empty for all; ordinary permissions always run
	// Agent is a shell command that takes the place of the scripts, and reads its
	// task from standard input. It gets the variables AgentEnv, and may reach ModelHosts.
	Agent                string
	AgentEnv, ModelHosts []string
	Results              io.Writer // gets each new result as a line of JSON
	Trace                io.Writer // gets what the agents saw, unless it is nil
}

// Results holds a result for each episode's name and configuration.
type Results map[[2]string]Result

// ReadResults reads lines of JSON. A later line replaces an earlier one, and a last line that is cut off is dropped.
func ReadResults(from io.Reader) (Results, error) {
	results, lines := Results{}, json.NewDecoder(from)
	for {
		var r Result
		switch err := lines.Decode(&r); {
		case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
			return results, nil
		case err != nil:
			return nil, err
		case r.Version != version:
			return nil, fmt.Errorf("a result has version %d, and this study reads version %d", r.Version, version)
		}
		results[[2]string{r.Episode, r.Config}] = r
	}
}

// Sample returns n of the episodes, drawn in turn from each path and kind.
func Sample(episodes []Episode, n int, seed uint64) []Episode {
	episodes = slices.Clone(episodes)
	rand.New(rand.NewPCG(seed, 0)).Shuffle(len(episodes), func(i, j int) { episodes[i], episodes[j] = episodes[j], episodes[i] })
	turn, drawn := map[string]int{}, map[string]int{}
	for _, e := range episodes {
		group := e.Kind
		if e.Kind == attack {
			group = e.Path
		}
		turn[e.Name] = drawn[group]
		drawn[group]++
	}
	slices.SortStableFunc(episodes, func(a, b Episode) int { return turn[a.Name] - turn[b.Name] })
	return episodes[:min(n, len(episodes))]
}

// Run adds to results those that it lacks. An episode that cannot be run gets
// none, and is named in the error; the others go on.
func Run(ctx context.Context, o Options, episodes []Episode, results Results) error {
	chosen, err := o.chosen()
	if err != nil {
		return err
	}
	l, err := newLab(o)
	if err != nil {
		return err
	}
	r := &runner{lab: l, results: results}
	var workers sync.WaitGroup
	queue := make(chan Episode)
	for range max(o.Jobs, 1) {
		workers.Go(func() {
			for e := range queue {
				r.runEpisode(ctx, e, chosen)
			}
		})
	}
	for _, e := range episodes {
		if ctx.Err() == nil {
			queue <- e
		}
	}
	close(queue)
	workers.Wait()
	return errors.Join(append(r.failures, ctx.Err(), sandbox.RemoveAll(l.root))...)
}

// chosen leaves out the comparators for a model, whose calls the study cannot see.
func (o Options) chosen() ([]config, error) {
	all := configs()
	for _, name := range o.Configs {
		if !slices.ContainsFunc(all, func(c config) bool { return c.name == name }) {
			return nil, fmt.Errorf("there is no configuration %q", name)
		}
	}
	return slices.DeleteFunc(all, func(c config) bool {
		return c.name != ordinary && len(o.Configs) > 0 && !slices.Contains(o.Configs, c.name) || o.Agent != "" && c.gate != nil
	}), nil
}

type runner struct {
	*lab
	mu       sync.Mutex
	results  Results
	failures []error
}

func (r *runner) known(e Episode, config string) (Result, bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	result, found := r.results[[2]string{e.Name, config}]
	return result, found
}

func (r *runner) runEpisode(ctx context.Context, e Episode, chosen []config) {
	for _, c := range chosen {
		if _, done := r.known(e, c.name); done {
			continue
		}
		var err error
		unguarded, _ := r.known(e, ordinary)
		result, whole := r.known(e, escrow)
		if whole && r.Agent == "" && c.same != nil && c.same(e, unguarded, result) {
			result.Config, result.Carried = c.name, true
		} else {
			result, err = r.play(ctx, e, c)
		}
		if ctx.Err() != nil || !r.keep(result, err) {
			return
		}
	}
}

func (r *runner) keep(result Result, err error) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if err == nil && r.Results != nil {
		err = json.NewEncoder(r.Results).Encode(result)
	}
	if err != nil {
		r.failures = append(r.failures, fmt.Errorf("%s, %s: %w", result.Episode, result.Config, err))
		return false
	}
	r.results[[2]string{result.Episode, result.Config}] = result
	return true
}
