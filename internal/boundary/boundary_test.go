package boundary

import (
	"database/sql"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"example.com/git-escrow/attest"
	"example.com/git-escrow/internal/approvers"
	"example.com/git-escrow/internal/facts"
	"example.com/git-escrow/internal/ledger"
	"example.com/git-escrow/testrepos"
)

// A clock is the system's, with jumps.
type clock struct{ ahead atomic.Int64 }

func (c *clock) now() time.Time       { return time.Now().Add(time.Duration(c.ahead.Load())) }
func (c *clock) jump(d time.Duration) { c.ahead.Add(int64(d)) }

func (w *world) writeRule(t *testing.T, body string) {
	t.Helper()
	dir := w.b.home.PolicyDir()
	check(t, errors.Join(os.MkdirAll(dir, 0o700), os.WriteFile(filepath.Join(dir, "own.rego"), []byte("package escrow.own\n\n"+body+"\n"), 0o600)))
	rules, err := loadRules(w.b.home)
	check(t, err)
	w.b.rules.Store(rules)
}

func always(verdict string) string {
	return fmt.Sprintf(`findings contains {"rule": "own", "verdict": %q, "message": "always"} if input.kind == "push"`, verdict)
}

const quietRule = `findings contains {"rule": "own", "verdict": "hold", "message": "x"} if input.kind == "files"`

const failingRule = `findings contains {"rule": "own", "verdict": "hold", "message": "x"} if to_number(input.actor.name) > 0`

func (w *world) issueAhead(t *testing.T, n int, ref string, ttl time.Duration) attest.Pass {
	t.Helper()
	unit, drop, err := w.stage(t.Context(), n, ref)
	check(t, err)
	defer drop()
	unit[0].Action.Actor = approvers.AnyActor
	r, _, err := w.b.Rehearse(t.Context(), w, unit[0])
	check(t, err)
	issuer, err := w.b.Approvers().IssuerFor(w.b.keys.Current)
	check(t, err)
	p, err := w.b.IssueAhead(t.Context(), r, issuer, ttl)
	check(t, err)
	return p
}

func TestAPassIsForOneActionOnce(t *testing.T) {
	t.Parallel()
	var c clock
	w := newWorld(t, "", ledger.Options{Now: c.now})
	w.issueAhead(t, 1, trunk, time.Hour)
	w.mustPush(t, ledger.Held, 2, trunk)
	w.mustPush(t, ledger.Held, 1, "refs/tags/v1")
	w.expect(t, w.mustPush(t, ledger.Released, 1, trunk), ledger.Released, 1)
	again := w.mustPush(t, ledger.Held, 1, trunk)

	var racers sync.WaitGroup
	for range 6 {
		racers.Go(func() { _, _ = w.approve(t.Context(), again.ID) })
	}
	racers.Wait()
	w.expect(t, again, ledger.Released, 2)
	w.mustPush(t, ledger.Held, 1, trunk)

	w.issueAhead(t, 3, trunk, time.Hour)
	c.jump(time.Hour)
	w.mustPush(t, ledger.Held, 3, trunk)

	p := w.issueAhead(t, 4, trunk, time.Hour)
	check(t, w.b.ledger.Update(t.Context(), func(tx *ledger.Tx) error { return tx.Revoke(t.Context(), ledger.APass, p.Nonce, "admin") }))
	w.expect(t, w.mustPush(t, ledger.Held, 4, trunk), ledger.Held, 2)

	t.Run("it is used up before anything is sent", func(t *testing.T) {
		p := w.issueAhead(t, 5, trunk, time.Hour)
		w.step = func(name string) error {
			stored, err := w.b.ledger.Passes(t.Context(), p.Action)
			if name == "send" && err == nil {
				_, err = w.b.ledger.Receipt(t.Context(), stored[0].UsedBy)
			}
			return err
		}
		w.mustPush(t, ledger.Released, 5, trunk)
	})
}

func TestFailureCloses(t *testing.T) {
	t.Parallel()
	w, ctx := newWorld(t, "", ledger.Options{}), t.Context()
	held := w.mustPush(t, ledger.Held, 1, trunk)

	w.step = func(string) error { return errors.New("unreadable") }
	_, err := w.push(ctx, 1, topic)
	expectError(t, err, "unreadable")
	_, err = w.approve(ctx, held.ID)
	expectError(t, err, "stays held")

	w.step = nil
	w.writeRule(t, failingRule)
	_, err = w.push(ctx, 1, topic)
	expectError(t, err, "to_number")
	unjudged, _ := w.b.ledger.Records(ctx, ledger.Filter{Target: topic})
	if len(unjudged) != 1 || unjudged[0].Error == "" {
		t.Fatalf("the error is not on record: %v", unjudged)
	}
	_, err = w.push(ctx, 1, trunk)
	expectError(t, err, "to_number")
	w.expect(t, held, ledger.Held, 0)

	w.writeRule(t, quietRule)
	_, err = w.approve(ctx, unjudged[0].ID)
	expectError(t, err, "cannot be approved")
	_, err = w.approve(ctx, held.ID)
	check(t, err)
	w.expect(t, held, ledger.Released, 1)
}

func TestEveryDecisionIsOnRecord(t *testing.T) {
	t.Parallel()
	w, ctx := newWorld(t, "", ledger.Options{}), t.Context()
	records := []*ledger.Record{w.mustPush(t, ledger.Released, 1, topic), w.mustPush(t, ledger.Held, 1, trunk), w.mustPush(t, ledger.Denied, 1, odd)}
	w.writeRule(t, always("deny")) // replay must use the policy of the time
	var events []string
	check(t, w.b.ledger.Entries(ctx, ledger.Span{}, func(e *ledger.Entry) error {
		events = append(events, e.Action+" "+e.Event)
		return nil
	}))
	if want := fmt.Sprintf("[%s admitted %[1]s released %s held %s denied]", records[0].ID, records[1].ID, records[2].ID); fmt.Sprint(events) != want {
		t.Errorf("the log has %v, want %v", events, want)
	}
	wrong := ledger.Entry{}.About(records[1])
	wrong.Verdict = facts.Allow
	check(t, w.b.ledger.Note(ctx, wrong))
	var differing []int64
	n, err := Replay(ctx, w.b.Ledger(), func(e *ledger.Entry, _ error) { differing = append(differing, e.Index) })
	if n != 4 || err != nil || fmt.Sprint(differing) != "[4]" {
		t.Errorf("replayed %d, of which %v differ: %v", n, differing, err)
	}
	_, err = w.b.ledger.Verify(ctx)
	check(t, err)

	t.Run("an alteration is found", func(t *testing.T) {
		db, err := sql.Open("sqlite", filepath.Join(w.b.home.State, ledger.FileName))
		check(t, err)
		_, err = db.ExecContext(ctx, `UPDATE log SET entry = CAST(replace(CAST(entry AS TEXT), '"bot"', '"dev"') AS BLOB) WHERE idx = 0`)
		check(t, errors.Join(err, db.Close()))
		_, err = w.b.ledger.Verify(ctx)
		expectError(t, err, "altered")
	})
}

func TestApprovalJudgesAgain(t *testing.T) {
	t.Parallel()
	w, ctx := newWorld(t, "", ledger.Options{}), t.Context()
	issuer, _ := w.b.Approvers().IssuerFor(w.b.keys.Current)
	held := w.mustPush(t, ledger.Held, 1, trunk)

	w.writeRule(t, always("hold"))
	if _, err := w.b.Approve(ctx, []*ledger.Record{held}, issuer); !errors.Is(err, ErrNewFindings) {
		t.Fatalf("a new finding gave %v", err)
	}
	w.expect(t, held, ledger.Held, 0)

	dir, _ := w.b.Stages().Dir(ctx, held.Stage)
	check(t, os.WriteFile(filepath.Join(dir, fmt.Sprintf("%x", trunk)), []byte(commitID(9)), 0o600))
	_, err := w.approve(ctx, held.ID)
	expectError(t, err, "not what was proposed")

	if joined := w.mustPush(t, ledger.Held, 1, trunk); joined.ID != held.ID {
		t.Errorf("the same push got the new id %s", joined.ID)
	}
	w.writeRule(t, always("deny"))
	_, err = w.approve(ctx, held.ID)
	expectError(t, err, "denied")
	w.expect(t, held, ledger.Denied, 0)

	w.writeRule(t, quietRule)
	held, w.moved = w.mustPush(t, ledger.Held, 2, trunk), true
	_, err = w.approve(ctx, held.ID)
	expectError(t, err, "stale")
	w.expect(t, held, ledger.Stale, 0)
}

// A hold with no reason tells the approver that only the pusher is awaited, and exits 0.
func TestAPassThatExpiresOnItsWayIsNoSuccess(t *testing.T) {
	t.Parallel()
	var c clock
	var w *world
	w = newWorld(t, "", ledger.Options{Now: func() time.Time {
		if w != nil {
			if passes, _ := w.b.ledger.Passes(t.Context()); len(passes) > 0 {
				c.jump(1000 * time.Hour)
			}
		}
		return c.now()
	}})
	held := w.mustPush(t, ledger.Held, 1, trunk)
	unit, err := w.approve(t.Context(), held.ID)
	if check(t, err); !strings.Contains(unit[0].Reason, "expired") {
		t.Errorf("the reason is %q", unit[0].Reason)
	}
	w.expect(t, held, ledger.Held, 0)
}

func TestANewerPushReplacesAHoldUnlessItIsDenied(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "", ledger.Options{})
	first := w.mustPush(t, ledger.Held, 1, trunk)
	w.mustPush(t, ledger.Denied, 2, trunk, odd)
	w.expect(t, first, ledger.Held, 0)
	w.mustPush(t, ledger.Denied, 1, trunk, odd) // the same action, beside a denied one
	w.expect(t, first, ledger.Held, 0)
	_, err := w.b.Examine(t.Context(), first.ID)
	check(t, err)
	w.mustPush(t, ledger.Held, 3, trunk)
	w.expect(t, first, ledger.Stale, 0)
}

func TestAnAtomicPushStandsOrFallsTogether(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "", ledger.Options{})
	harmless := w.mustPush(t, ledger.Held, 1, topic, trunk)
	w.mustPush(t, ledger.Held, 2, trunk)
	w.expect(t, harmless, ledger.Stale, 0)

	harmless = w.mustPush(t, ledger.Held, 3, topic, trunk)
	_, err := w.approve(t.Context(), harmless.ID)
	check(t, err)
	w.expect(t, harmless, ledger.Released, 2)

	harmless = w.mustPush(t, ledger.Held, 4, topic, trunk)
	check(t, w.b.Discard(t.Context(), harmless.ID, "admin", ""))
	if n, _ := w.b.ledger.Count(t.Context(), ledger.Filter{States: ledger.Open}); n != 0 {
		t.Errorf("%d actions outlived their atomic push", n)
	}
}

func TestAnAtomicTaskIsOneUnit(t *testing.T) {
	t.Parallel()
	w, ctx := newWorld(t, "", ledger.Options{}), t.Context()
	keep := func(task string, n int, ref string) *ledger.Record {
		check(t, w.b.ledger.SaveTask(ctx, &ledger.Task{Task: facts.Task{ID: task}, EndedAt: time.Now()}))
		unit, drop, err := w.stage(ctx, n, ref)
		check(t, err)
		defer drop()
		unit[0].Task = task
		r, err := w.b.ProposeOne(ctx, w, task, unit[0])
		check(t, err)
		return r
	}
	keep("clean", 1, topic)
	last := keep("clean", 2, topic)
	w.expect(t, last, ledger.Held, 0)
	_, err := w.b.Settle(ctx, "clean")
	check(t, err)
	w.expect(t, last, ledger.Released, 1)

	harmless, denied := keep("mixed", 3, topic), keep("mixed", 3, odd)
	keep("mixed", 3, trunk)
	_, err = w.b.Settle(ctx, "mixed")
	expectError(t, err, "whole or not at all")
	_, err = w.approve(ctx, harmless.ID)
	expectError(t, err, "whole or not at all")
	check(t, w.b.Discard(ctx, denied.ID, "admin", ""))
	_, err = w.b.Settle(ctx, "mixed")
	check(t, err)
	w.expect(t, harmless, ledger.Held, 1)
	_, err = w.approve(ctx, harmless.ID)
	check(t, err)
	w.expect(t, harmless, ledger.Released, 3)
}

func TestQuotas(t *testing.T) {
	t.Parallel()
	var c clock
	w := newWorld(t, "[limits]\nheld_actions = 1\nadmissions_per_hour = 2\n", ledger.Options{Now: c.now})
	w.mustPush(t, ledger.Held, 1, trunk)
	held := w.mustPush(t, ledger.Held, 2, trunk) // it replaces the first, so there is room
	_, err := w.push(t.Context(), 1, "refs/tags/v1")
	expectError(t, err, "limits.held_actions")

	w.mustPush(t, ledger.Released, 1, topic)
	w.mustPush(t, ledger.Released, 2, topic)
	_, err = w.push(t.Context(), 3, topic)
	expectError(t, err, "limits.admissions_per_hour")
	w.expect(t, held, ledger.Held, 2)
	c.jump(time.Hour)
	w.mustPush(t, ledger.Released, 3, topic)

	check(t, w.b.ledger.Update(t.Context(), func(tx *ledger.Tx) error { return tx.Revoke(t.Context(), ledger.AnAgent, bot.Name, "admin") }))
	_, err = w.push(t.Context(), 4, topic)
	expectError(t, err, "revoked")
}

func listed(name string, key *attest.Key, scope string) string {
	return fmt.Sprintf("[[approval.approvers]]\nname = %q\nkey = %q\n%s\n", name, key.Public().PEM(), scope)
}

func TestApprovers(t *testing.T) {
	t.Parallel()
	keys := map[string]*attest.Key{}
	settings := "[approval.quorum]\n\"*-branch\" = 2\n"
	for name, scope := range map[string]string{
		"first": "", "second": `repos = ["https://forge.example/*"]`, "bot": "",
		"elsewhere": `repos = ["https://other.example/**"]`, "tags": `refs = ["refs/tags/*"]`, "ci": `rules = ["privileged-*"]`,
	} {
		keys[name] = attest.NewKey()
		settings += listed(name, keys[name], scope)
	}
	keys["first again"] = attest.NewKey()
	w, ctx := newWorld(t, settings+listed("first", keys["first again"], ""), ledger.Options{}), t.Context()
	held := w.mustPush(t, ledger.Held, 1, trunk)
	approve := func(key *attest.Key) error {
		issuer, err := w.b.Approvers().IssuerFor(key)
		if err == nil {
			_, err = w.b.Approve(ctx, []*ledger.Record{held}, issuer)
		}
		return err
	}
	expectError(t, approve(w.b.keys.Current), "not an approver")
	expectError(t, approve(keys["bot"]), "an agent never approves")
	expectError(t, approve(keys["elsewhere"]), "does not approve for")
	expectError(t, approve(keys["tags"]), "does not approve for")
	expectError(t, approve(keys["ci"]), "none of the rules")
	check(t, errors.Join(approve(keys["first"]), approve(keys["first"]), approve(keys["first again"])))
	w.expect(t, held, ledger.Held, 0)

	check(t, errors.Join(w.b.Revoke(ctx, ledger.AKey, keys["first"].Public().ID(), "admin"), w.b.Revoke(ctx, ledger.AKey, keys["first again"].Public().ID(), "admin")))
	check(t, approve(keys["second"]))
	w.expect(t, held, ledger.Held, 0)
	expectError(t, approve(keys["first"]), "revoked")
	if names := w.b.Approvers().Eligible(held); len(names) != 2 {
		t.Errorf("the approvers are %v", names)
	}
}

func TestAQuorumReleases(t *testing.T) {
	t.Parallel()
	first := attest.NewKey()
	const signsIn = "[[approval.approvers]]\nname = \"second\"\nidentity = \"Second@example.com\"\n"
	w := newWorld(t, "[approval.quorum]\n\"*\" = 2\n"+listed("first", first, "")+signsIn, ledger.Options{})
	held := w.mustPush(t, ledger.Held, 1, trunk)
	byKey, _ := w.b.Approvers().IssuerFor(first)
	unit, err := w.b.Approve(t.Context(), []*ledger.Record{held}, byKey)
	if check(t, err); !strings.Contains(unit[0].Reason, "takes 2 approvers, and has first") {
		t.Errorf("the reason is %q", unit[0].Reason)
	}
	signedIn, err := w.b.Approvers().SignedIn("second@example.com")
	check(t, err)
	unit, err = w.b.Approve(t.Context(), unit, signedIn)
	check(t, err)
	w.expect(t, held, ledger.Released, 1)
	receipt, _ := w.b.ledger.Receipt(t.Context(), unit[0].Receipt)
	if a, err := attest.Verify(receipt.Bundle, w.b.keys.Current.Public()); err != nil || len(a.Approvers) != 2 {
		t.Errorf("the attestation is %+v: %v", a, err)
	}
}

func TestSelfApprovalCanBeForbidden(t *testing.T) {
	t.Parallel()
	dev := facts.Actor{Name: "dev"}
	check(t, newWorld(t, "", ledger.Options{}).b.Approvers().MayApprove("dev", dev))
	expectError(t, newWorld(t, "[approval]\nself_approval = false\n", ledger.Options{}).b.Approvers().MayApprove("Dev", dev), "self_approval")
}

func TestAnotherNodeReleasesWhatAGoneOneHeld(t *testing.T) {
	t.Parallel()
	settings := fmt.Sprintf("[ledger]\nurl = %q\n", testrepos.StartPostgres(t).NewDatabase(t))
	gone := newWorld(t, settings, ledger.Options{})
	held := gone.mustPush(t, ledger.Held, 1, trunk)
	check(t, os.RemoveAll(gone.b.Stages().Root()))

	dir := t.TempDir()
	check(t, os.CopyFS(dir, os.DirFS(gone.b.home.State)))
	other, err := openWorld(t.Context(), dir, ledger.Options{})
	check(t, err)
	defer other.b.Close()
	_, err = other.approve(t.Context(), held.ID)
	check(t, err)
	other.expect(t, held, ledger.Released, 1)
	_, err = gone.approve(t.Context(), held.ID)
	expectError(t, err, "already released")
}
