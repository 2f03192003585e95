package boundary

import (
	"context"
	"encoding/json"
	"errors"

	"example.com/git-escrow/internal/facts"
	"example.com/git-escrow/internal/git"
	"example.com/git-escrow/internal/ledger"
	"example.com/git-escrow/internal/provenance"
)

// A Door stages one kind of effect and carries it out when told to. It decides
// nothing. Any process may be asked about any action, so a door keeps what it
// needs in the action's stage and in the record's Detail. A door whose client
// waits for the outcome can pass Propose a Door that also holds that client.
type Door interface {
	// Properties says how the door's actions behave. It never changes.
	Properties() Properties

	// Prepare rebuilds the action from its stage and reads its target afresh.
	// It returns ErrStale if the target has moved.
	Prepare(ctx context.Context, r *ledger.Record) (*Prepared, error)

	// Preview returns what a person should look at. It needs no network.
	Preview(ctx context.Context, r *ledger.Record) (*Preview, error)

	// Landed finds out whether an interrupted release happened, and if so does
	// what was left to do. ErrStale means that it has not and no longer can.
	// Any other error but ErrTorn means that it cannot tell.
	Landed(ctx context.Context, a Admission) (bool, error)

	// Discard drops what the door keeps for an action outside its stage.
	Discard(ctx context.Context, r *ledger.Record) error
}

// A Forecaster is a Door that can tell cheaply whether an action still fits its target.
type Forecaster interface {
	// Forecast returns ErrStale or ErrConflict if it does not. It changes nothing,
	// and asks another machine only if online. Any other error means that it cannot tell.
	Forecast(ctx context.Context, r *ledger.Record, online bool) error
}

// A Trimmer is a Door that can propose an action anew with parts left out.
type Trimmer interface {
	// LeaveOut proposes the rest, which takes the record's place and is judged afresh.
	LeaveOut(ctx context.Context, r *ledger.Record, parts Parts) (*ledger.Record, error)
}

// Parts names pieces of an action.
type Parts struct {
	Paths   []string // each with all below it
	Commits []string // ids, which may be shortened
}

// Properties are all that the boundary knows of a door.
type Properties struct {
	// Name is what records call the door.
	Name string
	// Order places the door's actions in the release of an atomic task, lowest first.
	Order int
	// MovesRefs means that an action moves a ref from a known commit, and that its
	// pusher keeps a copy. Such actions are attested, and those of one repository land as one.
	MovesRefs bool
	// Independent means that actions on one target start from no common state, and need no common lock.
	Independent bool
	// Local means that an action changes this machine, after its proposer has ended.
	// So no quota refuses it, and it is judged again when a push of its task has landed.
	Local bool
	// Unmetered means that its admissions count against no quota.
	Unmetered bool
	// Destination names the place that a task's action sends data to, and gives its address. It may be nil.
	Destination func(ledger.Action) (name, address string)
}

// The places in the release of an atomic task. What is most likely to be refused goes first.
const (
	OrderPushes = iota
	OrderRequests
	OrderFiles
)

// ToRepo is the Destination of a push.
func ToRepo(a ledger.Action) (name, address string) { return string(a.Repo), string(a.Repo) }

// Registered returns the door of that name, or nil.
func (b *Boundary) Registered(name string) Door { return b.doors[name] }

var (
	// ErrStale means that the target is no longer where the action starts from.
	ErrStale = errors.New("its target has moved")
	// ErrConflict means that somebody else has changed what the action changes.
	ErrConflict = errors.New("it conflicts with other changes")
	// ErrRefused means that the other side said no, or was never reached.
	ErrRefused = errors.New("refused")
	// ErrLeftToPusher is an ErrRefused of escrow's own push to a forge. The
	// approval stands, and the pusher's push goes through under it.
	ErrLeftToPusher = errors.New("it is approved, and escrow could not push it")
	// ErrTorn means that a release left a trace, and its target is as it was before.
	// It may have landed and been undone, so only a new pass sends it again.
	ErrTorn = errors.New("its release was cut short, or has been undone")
	// ErrHandedOver means that the forge now carries out the push by itself.
	ErrHandedOver = errors.New("handed over to the forge")
)

// A Proposal is a staged action that a door brings to the boundary.
type Proposal struct {
	Action     ledger.Action
	Task       string          // the task's id, if there is one
	ReplaceKey string          // open actions with the same key become stale; empty for none
	Stage      string          // from Stages.New; several proposals may share one
	Detail     json.RawMessage // comes back in the record; never a secret
}

// Prepared is an action as its stage and its target stand now, ready to leave.
type Prepared struct {
	// Release carries out what was prepared, once it is admitted. Under MovesRefs,
	// the unit's other actions in its repository come with it, and land all or none.
	// Nil means that they have landed. After ErrRefused or ErrStale nothing has
	// changed. After ErrHandedOver the door calls Confirm later. After any other
	// error they may have landed.
	Release func(ctx context.Context, admitted []Admission) error

	// Action is rebuilt from the stage. It must equal the recorded one.
	Action ledger.Action
	// Input holds the door's facts. The boundary adds the version, kind, actor
	// and task, and Update.Own.
	Input facts.Input
	// RepoPolicy holds the files under .escrow/ on the real default branch.
	RepoPolicy map[string][]byte
	// Obstacle says why the action cannot be released as things are, such as a
	// file that the user has changed. The action stays held.
	Obstacle error
	// AwaitsPusher means that the door cannot release the action now. An
	// approval is stored, and is used when the action is proposed again.
	AwaitsPusher bool
	// Scope says what a grant for the action covers. With none, it cannot be remembered.
	Scope ledger.Scope

	// Remote has the real remote's refs, its chains among them, for a push.
	Remote *git.Repo
	// Chains may give the tips of those chains by ref, which saves starting git.
	Chains map[string]string
	// PatchID identifies a push's patch across a rebase. It is called for a hold.
	PatchID func(context.Context) (string, error)
	// Fill, if set, writes the stage of a proposal that has left it unmade. It is
	// called unless the action is allowed, since only then must it outlast its proposer.
	Fill func() error
	// Earlier finds earlier approvals of a push to a forge. It is called for a hold.
	Earlier func(context.Context) (provenance.EarlierApprovals, error)
	// Reviewers are the approvers who, the forge says, approve this very action now.
	Reviewers []string
	// ConfirmGuard returns nil only if it has just seen that a branch's merges and
	// tags wait for approval. Without it, or after an error, the push is held.
	ConfirmGuard func(context.Context, Deferral) error
}

// A Preview is what a person looks at: a change between two trees, or text.
type Preview struct {
	Repo      *git.Repo
	Base, Tip string // commits or trees; an empty one is the empty tree
	Text      string // a request, or a summary to go above the change; secrets are masked
	Reply     string // what a request was answered with, masked too
}

// An Admission is an action whose pass has been used.
type Admission struct {
	Record *ledger.Record
	Bundle []byte             // the signed attestation of a push
	Chains *provenance.Chains // where that goes
}
