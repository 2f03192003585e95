package change_test

import (
	"errors"
	"reflect"
	"runtime"
	"testing"

	"example.com/git-escrow/internal/config"
	"example.com/git-escrow/internal/facts/change"
)

func TestSeveralReadersFindWhatOneDoes(t *testing.T) {
	const commits, files = 320, 2
	r, tip := generate(t, shape{commits: 1, files: 120, newCommits: commits, newFiles: files})
	u := change.Update{Ref: topicRef, New: tip, DefaultRef: mainRef}
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	alone, err := change.Push(t.Context(), r.repo, u, r.options)
	if err != nil || len(alone.Commits) != commits || len(alone.Changes) < commits*files {
		t.Fatalf("%d commits, %d changes, %v", len(alone.Commits), len(alone.Changes), err)
	}

	runtime.GOMAXPROCS(3)
	r.options.Limits.PushPaths = commits * files
	if shared, err := change.Push(t.Context(), r.repo, u, r.options); err != nil || !reflect.DeepEqual(shared, alone) {
		t.Errorf("three readers found other facts than one: %v", err)
	}
	r.options.Limits.PushPaths--
	if _, err := change.Push(t.Context(), r.repo, u, r.options); !errors.As(err, new(*config.LimitError)) {
		t.Errorf("the readers together passed the limit on paths: %v", err)
	}
}
