package shadowremote

import (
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

// A pushRequest is all of a push but its pack. Git never sees this part: only
// what is understood here has any effect.
type pushRequest struct {
	updates []git.RefUpdate // Old is the client's claim
	idSize  int
	options []string      // for the real remote
	wait    time.Duration // how long to wait for a person

	shallow, atomic, sideband, hasOptions bool
}

// hasPack reports whether a pack follows: it does unless every update is a deletion.
func (p *pushRequest) hasPack() bool {
	return slices.ContainsFunc(p.updates, func(u git.RefUpdate) bool { return u.New != "" })
}

// readPush reads a push up to its pack. With an error it returns what it has
// read, so that those refs can be refused by name.
func readPush(r io.Reader, limits config.Limits) (*pushRequest, error) {
	p, seen := &pushRequest{}, map[string]bool{}
	for {
		line, err := readPacket(r)
		switch {
		case errors.Is(err, errFlush) && p.hasOptions:
			return p, p.readOptions(r)
		case errors.Is(err, errFlush):
			return p, nil
		case err != nil:
			return p, err
		case len(p.updates) == 0 && strings.HasPrefix(line, "shallow ") && git.IsID(line[len("shallow "):]):
			p.shallow = true
			continue
		case len(p.updates) == 0:
			line = p.takeCapabilities(line)
		}
		if err := p.takeCommand(line, seen); err != nil {
			return p, err
		}
		if len(p.updates) > limits.PushRefs {
			return p, &config.LimitError{What: "the push has too many refs", Setting: "push_refs", Limit: limits.PushRefs}
		}
	}
}

func (p *pushRequest) takeCapabilities(line string) (command string) {
	command, list, _ := strings.Cut(line, "\x00")
	chosen := strings.Fields(list)
	p.atomic, p.sideband, p.hasOptions = slices.Contains(chosen, "atomic"), slices.Contains(chosen, "side-band-64k"), slices.Contains(chosen, "push-options")
	return command
}

func (p *pushRequest) takeCommand(line string, seen map[string]bool) error {
	fields := strings.SplitN(line, " ", 3)
	if len(p.updates) == 0 {
		p.idSize = len(fields[0])
	}
	isID := func(s string) bool { return git.IsID(s) && len(s) == p.idSize }
	switch {
	case line == "push-cert":
		return errors.New("a signed push cannot be passed on; push without --signed (signed commits and tags are fine)")
	case len(fields) != 3 || !isID(fields[0]) || !isID(fields[1]):
		return fmt.Errorf("the request has a malformed command, %q", brief(line))
	case len(fields[2]) > maxRefName:
		return fmt.Errorf("a ref name is longer than %d bytes; choose a shorter one", maxRefName)
	case seen[fields[2]]:
		return fmt.Errorf("the push names %q twice", fields[2])
	}
	seen[fields[2]] = true
	p.updates = append(p.updates, git.RefUpdate{Ref: fields[2], Old: git.OrNone(fields[0]), New: git.OrNone(fields[1])})
	return nil
}

func (p *pushRequest) readOptions(r io.Reader) error {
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
			if p.wait, err = time.ParseDuration(value); err != nil || p.wait < 0 || p.wait > maxWait {
				return fmt.Errorf("%q needs a duration of at most 24h, as in -o escrow.wait=10m", brief(option))
			}
		case strings.HasPrefix(name, "escrow."):
			return fmt.Errorf("unknown push option %q; escrow's only one is escrow.wait", brief(name))
		default:
			p.options = append(p.options, option)
		}
	}
}
