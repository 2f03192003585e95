package boundary

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"example.com/git-escrow/internal/config"
	"example.com/git-escrow/internal/facts"
	"example.com/git-escrow/internal/ledger"
	"example.com/git-escrow/internal/text"
)

// A world is a door whose real remote is a file, with a line for each release.
// It takes every release that it is given, so only the boundary can stop a second one.
type world struct {
	b    *Boundary
	step func(name string) error // a fault, or nil

	wasCut   bool // its power has failed
	blind    bool // Landed cannot tell
	moved    bool // every target has moved
	handOver bool // it acts as a forge's hook
}

// An effect is one line of the world's file.
type effect struct {
	Action, Receipt, Target string
	Time                    int64
}

// file is beside the state folder, where a power cut does not reach it.
func (w *world) file() string { return w.b.home.State + ".world" }

func appendLine(path string, value any) error {
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	return errors.Join(json.NewEncoder(f).Encode(value), f.Close())
}

func readLines[T any](path string) (values []T) {
	content, _ := os.ReadFile(path)
	for line := range strings.Lines(string(content)) {
		var value T
		if json.Unmarshal([]byte(line), &value) == nil {
			values = append(values, value)
		}
	}
	return values
}

func (w *world) effects() []effect { return readLines[effect](w.file()) }

func (w *world) at(name string) error {
	if w.step == nil {
		return nil
	}
	return w.step(name)
}

func (*world) Properties() Properties { return Properties{Name: "world", MovesRefs: true} }

func (w *world) Prepare(ctx context.Context, r *ledger.Record) (*Prepared, error) {
	dir, err := w.b.Stages().Dir(ctx, r.Stage)
	if err = errors.Join(err, w.at("describe")); err != nil {
		return nil, err
	}
	content, err := os.ReadFile(filepath.Join(dir, fmt.Sprintf("%x", r.Target)))
	if err != nil {
		return nil, err
	} else if w.moved {
		return nil, ErrStale
	}
	prepared := &Prepared{Release: w.release, Action: r.Action, AwaitsPusher: w.handOver && r.Saved() && ctx.Value(pushing{}) == nil}
	prepared.Action.Content = string(content)
	prepared.Input = facts.Input{Commits: []facts.Commit{}, Changes: []facts.Change{}, Update: &facts.Update{
		Ref: r.Target, Kind: "fast-forward", Old: r.From, New: prepared.Action.Content, Type: "commit", Peeled: "commit",
		DefaultRef: "refs/heads/main", Dropped: []string{}, Options: []string{},
	}}
	if r.From == "" {
		prepared.Input.Update.Kind = "create"
	}
	return prepared, nil
}

// pushing marks the context of a proposal.
type pushing struct{}

func (*world) Preview(context.Context, *ledger.Record) (*Preview, error) { return &Preview{}, nil }

func (*world) Discard(context.Context, *ledger.Record) error { return nil }

func (w *world) release(_ context.Context, admitted []Admission) error {
	if w.handOver {
		return ErrHandedOver
	}
	if err := w.at("send"); err != nil {
		return err
	}
	for _, a := range admitted {
		if err := w.land(a.Record); err != nil {
			return err
		}
	}
	return w.at("sent")
}

func (w *world) land(r *ledger.Record) error {
	return appendLine(w.file(), effect{r.ID, r.Receipt, string(r.Target), w.b.ledger.Now().UnixMilli()})
}

func (w *world) Landed(_ context.Context, a Admission) (bool, error) {
	if err := w.at("ask"); err != nil || w.blind {
		return false, errors.New("it cannot be reached")
	}
	return slices.ContainsFunc(w.effects(), func(e effect) bool { return e.Receipt == a.Record.Receipt }), nil
}

var bot = facts.Actor{Name: "bot", Agent: true}

// The pack allows a push to topic, holds one to trunk, and denies one to odd.
const (
	topic = "refs/heads/topic"
	trunk = "refs/heads/main"
	odd   = "refs/odd/name"
)

func commitID(n int) string { return fmt.Sprintf("%040x", n) }

// stage stages a push of commit n to each ref. Call the result to drop the stage.
func (w *world) stage(ctx context.Context, n int, refs ...string) (unit []Proposal, drop func(), err error) {
	name, dir, err := w.b.Stages().New()
	for _, ref := range refs {
		action := ledger.Action{Kind: facts.KindPush, Actor: bot, Repo: "https://forge.example/lantern", Target: text.Raw(ref), From: commitID(1), Content: commitID(n + 1)}
		if strings.HasPrefix(ref, "refs/tags/") {
			action.From = ""
		}
		unit = append(unit, Proposal{Action: action, ReplaceKey: ref, Stage: name})
		err = errors.Join(err, os.WriteFile(filepath.Join(dir, fmt.Sprintf("%x", ref)), []byte(action.Content), 0o600))
	}
	return unit, func() { w.b.Stages().Drop(ctx, name) }, err
}

func (w *world) push(ctx context.Context, n int, refs ...string) ([]*ledger.Record, error) {
	unit, drop, err := w.stage(ctx, n, refs...)
	if err != nil {
		return nil, err
	}
	defer drop()
	return w.b.Propose(context.WithValue(ctx, pushing{}, true), w, unit...)
}

func (w *world) approve(ctx context.Context, id string) ([]*ledger.Record, error) {
	issuer, err := w.b.Approvers().IssuerFor(w.b.keys.Current)
	if err != nil {
		return nil, err
	}
	unit, err := w.b.Examine(ctx, id)
	if err != nil {
		return nil, err
	}
	return w.b.Approve(ctx, unit, issuer)
}

func openWorld(ctx context.Context, dir string, opts ledger.Options) (*world, error) {
	b, err := openWith(ctx, config.HomeAt(dir), opts)
	if err != nil {
		return nil, err
	}
	w := &world{b: b}
	b.Register(w)
	return w, nil
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// newWorld opens a boundary in a new folder, with that config.toml.
func newWorld(t testing.TB, settings string, opts ledger.Options) *world {
	t.Helper()
	dir := t.TempDir()
	check(t, os.WriteFile(config.HomeAt(dir).File(), []byte(settings), 0o600))
	w, err := openWorld(t.Context(), dir, opts)
	check(t, err)
	t.Cleanup(func() { _ = w.b.Close() })
	return w
}

// mustPush pushes, and checks the state that the first action ends in.
func (w *world) mustPush(t testing.TB, want ledger.State, n int, refs ...string) *ledger.Record {
	t.Helper()
	records, err := w.push(t.Context(), n, refs...)
	if check(t, err); records[0].State != want {
		t.Fatalf("the push is %s (%s), want %s", records[0].State, records[0].Reason, want)
	}
	return records[0]
}

// expect checks an action's state on record, and how much has reached the world.
func (w *world) expect(t testing.TB, r *ledger.Record, want ledger.State, effects int) {
	t.Helper()
	now, err := w.b.ledger.Record(t.Context(), r.ID)
	if check(t, err); now.State != want || len(w.effects()) != effects {
		t.Fatalf("it is %s (%s) with %d effects, want %s with %d", now.State, now.Reason, len(w.effects()), want, effects)
	}
}

func expectError(t testing.TB, err error, words string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), words) {
		t.Fatalf("the error is %v, want one with %q", err, words)
	}
}
