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

	"example.com/git-escrow/internal/config"
	"example.com/git-escrow/internal/git"
	"example.com/git-escrow/internal/ledger"
	"example.com/git-escrow/internal/process/waiting"
	"example.com/git-escrow/shadowremote/internal/smarthttp"
)

// A push is one request to receive-pack, on its way to an answer for each ref.
type push struct {
	*handler
	*smarthttp.PushRequest
	x           *smarthttp.Exchange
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
func (h *handler) receive(x *smarthttp.Exchange) {
	h.busy.RLock()
	defer h.busy.RUnlock()
	limits := h.b.Settings().Limits
	content := x.Content(int64(limits.PushSize), pushTooLarge(limits))
	body := bufio.NewReaderSize(content, 64<<10)
	request, err := smarthttp.ReadPush(body, limits, h.session.Wait)
	if len(request.Updates) == 0 { // with no error, the probe before a large push
		if err != nil {
			x.Fail(err)
			x.DiscardRest()
		}
		return
	}
	x.Sideband = request.Sideband
	stopKeepAlive := x.KeepAlive()
	p := &push{handler: h, setUpstream: x.Header.Get(UpstreamHeader), PushRequest: request, x: x, answers: map[string]string{}}
	if err == nil {
		err = p.run(waiting.Telling(x.Context(), func(line string) { x.Say("escrow: " + line) }), body)
	}
	if err != nil && content.Failed != nil {
		err = smarthttp.Truncated(content.Failed)
	}
	stopKeepAlive()
	p.report(err)
	x.DiscardRest()
}

// run stages the push and has it judged. An error refuses each ref that has no answer yet.
func (p *push) run(ctx context.Context, body *bufio.Reader) (err error) {
	if err := p.readRemote(ctx, time.Now().Add(-reuse)); err != nil {
		return err
	}
	if p.IDSize != len(zeroID(p.real.format)) {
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
	for _, u := range p.Updates {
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
	for _, u := range p.Updates {
		switch err := cmp.Or(checkName(u, p.shown), checkTwins(u, fit)); {
		case err != nil:
			p.x.Say(smarthttp.ErrorLine(fmt.Errorf("cannot push %q: %w", u.Ref, err)))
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
	if refused && p.Atomic {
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
		if (within(ref, name) || within(name, ref)) && !slices.Contains(p.Updates, git.RefUpdate{Ref: ref, Old: id}) {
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
	if p.HasPack() {
		return p.stage.fill(ctx, mirror, body, p.Shallow)
	}
	_, err = io.Copy(io.Discard, body)
	return err
}

// report sends each ref's answer.
func (p *push) report(err error) {
	unanswered := "not judged"
	if errors.Is(err, errShallow) {
		unanswered = err.Error()
		p.x.Say("escrow: the real remote lacks the history that this shallow clone builds on; run \"git fetch --unshallow\" where it came from")
	} else if err != nil {
		p.x.Say(smarthttp.ErrorLine(err), p.nothingLeft())
	}
	if err != nil && !p.Sideband {
		unanswered = smarthttp.ErrorLine(err)
	}
	var report strings.Builder
	report.WriteString(smarthttp.Packet("unpack ok\n"))
	for _, u := range p.Updates {
		switch reason, answered := p.answers[u.Ref]; {
		case !answered:
			report.WriteString(smarthttp.Packet("ng " + u.Ref + " " + smarthttp.Brief(unanswered) + "\n"))
		case reason != "":
			report.WriteString(smarthttp.Packet("ng " + u.Ref + " " + smarthttp.Brief(reason) + "\n"))
		default:
			report.WriteString(smarthttp.Packet("ok " + u.Ref + "\n"))
		}
	}
	report.WriteString(smarthttp.Flush)
	if p.Sideband {
		p.x.Send(smarthttp.OnBand(smarthttp.BandData, report.String()) + smarthttp.Flush)
	} else {
		p.x.Send(report.String())
	}
}

func (p *push) nothingLeft() string { return "escrow: nothing has reached " + p.place() }

func pushTooLarge(limits config.Limits) error {
	return &config.LimitError{What: "the push is too large", Setting: "push_size", Limit: limits.PushSize}
}
