package pins_test

import (
	"context"
	"encoding/json"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"example.com/git-escrow/internal/facts"
	"example.com/git-escrow/internal/facts/pins"
	"example.com/git-escrow/testrepos"
)

const week = 7 * 24 * time.Hour

type store map[string][]byte

func (s store) Get(_ context.Context, _, key string, into any) (bool, error) {
	if s[key] == nil {
		return false, nil
	}
	return true, json.Unmarshal(s[key], into)
}

func (s store) Put(_ context.Context, _, key string, value any) (err error) {
	s[key], err = json.Marshal(value)
	return err
}

func bump(name, ref string) *facts.Input {
	job := func(ref string) *facts.Job {
		return &facts.Job{Privileges: []string{"publishes"}, Actions: []facts.Use{{Name: name, Ref: ref, Pin: "hash"}}}
	}
	jobs := []facts.JobChange{{Before: job(strings.Repeat("1", 40)), After: job(ref)}}
	return &facts.Input{Changes: []facts.Change{{Net: true, CI: &facts.CI{System: "github", Jobs: jobs}}}}
}

func TestOnlyAnOwnersSettledTagIsReleased(t *testing.T) {
	host, seen, start := t.TempDir(), store{}, time.Now()
	owner := testrepos.NewRepo(t, filepath.Join(host, "acme", "setup"))
	owner.Git("config", "uploadpack.allowFilter", "true")
	owner.Git("config", "uploadpack.allowAnySHA1InWant", "true")
	commit := func(name string) string { return owner.Commit(name, testrepos.Files{name: "x\n"}) }
	first, second, untagged := commit("first"), commit("second"), commit("third")
	owner.Git("tag", "-am", "One", "v1.0.0", first)
	owner.Git("tag", "v1.1.0", second)
	owner.Git("tag", "v1", second)
	owner.Git("switch", "--quiet", "--detach")
	forks := commit("fork")
	owner.Git("update-ref", "refs/pull/1/head", forks)
	loose := commit("loose")
	owner.Git("tag", "v9.0.0", loose)

	ask := func(in *facts.Input, after time.Duration) string {
		t.Helper()
		c := pins.Checker{Host: "file://" + host, Age: week, Store: seen, Now: start.Add(after)}
		if err := c.Annotate(t.Context(), in); err != nil {
			t.Fatal(err)
		}
		return in.Changes[0].CI.Jobs[0].After.Actions[0].Standing
	}
	want := func(why, ref string, after time.Duration, standing string) {
		t.Helper()
		if got := ask(bump("acme/setup/node", ref), after); got != standing {
			t.Errorf("%s: got %q, want %q", why, got, standing)
		}
	}
	want("at first sight, whatever its date", first, 0, pins.Young)
	want("too soon", first, week-time.Minute, pins.Young)
	want("a tagged commit", first, week, pins.Released)
	want("the tag object", owner.Git("rev-parse", "v1.0.0"), week, pins.Released)
	want("the tag's name", "v1.1.0", week, pins.Released)
	want("a commit with no tag", untagged, week, pins.Untagged)
	want("a fork's commit", forks, week, pins.Untagged)
	want("a tag on no branch", loose, week, pins.OffBranch)

	owner.Git("tag", "--force", "v1", untagged)
	owner.Git("tag", "--delete", "v1.1.0")
	owner.Git("tag", forks, first)
	want("a deleted tag", second, week, pins.Untagged)
	owner.Git("tag", "v1.1.0", untagged)
	owner.Git("tag", "v1.2.0", second)
	if err := pins.Watch(t.Context(), seen, []string{"file://" + host + "/acme/setup"}, start.Add(week)); err != nil {
		t.Fatal(err)
	}
	want("a tag that aged under watch", second, 2*week, pins.Released)
	want("tags that were moved, or made again", untagged, 3*week, pins.Moved)
	want("a tag that is named like a fork's commit", forks, 3*week, pins.Untagged)

	if got := ask(bump("acme/missing", first), week); got != pins.Unanswered {
		t.Errorf("a repository that does not answer: got %q", got)
	}
	passing := bump("acme/setup", first)
	passing.Changes[0].Net = false
	for _, in := range []*facts.Input{passing, bump("acme/../acme/setup", first), bump("acme/setup?x", first), bump("example.com/acme/setup", first)} {
		if got := ask(in, 3*week); got != "" {
			t.Errorf("it asked about %+v: %s", in.Changes[0].CI.Jobs[0].After.Actions, got)
		}
	}
}
