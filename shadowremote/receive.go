package shadowremote

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	"example.com/git-escrow/internal/git"
	"example.com/git-escrow/internal/ledger"
	"example.com/git-escrow/internal/process/waiting"
)

// A push is one request to receive-pack, on its way to an answer for each ref.
type push struct {
	*handler
	*pushRequest
	x           *exchange
	setUpstream string // the value of UpstreamHeader

	real   *snapshot                 // the real remote's refs
	shown  *snapshot                 // the same, with what an atomic task has staged
	staged map[string]*ledger.Record // those staged pushes, by ref
	stage  stage

	// answers holds each ref's refusal, or "" for ok. Success is true: a ref
	// that has no answer is refused.
	answers  map[string]string
	held     []*ledger.Record
	released int
}

// receive answers a push. Any refusal goes into the report, since after an HTTP
// error git would end with "Everything up-to-date".
func (h *handler) receive(x *exchange) {
	h.busy.RLock()
	defer h.busy.RUnlock()
	limits := h.b.Settings().Limits
	content := x.content(int64(limits.PushSize), pushTooLarge(limits))
	body := bufio.NewReaderSize(content, 64<<10)
	request, err := readPush(body, limits)
	if len(request.updates) == 0 { // with no error, the probe before a large push
		if err != nil {
			x.fail(err)
			x.discardRest()
		}
		return
	}
	x.sideband = request.sideband
	stopKeepAlive := x.keepAlive()
	p := &push{handler: h, setUpstream: x.Header.Get(UpstreamHeader), pushRequest: request, x: x, answers: map[string]string{}}
	if err == nil {
		err = p.run(waiting.Telling(x.Context(), func(line string) { x.say("escrow: " + line) }), body)
	}
	if err != nil && content.failed != nil {
		err = truncated(content.failed)
	}
	stopKeepAlive()
	p.report(err)
	x.discardRest()
}

// run stages the push and has it judged. An error refuses each ref that has no answer yet.
func (p *push) run(ctx context.Context, body *bufio.Reader) (err error) {
	if err := p.readRemote(ctx, time.Now().Add(-reuse)); err != nil {
		return err
	}
	if p.idSize != len(zeroID(p.real.format)) {
		return fmt.Errorf("the real remote uses %s object ids, and this repository does not; clone it again", p.real.format)
	}
	if p.anyMoved() { // the listing may be the one that is behind
		if err := p.readRemote(ctx, time.Now()); err != nil {
			return err
		}
	}
	updates := p.screen()
	if p.withdraw(ctx); len(updates) == 0 {
		return nil
	}
	if p.stage.name, p.stage.dir, err = p.b.Stages().New(); err != nil {
		return err
	}
	done, err := p.b.Stages().Use(p.stage.name)
	if err == nil {
		defer done()
		err = p.fillStage(ctx, body)
	}
	if err != nil {
		p.b.Stages().Drop(ctx, p.stage.name)
		return err
	}
	// The push is whole. What follows must not be cut short by a client that leaves.
	p.propose(context.WithoutCancel(ctx), updates)
	if p.released == len(updates) {
		_ = os.RemoveAll(p.stage.dir) // the real remote has it all
	} else {
		p.b.Stages().Drop(ctx, p.stage.name)
	}
	p.awaitApproval(ctx)
	return nil
}

func (p *push) readRemote(ctx context.Context, since time.Time) (err error) {
	if p.real, err = p.remote.sync(ctx, since, p.progress(p.x)); err != nil {
		return err
	}
	p.shown, p.staged, err = p.withStaged(ctx, p.real)
	return err
}

func (p *push) moved(u git.RefUpdate) bool { return p.shown.IDs[u.Ref] != u.Old }

func (p *push) anyMoved() bool {
	for _, u := range p.updates {
		if p.moved(u) {
			return true
		}
	}
	return false
}

// Git knows these refusals, and answers them with its usual advice.
const (
	fetchFirst   = "fetch first"
	atomicFailed = "atomic push failure"
)

// screen answers the updates that are not fit to be judged, and returns the others.
func (p *push) screen() (fit []git.RefUpdate) {
	refused := false
	for _, u := range p.updates {
		switch err := cmp.Or(checkName(u, p.shown), checkTwins(u, fit)); {
		case err != nil:
			p.x.say(complaint(fmt.Errorf("cannot push %q: %w", u.Ref, err)))
			p.answers[u.Ref], refused = "bad ref name", true
		case p.moved(u) && !mirrored(u.Ref):
			p.answers[u.Ref], refused = "this ref is the forge's own", true
		case p.moved(u):
			p.answers[u.Ref], refused = fetchFirst, true
		case u.Old == "" && p.inTheWay(u.Ref) != "":
			p.answers[u.Ref], refused = fmt.Sprintf("%q exists, and a ref cannot be a folder of refs as well", p.inTheWay(u.Ref)), true
		case u.Old == u.New:
			p.answers[u.Ref] = ""
		default:
			fit = append(fit, u)
		}
	}
	if refused && p.atomic {
		p.refuse(append(fit, p.absent()...), atomicFailed)
		return nil
	}
	return fit
}

// inTheWay returns a ref beside which the real remote cannot have one called name.
// Refusing that now spares a person the approval of what cannot land.
func (p *push) inTheWay(name string) string {
	within := func(ref, folder string) bool {
		rest, ok := strings.CutPrefix(ref, folder)
		return ok && strings.HasPrefix(rest, "/")
	}
	for ref, id := range p.shown.IDs {
		if (within(ref, name) || within(name, ref)) && !slices.Contains(p.updates, git.RefUpdate{Ref: ref, Old: id}) {
			return ref
		}
	}
	return ""
}

func (p *push) refuse(updates []git.RefUpdate, reason string) {
	for _, u := range updates {
		p.answers[u.Ref] = reason
	}
}

func (p *push) fillStage(ctx context.Context, body *bufio.Reader) (err error) {
	var earlier []stage
	for _, record := range p.staged {
		st, err := p.stageOf(ctx, record)
		if err != nil {
			return err
		}
		earlier = append(earlier, st)
	}
	mirror := p.remote.mirror(p.real.format)
	if err := p.stage.link(ctx, mirror, earlier); err != nil {
		return fmt.Errorf("cannot stage the push: %w", err)
	}
	if p.hasPack() {
		return p.stage.fill(ctx, mirror, body, p.shallow)
	}
	_, err = io.Copy(io.Discard, body)
	return err
}

// report sends each ref's answer.
func (p *push) report(err error) {
	unanswered := "not judged"
	if errors.Is(err, errShallow) {
		unanswered = err.Error()
		p.x.say("escrow: the real remote lacks the history that this shallow clone builds on; run \"git fetch --unshallow\" where it came from")
	} else if err != nil {
		p.x.say(complaint(err), p.nothingLeft())
	}
	if err != nil && !p.sideband {
		unanswered = complaint(err)
	}
	var report strings.Builder
	report.WriteString(packet("unpack ok\n"))
	for _, u := range p.updates {
		switch reason, answered := p.answers[u.Ref]; {
		case !answered:
			report.WriteString(packet("ng " + u.Ref + " " + brief(unanswered) + "\n"))
		case reason != "":
			report.WriteString(packet("ng " + u.Ref + " " + brief(reason) + "\n"))
		default:
			report.WriteString(packet("ok " + u.Ref + "\n"))
		}
	}
	report.WriteString(flushPacket)
	if p.sideband {
		p.x.send(onBand(bandData, report.String()) + flushPacket)
	} else {
		p.x.send(report.String())
	}
}

func (p *push) nothingLeft() string { return "escrow: nothing has reached " + p.place() }
