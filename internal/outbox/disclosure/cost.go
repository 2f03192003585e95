package disclosure

import (
	"hash/maphash"
	"iter"
	"math"
	"net/url"
	"regexp"
	"strings"
	"sync"

	"example.com/git-escrow/internal/config"
	"example.com/git-escrow/policies/data"
)

const (
	mostKnown    = 1 << 20 // links and words; what comes after that is not remembered
	shortestWord = 4       // a shorter one is as cheap to spell
	longestBody  = 1 << 20 // a longer one is not searched for what is known
	digitBits    = 4
	escapeBits   = 10 // a byte, and the letter case of its two digits
)

// A Link is a URL without its scheme.
type Link struct{ Host, Target string }

// LinkOf returns the link of an absolute URL.
func LinkOf(u *url.URL) Link { return Link{config.PlaceOf(u).Authority(), u.RequestURI()} }

func (l Link) withoutQuery() Link {
	l.Target, _, _ = strings.Cut(l.Target, "?")
	return l
}

// knowledge is what the receivers of a task's reads know already. Texts are kept
// as hashes, under a seed that the task cannot learn.
type knowledge struct {
	seed      maphash.Seed
	hosts     map[string]*host
	size      int
	redirects map[Link]bits     // from registries, and not followed yet
	lines     map[string]bool   // the header lines that were told
	lastHost  string            // of the last read that was counted
	lastHead  map[string]string // likewise
}

// A host knows the links that lead to it, and the words of its own replies.
type host struct {
	prefixes map[uint64]bits // of its links, each with what it costs besides the choice
	words    map[uint64]bool
	refs     []string // the object ids that it has advertised to git, in order
	refAt    map[string]int
}

func newKnowledge() *knowledge {
	return &knowledge{seed: maphash.MakeSeed(), hosts: map[string]*host{}, redirects: map[Link]bits{}, lines: map[string]bool{}}
}

// choice is what picking one of n things tells.
func choice(n int) bits { return bits(math.Log2(float64(n + 1))) }

// cost counts a read, and reports whether any of its link had to be spelled out.
func (k *knowledge) cost(r Read) (cost bits, spelled bool) {
	cost, spelled = k.linkCost(r.Link)
	switch {
	case r.Relayed:
		return cost + 3, spelled // which of a module's files it asks for
	case r.Lookup:
		return cost, spelled
	case len(r.Body) > longestBody:
		cost += bits(len(r.Body) * byteBits)
	case r.GitFetch:
		cost += k.fetchCost(r.Link.Host, string(r.Body))
	default:
		cost += k.spell(r.Link.Host, string(r.Body))
	}
	return cost + k.headCost(r.Link.Host, headOf(r)), spelled
}

func (k *knowledge) linkCost(l Link) (cost bits, spelled bool) {
	if extra, sent := k.redirects[l]; sent {
		return extra, false
	}
	h := k.hosts[l.Host]
	if h == nil {
		return 1 + bits(len(l.Host)*byteBits) + k.spell(l.Host, l.Target), true
	}
	cost = 1 + choice(len(h.prefixes))
	if l.Host != k.lastHost {
		cost += choice(len(k.hosts))
	}
	known, extra := k.longestPrefix(l)
	return cost + extra + k.spell(l.Host, l.Target[known:]), known < len(l.Target) || extra > 0
}

// longestPrefix returns how much of a link's target is known, and what that costs besides the choice.
func (k *knowledge) longestPrefix(l Link) (known int, extra bits) {
	extra = bits(len(l.Host) * byteBits)
	if h := k.hosts[l.Host]; h != nil {
		for end, sum := range k.prefixes(l.Target) {
			if more, found := h.prefixes[sum]; found {
				known, extra = end, more
			}
		}
	}
	return known, extra
}

// prefixes yields the length and the hash of a target, and of each start of it that ends before a separator.
func (k *knowledge) prefixes(target string) iter.Seq2[int, uint64] {
	return func(yield func(int, uint64) bool) {
		var hash maphash.Hash
		hash.SetSeed(k.seed)
		for i := range len(target) {
			if strings.IndexByte("/?&=@", target[i]) >= 0 && !yield(i, hash.Sum64()) {
				return
			}
			_ = hash.WriteByte(target[i])
		}
		yield(len(target), hash.Sum64())
	}
}

// spell counts text byte by byte, but for the words that the host has used itself.
func (k *knowledge) spell(name, text string) (cost bits) {
	var own map[uint64]bool
	if h := k.hosts[name]; h != nil {
		own = h.words
	}
	wordCost := 1 + choice(len(own)+len(ordinary().words))
	for text != "" {
		size := wordSize(text)
		switch word := text[:size]; {
		case size == 0 && isEscape(text):
			size, cost = len("%2F"), cost+escapeBits
		case size == 0:
			size, cost = 1, cost+byteBits
		case size >= shortestWord && (ordinary().words[word] || own[maphash.String(k.seed, word)]):
			cost += wordCost
		default:
			cost += bits(size * byteBits)
		}
		text = text[size:]
	}
	return cost
}

func isEscape(text string) bool { return len(text) >= 3 && text[0] == '%' && isHex(text[1:3]) }

func isHex(text string) bool { return strings.Trim(text, "0123456789abcdefABCDEF") == "" }

// wordSize returns the length of the word that text starts with.
func wordSize(text string) int {
	for i := range len(text) {
		if c := text[i]; (c < '0' || c > '9') && (c|0x20 < 'a' || c|0x20 > 'z') && c != '-' && c != '_' {
			return i
		}
	}
	return len(text)
}

func words(text string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for text != "" {
			size := wordSize(text)
			if size >= shortestWord && !yield(text[:size]) {
				return
			}
			text = text[min(size+1, len(text)):]
		}
	}
}

func headOf(r Read) map[string]string {
	head := map[string]string{":method": r.Method, ":scheme": r.Scheme}
	for name, values := range r.Header {
		head[name] = strings.Join(values, "\n")
	}
	return head
}

// headCost counts how a read's headers differ from those of the read before.
func (k *knowledge) headCost(to string, head map[string]string) (cost bits) {
	for name, value := range head {
		if before, had := k.lastHead[name]; !had || before != value {
			cost += k.lineCost(to, name, value)
		}
	}
	for name := range k.lastHead {
		if _, kept := head[name]; !kept {
			cost += choice(len(k.lastHead))
		}
	}
	return cost
}

var number = regexp.MustCompile(`[0-9]+`)

// ordinary holds the lines that clients ordinarily send, with each number as 0, and their words.
var ordinary = sync.OnceValue(func() (o struct{ lines, words map[string]bool }) {
	o.lines, o.words = map[string]bool{}, map[string]bool{}
	for _, line := range data.List("ordinary_headers") {
		o.lines[number.ReplaceAllString(line, "0")] = true
		for word := range words(line) {
			o.words[word] = true
		}
	}
	return o
})

func (k *knowledge) lineCost(to, name, value string) bits {
	const formBits = 2 // which of the four forms below it has
	line := name + " " + value
	if name == "Referer" {
		if u, err := url.Parse(value); err == nil && config.PlaceOf(u).Origin().String()+u.RequestURI() == value && LinkOf(u).Host == to {
			cost, _ := k.linkCost(LinkOf(u))
			return formBits + cost
		}
	}
	switch {
	case k.lines[line]:
		return formBits + choice(len(k.lines))
	case ordinary().lines[number.ReplaceAllString(line, "0")]:
		return formBits + choice(len(ordinary().lines)) + bits((len(line)-len(number.ReplaceAllString(line, "")))*digitBits)
	}
	return formBits + k.spell(to, line)
}

// told takes in a read that has been counted.
func (k *knowledge) told(r Read) {
	delete(k.redirects, r.Link)
	k.addLink(r.Link, 0)
	if k.lastHost = r.Link.Host; r.Lookup || r.Relayed {
		return
	}
	k.lastHead = headOf(r)
	for name, value := range k.lastHead {
		if name != "Referer" {
			k.lines[name+" "+value] = true
		}
	}
}

// host returns what a host knows, to add to it, or nil if there is no more room.
func (k *knowledge) host(name string) *host {
	if k.size >= mostKnown {
		return nil
	}
	if k.hosts[name] == nil {
		k.hosts[name] = &host{prefixes: map[uint64]bits{}}
		k.size += 16 // about what a host takes, in links
	}
	return k.hosts[name]
}

// addLink makes a link known. Using it will cost extra, up to what spelling it would.
func (k *knowledge) addLink(l Link, extra bits) {
	h := k.host(l.Host)
	if h == nil {
		return
	}
	for end, sum := range k.prefixes(l.Target) {
		extra := min(extra, bits((len(l.Host)+end)*byteBits))
		if before, had := h.prefixes[sum]; !had {
			h.prefixes[sum], k.size = extra, k.size+1
		} else {
			h.prefixes[sum] = min(before, extra)
		}
	}
}

func (k *knowledge) addWords(name, text string) {
	h := k.host(name)
	if h == nil {
		return
	}
	if h.words == nil {
		h.words = map[uint64]bool{}
	}
	before := len(h.words)
	for word := range words(text) {
		h.words[maphash.String(k.seed, word)] = true
	}
	k.size += len(h.words) - before
}
