package disclosure

import (
	"fmt"
	"strconv"
	"strings"
)

const packetHead = len("0032")

// addRefs takes in the whole lines of text that advertise a ref.
func (k *knowledge) addRefs(name, text string) {
	h := k.host(name)
	if h == nil {
		return
	}
	if h.refAt == nil {
		h.refAt = map[string]int{}
	}
	for line := range strings.Lines(text) {
		first, _, _ := strings.Cut(strings.TrimPrefix(line, "0000"), " ")
		id := first[min(packetHead, len(first)):]
		if !isObjectID(id) || !strings.HasSuffix(line, "\n") || strings.HasSuffix(line, "^{}\n") {
			continue
		}
		id = strings.Clone(id)
		if _, had := h.refAt[id]; !had {
			h.refAt[id] = len(h.refs)
		}
		h.refs, k.size = append(h.refs, id), k.size+1
	}
}

func isObjectID(text string) bool { return (len(text) == 40 || len(text) == 64) && isHex(text) }

// fetchCost counts the packets of a git fetch. A clone wants every ref in the
// order of the advertisement, which is one choice of a start and one of an end.
func (k *knowledge) fetchCost(to, body string) (cost bits) {
	h := k.hosts[to]
	if h == nil {
		h = &host{}
	}
	next := len(h.refs) // the ref that would go on with the run
	for body != "" {
		size, err := strconv.ParseUint(body[:min(packetHead, len(body))], 16, 16)
		if err != nil || len(body) < max(packetHead, int(size)) {
			return cost + k.spell(to, body)
		}
		packet := body[:max(packetHead, int(size))]
		body = body[len(packet):]
		if next < len(h.refs) && packet == fmt.Sprintf("%04xwant %s\n", len(packet), h.refs[next]) {
			next++
			continue
		}
		line := strings.TrimSuffix(packet[packetHead:], "\n")
		verb, rest, _ := strings.Cut(line, " ")
		id, more, _ := strings.Cut(rest, " ")
		next, cost = len(h.refs), cost+4 // its kind, its line end, and the letter case of its length
		switch at, advertised := h.refAt[id]; {
		case line == "":
		case advertised && (verb == "want" || verb == "have" || verb == "shallow"):
			next, cost = at+1, cost+2*choice(len(h.refs))+k.spell(to, more)
		default:
			cost += k.lineCost(to, ":git", line)
		}
	}
	return cost
}
