// Package disclosure counts what a task's reads tell strangers.
//
// The count of a read is the length of a description from which its receiver
// could rebuild it: a choice among n things that the receiver knows takes log2(n)
// bits, and anything else is spelled out. However a task encodes data, it cannot
// pass on more than was counted.
package disclosure

import (
	"context"
	"fmt"
	"hash/maphash"
	"maps"
	"math"
	"net/http"
	"strconv"
	"sync"

	"example.com/git-escrow/internal/facts"
	"example.com/git-escrow/internal/ledger"
	"example.com/git-escrow/policies/data"
)

const (
	countBucket  = "disclosed"
	countVersion = 1
	// saveAhead is how far the stored count runs ahead, so that few reads wait for the disk.
	saveAhead bits = 64 * byteBits
)

type bits float64

const byteBits = 8

func (b bits) bytes() int { return int(math.Ceil(float64(b) / byteBits)) }

// limit returns one of the limits that the policy applies.
func limit(name string) bits { return limits()[name] }

var limits = sync.OnceValue(func() map[string]bits {
	all := map[string]bits{}
	for _, row := range data.Table("read_limits") {
		size, _ := strconv.Atoi(row[1])
		all[row[0]] = bits(size * byteBits)
	}
	return all
})

// A Read is a request as it would be sent.
type Read struct {
	// Link is what it asks for. For a relayed look-up, that is the module.
	Link Link
	// To is the host that is told.
	To string
	// Lookup means that no stranger sees it, unless it fails. Only its link counts then.
	Lookup bool
	// Package is what it asks a registry for, by a name that is the same at every registry.
	Package string
	// Relayed means that a registry passes the link on to To, and nothing else.
	Relayed bool

	Method, Scheme string
	Header         http.Header
	Body           []byte
	GitFetch       bool // the body is the packets of one
}

// count is what the ledger keeps of a task's reads.
type count struct {
	Version int             `json:"version"`
	Told    map[string]bits `json:"told"`   // by host
	Failed  map[string]bits `json:"failed"` // the part of that in look-ups
	Ahead   bits            `json:"ahead"`  // may have been told since; not 0 only while the task runs, or after a kill
}

// A Meter keeps the count of one task, across its runs. It is safe for concurrent use.
type Meter struct {
	ledger    *ledger.Store
	task      string
	readFiles func()

	mu       sync.Mutex
	known    *knowledge
	count    count
	stored   count // what the ledger had when it was last read or written
	unsaved  bits
	reserved bits              // by reads that are being judged, and look-ups that have no answer yet
	released chan struct{}     // closed and replaced whenever reserved shrinks
	found    map[string]bool   // the names that some registry has
	missed   map[string][]miss // the names that one lacks, until another has them
}

type miss struct {
	host string
	cost bits
}

// Files calls visit with each file that a task started with.
type Files func(visit func(name string, content []byte))

// Open starts or resumes a task's count. It calls files once, when it first matters.
func Open(ctx context.Context, l *ledger.Store, task string, files Files) (*Meter, error) {
	m := &Meter{
		ledger: l, task: task, known: newKnowledge(), released: make(chan struct{}),
		count: count{Version: countVersion, Told: map[string]bits{}, Failed: map[string]bits{}},
		found: map[string]bool{}, missed: map[string][]miss{},
	}
	m.readFiles = sync.OnceFunc(func() { files(m.learnFile) })
	if _, err := l.Get(ctx, countBucket, task, &m.count); err != nil {
		return nil, err
	} else if m.count.Version > countVersion {
		return nil, fmt.Errorf("a newer git-escrow ran task %s; upgrade to resume it", task)
	}
	if m.stored = m.count.clone(); m.count.Ahead > 0 {
		m.count.Told[""], m.count.Ahead = m.count.Told[""]+m.count.Ahead, 0
	}
	return m, nil
}

// Close stores the exact count.
func (m *Meter) Close(ctx context.Context) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.count.Ahead == 0 && m.unsaved == 0 {
		return nil
	}
	return m.save(ctx, 0)
}

func (c count) clone() count {
	c.Told, c.Failed = maps.Clone(c.Told), maps.Clone(c.Failed)
	return c
}

// save adds what was told since the last time to the ledger's count, to which
// other nodes of a service add too, and goes on from the sum.
func (m *Meter) save(ctx context.Context, ahead bits) error {
	ctx = context.WithoutCancel(ctx)
	var sum count
	err := m.ledger.Edit(ctx, func(tx *ledger.Edit) error {
		sum = count{Told: map[string]bits{}, Failed: map[string]bits{}}
		if _, err := tx.Get(ctx, countBucket, m.task, &sum); err != nil {
			return err
		}
		for host, told := range m.count.Told {
			sum.Told[host] += told - m.stored.Told[host]
		}
		for host, failed := range m.count.Failed {
			sum.Failed[host] += failed - m.stored.Failed[host]
		}
		sum.Version, sum.Ahead = countVersion, ahead
		return tx.Put(ctx, countBucket, m.task, sum)
	})
	if err != nil {
		return fmt.Errorf("cannot record what the task's reads have told: %w", err)
	}
	m.count, m.stored, m.unsaved = sum, sum.clone(), 0
	return nil
}

// Offered reports whether a link came whole from a reply or from the task's first files.
func (m *Meter) Offered(l Link) bool {
	m.readFiles()
	m.mu.Lock()
	defer m.mu.Unlock()
	_, redirected := m.known.redirects[l]
	known, _ := m.known.longestPrefix(l)
	return redirected || known == len(l.Target)
}

// Said reports whether a stranger's replies have had every word of a text.
func (m *Meter) Said(host, text string) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	h := m.known.hosts[host]
	for word := range words(text) {
		if h == nil || !h.words[maphash.String(m.known.seed, word)] {
			return false
		}
	}
	return h != nil
}

// A Charge is the cost of one read, set aside until the read is sent or given up.
// Its methods do nothing on nil.
type Charge struct {
	// Told is the count for the policy.
	Told facts.Told

	meter   *Meter
	read    Read
	cost    bits
	settled bool
}

// Reserve counts a read. Where the room that it needs is taken by reads that may
// turn out to cost nothing, it waits for them. What trusted hosts were told is
// left out of the task's total. The caller must Release the charge.
func (m *Meter) Reserve(ctx context.Context, r Read, trusted Trust) (*Charge, error) {
	if !r.Lookup {
		m.readFiles()
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	for filesRead := !r.Lookup; ; {
		c := m.weigh(r, trusted)
		task := bits(c.Told.Task * byteBits)
		switch over := bits(c.Told.Bytes*byteBits) > limit("request") || task > limit("task"); {
		case over && !filesRead:
			m.mu.Unlock()
			m.readFiles()
			m.mu.Lock()
			filesRead = true
		case over:
			return c, nil
		case m.reserved >= 1 && task+m.reserved > limit("task"):
			released := m.released
			m.mu.Unlock()
			select {
			case <-released:
			case <-ctx.Done():
			}
			if m.mu.Lock(); ctx.Err() != nil {
				return nil, ctx.Err()
			}
		default:
			m.reserved, c.settled = m.reserved+c.cost, false
			return c, nil
		}
	}
}

// weigh returns a charge for which nothing is reserved.
func (m *Meter) weigh(r Read, trusted Trust) *Charge {
	cost, spelled := m.known.cost(r)
	c := &Charge{meter: m, read: r, cost: cost, settled: true}
	c.Told = facts.Told{Host: r.To, Bytes: cost.bytes(), Task: (total(m.count.Told, trusted) + cost).bytes(), Relayed: r.Relayed && spelled}
	if r.Lookup {
		// Most look-ups succeed and cost nothing, so they go on when strangers have
		// had all that they may. A long search is no name that the host could lack.
		name, _ := m.known.linkCost(r.Link.withoutQuery())
		c.Told.Bytes = name.bytes()
		c.Told.Task = max(c.Told.Task-limit("request").bytes(), (total(m.count.Failed, trusted) + cost).bytes())
	}
	return c
}

func total(byHost map[string]bits, trusted Trust) (sum bits) {
	for host, told := range byHost {
		if !trusted.Has(host) {
			sum += told
		}
	}
	return sum
}

// Send adds a read to the count, unless it is a look-up. After an error it must not be sent.
func (c *Charge) Send(ctx context.Context) error {
	if c == nil || c.read.Lookup {
		return nil
	}
	c.meter.mu.Lock()
	defer c.meter.mu.Unlock()
	return c.pay(ctx)
}

// Answered settles a look-up by the status of its reply, which is 0 if the host
// may have got it and has not answered.
func (c *Charge) Answered(ctx context.Context, status int) error {
	if c == nil || !c.read.Lookup {
		return nil
	}
	m, name, failed := c.meter, c.read.Package, failed(status)
	if failed {
		m.readFiles()
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	c.unreserve()
	// With several registries, a client asks each in turn. A name that one has is public.
	if !failed {
		if name != "" && status < http.StatusMultipleChoices {
			m.found[name] = true
			for _, miss := range m.missed[name] {
				m.count.Told[miss.host] -= miss.cost
				m.count.Failed[miss.host] -= miss.cost
			}
			delete(m.missed, name)
		}
		m.known.addLink(c.read.Link, 0)
		return nil
	}
	var spelled bool
	// To ask a second time is no part of a search, and costs the choice.
	if c.cost, spelled = m.known.cost(c.read); name != "" && spelled {
		if m.found[name] {
			c.cost = 0
		} else {
			m.missed[name] = append(m.missed[name], miss{c.read.To, c.cost})
		}
	}
	m.count.Failed[c.read.To] += c.cost
	return c.pay(ctx)
}

// failed reports whether a host may have looked for something that it lacks.
func failed(status int) bool {
	turnedAway := status == http.StatusUnauthorized || status == http.StatusTooManyRequests || status == http.StatusServiceUnavailable
	return status == 0 || status >= http.StatusBadRequest && !turnedAway
}

func (c *Charge) pay(ctx context.Context) error {
	m := c.meter
	c.unreserve()
	m.known.told(c.read)
	m.count.Told[c.read.To] += c.cost
	if m.unsaved += c.cost; m.unsaved <= m.count.Ahead {
		return nil
	}
	return m.save(ctx, saveAhead)
}

// Release gives back whatever is still set aside.
func (c *Charge) Release() {
	if c != nil {
		c.meter.mu.Lock()
		defer c.meter.mu.Unlock()
		c.unreserve()
	}
}

func (c *Charge) unreserve() {
	if m := c.meter; !c.settled {
		m.reserved, c.settled = m.reserved-c.cost, true
		close(m.released)
		m.released = make(chan struct{})
	}
}
