package config

import (
	"fmt"
	"reflect"
	"time"
)

// Limits bound the work that one action or one agent can cause.
type Limits struct {
	PushSize          Size     `toml:"push_size" doc:"The size of a push."`
	PushCommits       int      `toml:"push_commits" doc:"New commits in a push."`
	PushPaths         int      `toml:"push_paths" doc:"Changed paths in a push, over all its commits."`
	PushRefs          int      `toml:"push_refs" doc:"Refs in a push."`
	AttestationSize   Size     `toml:"attestation_size" doc:"The attestations that a push to a forge adds under refs/escrow/."`
	TaskSize          Size     `toml:"task_size" doc:"The files that a task writes, ignored ones included."`
	ScanSize          Size     `toml:"scan_size" doc:"A blob that is scanned; a larger one is held as unscanned."`
	CISize            Size     `toml:"ci_size" doc:"A CI file; a larger one is held as unreadable."`
	CINodes           int      `toml:"ci_nodes" doc:"Nodes in a CI file, after aliases."`
	RequestSize       Size     `toml:"request_size" doc:"The body of an HTTP write."`
	Evaluation        Duration `toml:"evaluation" doc:"One policy evaluation."`
	HeldActions       int      `toml:"held_actions" doc:"Actions of one agent that wait for a person."`
	AdmissionsPerHour int      `toml:"admissions_per_hour" doc:"Admissions of one agent in an hour."`
}

var defaultLimits = Limits{
	PushSize:          2 << 30,
	PushCommits:       100_000,
	PushPaths:         1_000_000,
	PushRefs:          1_000,
	AttestationSize:   8 << 20,
	TaskSize:          16 << 30,
	ScanSize:          100 << 20,
	CISize:            4 << 20,
	CINodes:           1_000_000,
	RequestSize:       64 << 20,
	Evaluation:        Duration{30 * time.Second},
	HeldActions:       200,
	AdmissionsPerHour: 600,
}

func (l Limits) check() error {
	for field, value := range reflect.ValueOf(l).Fields() {
		if value.Kind() == reflect.Struct {
			value = value.Field(0)
		}
		if value.Int() <= 0 {
			return fmt.Errorf("limits.%s must be more than 0", field.Tag.Get("toml"))
		}
	}
	return nil
}

// A LimitError is the refusal of work that is past a limit.
type LimitError struct {
	What    string // such as "the push has too many commits"
	Setting string // such as "push_commits"
	Limit   any
}

func (e *LimitError) Error() string {
	return fmt.Sprintf("%s: the limit is %v, which the operator can raise with limits.%s", e.What, e.Limit, e.Setting)
}
