package secrets

import (
	"encoding/binary"
	"regexp"
	"regexp/syntax"
	"slices"
	"sync"
	"unicode"
	"unicode/utf8"

	"example.com/git-escrow/internal/facts/match"
)

// A pattern gives the same answers as its regular expression, and sooner. Package
// regexp takes a hundred times as long over a byte as a table does, so a sieve
// first finds the few stretches where a match can lie.
type pattern struct {
	regexp func() *regexp.Regexp
	sieves sync.Pool
}

// newPattern compiles nothing yet. The expression must not match the empty text.
func newPattern(expression string) *pattern {
	program := sync.OnceValue(func() *syntax.Prog {
		parsed, err := syntax.Parse(expression, syntax.Perl)
		if err != nil {
			panic(err) // as regexp.MustCompile does
		}
		program, _ := syntax.Compile(parsed.Simplify()) // it never fails
		return program
	})
	return &pattern{regexp: match.Regexp(expression), sieves: sync.Pool{New: func() any { return newSieve(program()) }}}
}

// findAll is Regexp.FindAllSubmatchIndex. It may leave out what starts after text[last].
func (p *pattern) findAll(text []byte, last int) (all [][]int) {
	for _, part := range p.stretches(text) {
		if part.from > last {
			break
		}
		for _, groups := range p.regexp().FindAllSubmatchIndex(text[part.from:part.to], -1) {
			for i := range groups {
				if groups[i] >= 0 {
					groups[i] += part.from
				}
			}
			all = append(all, groups)
		}
	}
	return all
}

// findAtStart is Regexp.FindSubmatchIndex, for an expression that begins with ^.
func (p *pattern) findAtStart(text []byte) []int {
	s := p.sieves.Get().(*sieve)
	defer p.sieves.Put(s)
	if end, _ := s.longest(text); end > 0 {
		return p.regexp().FindSubmatchIndex(text[:min(len(text), end+1)])
	}
	return nil
}

// matches is Regexp.MatchString.
func (p *pattern) matches(text string) bool {
	return slices.ContainsFunc(p.stretches([]byte(text)), func(part stretch) bool { return p.regexp().MatchString(text[part.from:part.to]) })
}

type stretch struct{ from, to int }

// stretches returns the parts of text outside which nothing matches. Each has a spare
// byte at either end, so that ^, $ and \b mean in it what they mean in the whole.
func (p *pattern) stretches(text []byte) (parts []stretch) {
	s := p.sieves.Get().(*sieve)
	defer p.sieves.Put(s)
	patience := 32 * len(text) // beyond which regexp is the quicker
	for at, c := range text {
		if s.states[first].next[min(c, utf8.RuneSelf)] == dead {
			continue
		}
		length, read := s.longest(text[at:])
		if patience -= read; patience < 0 {
			return []stretch{{0, len(text)}}
		} else if length == 0 {
			continue
		}
		part := stretch{max(0, at-1), min(len(text), at+length+1)}
		if n := len(parts) - 1; n >= 0 && part.from < parts[n].to {
			parts[n].to = max(parts[n].to, part.to)
		} else {
			parts = append(parts, part)
		}
	}
	return parts
}

// A sieve is a finite automaton that is built as it is used. It accepts all that its
// program does, and more: it takes ^, $ and \b for granted, and all bytes beyond ASCII as one.
type sieve struct {
	program *syntax.Prog
	states  []state
	numbers map[string]uint16 // of the states, by their instructions
}

type state struct {
	next    [utf8.RuneSelf + 1]uint16
	accepts bool
	waiting []uint32 // the instructions that read the next character
}

// The numbers of the states that every sieve has, and the most states.
const (
	unknown = iota // it has not been worked out
	dead
	first
	mostStates = 2000
)

func newSieve(program *syntax.Prog) *sieve {
	s := &sieve{program: program, states: make([]state, dead), numbers: map[string]uint16{}}
	s.stateOf(nil)
	s.stateOf([]uint32{uint32(program.Start)})
	return s
}

// longest returns a length that no match at the start of text exceeds, and how much it read.
func (s *sieve) longest(text []byte) (length, read int) {
	now := uint16(first)
	for i, c := range text {
		c = min(c, utf8.RuneSelf)
		next := s.states[now].next[c]
		if next == unknown {
			if len(s.states) == mostStates {
				*s = *newSieve(s.program)
				return len(text), len(text)
			}
			next = s.stateOf(s.after(now, c))
			s.states[now].next[c] = next
		}
		if now = next; now == dead {
			return length, i
		} else if s.states[now].accepts {
			length = i + 1
		}
	}
	return length, len(text)
}

// after returns the instructions that a byte leads to from a state.
func (s *sieve) after(from uint16, c byte) (next []uint32) {
	for _, at := range s.states[from].waiting {
		switch inst := &s.program.Inst[at]; {
		case c < utf8.RuneSelf && inst.MatchRune(rune(c)):
			next = append(next, inst.Out)
		case c == utf8.RuneSelf && goesBeyondASCII(inst):
			next = append(next, inst.Out, at) // the character may have more bytes
		}
	}
	return next
}

func goesBeyondASCII(inst *syntax.Inst) bool {
	// With case ignored, k is also the sign for kelvin, and s the long s.
	return len(inst.Rune) > 0 && slices.Max(inst.Rune) > unicode.MaxASCII || inst.MatchRune('\u212a') || inst.MatchRune('\u017f')
}

// stateOf returns the state of these instructions and all that they lead to without reading.
func (s *sieve) stateOf(todo []uint32) uint16 {
	var made state
	seen := make([]bool, len(s.program.Inst))
	for i := 0; i < len(todo); i++ {
		if seen[todo[i]] {
			continue
		}
		seen[todo[i]] = true
		switch inst := &s.program.Inst[todo[i]]; inst.Op {
		case syntax.InstAlt, syntax.InstAltMatch:
			todo = append(todo, inst.Out, inst.Arg)
		case syntax.InstCapture, syntax.InstEmptyWidth, syntax.InstNop:
			todo = append(todo, inst.Out)
		case syntax.InstMatch:
			made.accepts = true
		case syntax.InstRune, syntax.InstRune1, syntax.InstRuneAny, syntax.InstRuneAnyNotNL:
			made.waiting = append(made.waiting, todo[i])
		case syntax.InstFail:
		}
	}
	slices.Sort(made.waiting)
	key, _ := binary.Append(nil, binary.LittleEndian, made.waiting) // numbers always have a binary form
	if made.accepts {
		key = append(key, 1)
	}
	if s.numbers[string(key)] == unknown {
		s.numbers[string(key)] = uint16(len(s.states))
		s.states = append(s.states, made)
	}
	return s.numbers[string(key)]
}
