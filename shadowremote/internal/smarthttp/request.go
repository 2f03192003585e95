package smarthttp

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"example.com/git-escrow/internal/config"
	"example.com/git-escrow/internal/facts/change"
	"example.com/git-escrow/internal/git"
)

const (
	maxRefName = 1024
	maxOptions = 64 << 10 // bytes, of all together
	maxWait    = 24 * time.Hour
)

// A PushRequest is all of a push but its pack. Git never sees this part: only
// what is understood here has any effect.
type PushRequest struct {
	Updates []git.RefUpdate // Old is the client's claim
	IDSize  int
	Options []string      // for the real remote
	Wait    time.Duration // how long to wait for a person

	Shallow, Atomic, Sideband, hasOptions bool
}

// HasPack reports whether a pack follows: it does unless every update is a deletion.
func (p *PushRequest) HasPack() bool {
	return slices.ContainsFunc(p.Updates, func(u git.RefUpdate) bool { return u.New != "" })
}

// ReadPush reads a push up to its pack. With an error it returns what it has
// read, so that those refs can be refused by name.
func ReadPush(r io.Reader, limits config.Limits, wait time.Duration) (*PushRequest, error) {
	p, seen := &PushRequest{Wait: wait}, map[string]bool{}
	for {
		line, err := readPacket(r)
		switch {
		case errors.Is(err, errFlush) && p.hasOptions:
			return p, p.readOptions(r)
		case errors.Is(err, errFlush):
			return p, nil
		case err != nil:
			return p, err
		case len(p.Updates) == 0 && strings.HasPrefix(line, "shallow ") && git.IsID(line[len("shallow "):]):
			p.Shallow = true
			continue
		case len(p.Updates) == 0:
			line = p.takeCapabilities(line)
		}
		if err := p.takeCommand(line, seen); err != nil {
			return p, err
		}
		if len(p.Updates) > limits.PushRefs {
			return p, &config.LimitError{What: "the push has too many refs", Setting: "push_refs", Limit: limits.PushRefs}
		}
	}
}

func (p *PushRequest) takeCapabilities(line string) (command string) {
	command, list, _ := strings.Cut(line, "\x00")
	chosen := strings.Fields(list)
	p.Atomic, p.Sideband, p.hasOptions = slices.Contains(chosen, "atomic"), slices.Contains(chosen, "side-band-64k"), slices.Contains(chosen, "push-options")
	return command
}

func (p *PushRequest) takeCommand(line string, seen map[string]bool) error {
	fields := strings.SplitN(line, " ", 3)
	if len(p.Updates) == 0 {
		p.IDSize = len(fields[0])
	}
	isID := func(s string) bool { return git.IsID(s) && len(s) == p.IDSize }
	switch {
	case line == "push-cert":
		return errors.New("a signed push cannot be passed on; push without --signed (signed commits and tags are fine)")
	case len(fields) != 3 || !isID(fields[0]) || !isID(fields[1]):
		return fmt.Errorf("the request has a malformed command, %q", Brief(line))
	case len(fields[2]) > maxRefName:
		return fmt.Errorf("a ref name is longer than %d bytes; choose a shorter one", maxRefName)
	case seen[fields[2]]:
		return fmt.Errorf("the push names %q twice", fields[2])
	}
	seen[fields[2]] = true
	p.Updates = append(p.Updates, git.RefUpdate{Ref: fields[2], Old: git.OrNone(fields[0]), New: git.OrNone(fields[1])})
	return nil
}

func (p *PushRequest) readOptions(r io.Reader) error {
	for room := maxOptions; ; {
		option, err := readPacket(r)
		room -= len(option) + 4
		name, value, _ := strings.Cut(option, "=")
		switch unfit := change.CheckOption(option); {
		case errors.Is(err, errFlush):
			return nil
		case err != nil:
			return err
		case room < 0:
			return fmt.Errorf("the push options are longer than %d bytes; send fewer", maxOptions)
		case unfit != nil:
			return unfit
		case name == "escrow.wait":
			if p.Wait, err = time.ParseDuration(value); err != nil || p.Wait < 0 || p.Wait > maxWait {
				return fmt.Errorf("%q needs a duration of at most 24h, as in -o escrow.wait=10m", Brief(option))
			}
		case strings.HasPrefix(name, "escrow."):
			return fmt.Errorf("unknown push option %q; escrow's only one is escrow.wait", Brief(name))
		default:
			p.Options = append(p.Options, option)
		}
	}
}

// A FetchRequest is what escrow needs to know of a request to upload-pack.
type FetchRequest struct {
	Command  string // in protocol version 2
	Wants    map[string]bool
	prefixes []string
	Flags    map[string]bool
}

// ReadFetch reads a whole request to upload-pack.
func ReadFetch(body []byte) (*FetchRequest, error) {
	request := &FetchRequest{Wants: map[string]bool{}, Flags: map[string]bool{}}
	for r := bytes.NewReader(body); r.Len() > 0; {
		line, err := readPacket(r)
		word, rest, _ := strings.Cut(line, " ")
		switch {
		case errors.Is(err, errFlush), errors.Is(err, errDelimiter):
		case err != nil:
			return nil, err
		case strings.HasPrefix(line, "command="):
			request.Command = strings.TrimPrefix(line, "command=")
		case word == "want":
			id, _, _ := strings.Cut(rest, " ")
			request.Wants[id] = true
		case word == "ref-prefix":
			request.prefixes = append(request.prefixes, rest)
		case rest == "":
			request.Flags[word] = true
		}
	}
	return request, nil
}

// AsksFor reports whether to list a ref. A server may list more than was asked
// for, which beats trying each of very many prefixes on each ref.
func (r *FetchRequest) AsksFor(ref string) bool {
	return len(r.prefixes) == 0 || len(r.prefixes) > 256 || slices.ContainsFunc(r.prefixes, func(prefix string) bool { return strings.HasPrefix(ref, prefix) })
}
