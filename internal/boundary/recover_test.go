package boundary

import (
	"crypto/rand"
	"database/sql"
	"errors"
	"runtime"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"example.com/git-escrow/internal/ledger"
)

// interrupt approves a held push, and stops dead at a step of its release.
func (w *world) interrupt(t *testing.T, step string) *ledger.Record {
	t.Helper()
	held := w.mustPush(t, ledger.Held, 1, trunk)
	w.step = func(name string) error {
		if name == step {
			runtime.Goexit()
		}
		return nil
	}
	stopped := make(chan bool)
	go func() {
		defer close(stopped)
		_, _ = w.approve(t.Context(), held.ID)
	}()
	<-stopped
	w.step = nil
	return held
}

func TestRecovery(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		step    string
		between func(*testing.T, *world, *clock)
		want    ledger.State
		effects int
	}{
		"it landed":             {"sent", nil, ledger.Released, 1},
		"it was never sent":     {"send", nil, ledger.Released, 1},
		"it landed long ago":    {"sent", func(_ *testing.T, _ *world, c *clock) { c.jump(48 * time.Hour) }, ledger.Released, 1},
		"the pass has expired":  {"send", func(_ *testing.T, _ *world, c *clock) { c.jump(48 * time.Hour) }, ledger.Held, 0},
		"the clock went back":   {"send", func(_ *testing.T, _ *world, c *clock) { c.jump(-48 * time.Hour) }, ledger.Held, 0},
		"the target has moved":  {"send", func(_ *testing.T, w *world, _ *clock) { w.moved = true }, ledger.Stale, 0},
		"nobody can tell":       {"send", func(_ *testing.T, w *world, _ *clock) { w.blind = true }, ledger.Unknown, 0},
		"the policy finds more": {"send", func(t *testing.T, w *world, _ *clock) { w.writeRule(t, always("hold")) }, ledger.Held, 0},
		"the policy denies":     {"send", func(t *testing.T, w *world, _ *clock) { w.writeRule(t, always("deny")) }, ledger.Denied, 0},
		"the policy is broken":  {"send", func(t *testing.T, w *world, _ *clock) { w.writeRule(t, failingRule) }, ledger.Failed, 0},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var c clock
			w := newWorld(t, "", ledger.Options{Now: c.now})
			r := w.interrupt(t, test.step)
			if test.between != nil {
				test.between(t, w, &c)
			}
			for range 2 {
				_, _ = w.b.Recover(t.Context())
				w.expect(t, r, test.want, test.effects)
			}
		})
	}
}

func TestRecoveryDescribesAnActionOnce(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "", ledger.Options{})
	r, steps := w.interrupt(t, "send"), map[string]int{}
	w.step = func(name string) error { steps[name]++; return nil }
	_, err := w.b.Recover(t.Context())
	check(t, err)
	w.expect(t, r, ledger.Released, 1)
	if steps["describe"] != 1 {
		t.Errorf("it was described %d times", steps["describe"])
	}
}

func TestWhatMayHaveArrivedIsSentAgainOnlyByAPersonWhoKnows(t *testing.T) {
	t.Parallel()
	w, ctx := newWorld(t, "", ledger.Options{}), t.Context()
	r := w.interrupt(t, "sent")
	w.blind = true
	issuer, _ := w.b.Approvers().IssuerFor(w.b.keys.Current)
	_, err := w.b.Approve(ctx, []*ledger.Record{r}, issuer) // as it was shown before it was sent
	expectError(t, err, "was sent after it was shown")
	_, err = w.push(ctx, 1, trunk)
	expectError(t, err, "cannot tell")
	w.expect(t, r, ledger.Unknown, 1)
	_, err = w.approve(ctx, r.ID)
	check(t, err)
	w.expect(t, r, ledger.Released, 2)
}

func TestAnOutcomeThatCannotBeRecordedIsStillTold(t *testing.T) {
	t.Parallel()
	var full atomic.Bool
	driver := rand.Text()
	sql.Register(driver, faultyDriver{step: func(name string) error {
		if name == "commit" && full.Load() {
			return syscall.ENOSPC
		}
		return nil
	}})
	w := newWorld(t, "", ledger.Options{Driver: driver})
	r := w.interrupt(t, "send")
	w.step = func(name string) error {
		full.Store(full.Load() || name == "sent")
		return nil
	}
	_, err := w.approve(t.Context(), r.ID)
	if expectError(t, err, "is released, and that is not on record yet"); !errors.Is(err, syscall.ENOSPC) {
		t.Fatalf("the error is %v, want a full disk", err)
	}
	full.Store(false)
	_, err = w.b.Recover(t.Context())
	check(t, err)
	w.expect(t, r, ledger.Released, 1)
}

func TestARefusalCanBeTriedAgain(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "", ledger.Options{})
	w.step = func(name string) error {
		if name == "send" {
			return errors.Join(ErrRefused, errors.New("the token lacks a scope"))
		}
		return nil
	}
	failed := w.mustPush(t, ledger.Failed, 1, topic)
	expectError(t, errors.New(failed.Reason), "lacks a scope")
	w.step = nil
	_, _ = w.b.Recover(t.Context())
	w.expect(t, failed, ledger.Failed, 0)
	_, err := w.approve(t.Context(), failed.ID)
	check(t, err)
	w.expect(t, failed, ledger.Released, 1)
}

func TestAnApprovalOutlivesAnotherHooksRefusal(t *testing.T) {
	t.Parallel()
	var c clock
	w, ctx := newWorld(t, "", ledger.Options{Now: c.now}), t.Context()
	w.handOver = true
	harmless, held := w.mustPush(t, ledger.Admitted, 1, topic), w.mustPush(t, ledger.Held, 1, trunk)
	_, err := w.approve(ctx, held.ID)
	check(t, err)
	first := w.mustPush(t, ledger.Admitted, 1, trunk)
	expectError(t, w.b.Confirm(ctx, w, held.ID), "has not landed")

	c.jump(time.Hour)
	_, err = w.b.Recover(ctx)
	check(t, err)
	w.expect(t, harmless, ledger.Stale, 0)
	second := w.mustPush(t, ledger.Admitted, 1, trunk)
	if second.Receipt != first.Receipt {
		t.Errorf("the approval was renewed")
	}
	check(t, errors.Join(w.land(second), w.b.Confirm(ctx, w, held.ID)))
	w.expect(t, held, ledger.Released, 1)
	w.mustPush(t, ledger.Held, 1, trunk)
}
