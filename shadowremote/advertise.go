package shadowremote

import (
	"bufio"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"example.com/git-escrow/shadowremote/internal/smarthttp"
)

// What git 2.39 and later can do, as escrow runs it.
const (
	agent              = "agent=git-escrow"
	pushCapabilities   = "report-status delete-refs side-band-64k quiet atomic ofs-delta push-options"
	fetchCapabilities  = "multi_ack multi_ack_detailed no-done thin-pack side-band side-band-64k ofs-delta no-progress include-tag " + fetchSubsets
	fetchSubsets       = "shallow deepen-since deepen-not deepen-relative filter allow-tip-sha1-in-want allow-reachable-sha1-in-want"
	fetchCapabilities2 = "fetch=shallow wait-for-done filter sideband-all"
)

func wantsV2(r *http.Request) bool {
	return slices.Contains(strings.Split(r.Header.Get("Git-Protocol"), ":"), "version=2")
}

// advertise opens each fetch and push with the real remote's refs as they are now.
// It needs no objects, so the mirror is brought up to date only later.
func (h *handler) advertise(x *smarthttp.Exchange, service string) {
	s, err := h.remote.list(x.Context(), time.Now())
	if err == nil {
		s, _, err = h.withStaged(x.Context(), s)
	}
	if err != nil {
		http.Error(x.Response, smarthttp.ErrorLine(err), http.StatusBadGateway)
		return
	}
	out := bufio.NewWriterSize(x, 64<<10)
	defer out.Flush()
	line := func(data string) { _, _ = out.WriteString(smarthttp.Packet(data + "\n")) }
	flush := func() { _, _ = out.WriteString(smarthttp.Flush) }
	line("# service=" + service)
	flush()
	defer flush()
	common := []string{"object-format=" + s.format, agent}
	if service == uploadPack && wantsV2(x.Request) {
		for _, capability := range append([]string{"version 2", "ls-refs=unborn", fetchCapabilities2}, common...) {
			line(capability)
		}
		return
	}
	lines, capabilities := s.pushLines(), pushCapabilities
	if service == uploadPack {
		if lines, capabilities = s.fetchLines(), fetchCapabilities; s.head != "" && s.IDs["HEAD"] != "" {
			capabilities += " symref=HEAD:" + s.head
		}
	}
	if len(lines) == 0 {
		lines = []string{zeroID(s.format) + " capabilities^{}"}
	}
	lines[0] += "\x00" + capabilities + " " + strings.Join(common, " ")
	for _, ref := range lines {
		line(ref)
	}
}

func zeroID(format string) string {
	if format == "sha256" {
		return strings.Repeat("0", 64)
	}
	return strings.Repeat("0", 40)
}

// names returns the refs in git's order, which has HEAD first.
func (s *snapshot) names() []string { return slices.Sorted(maps.Keys(s.IDs)) }

// pushLines lists only refs whose objects the mirror has, since the client leaves
// those objects out of its pack.
func (s *snapshot) pushLines() (lines []string) {
	for _, ref := range s.names() {
		if mirrored(ref) {
			lines = append(lines, s.IDs[ref]+" "+ref)
		}
	}
	return lines
}

func (s *snapshot) fetchLines() (lines []string) {
	for _, ref := range s.names() {
		lines = append(lines, s.IDs[ref]+" "+ref)
		if peeled := s.Peeled[ref]; peeled != "" {
			lines = append(lines, peeled+" "+ref+"^{}")
		}
	}
	return lines
}

// listRefs answers the ls-refs command of protocol version 2.
func (h *handler) listRefs(x *smarthttp.Exchange, request *smarthttp.FetchRequest) error {
	s, err := h.remote.list(x.Context(), time.Now().Add(-reuse))
	if err == nil {
		s, _, err = h.withStaged(x.Context(), s)
	}
	if err != nil {
		return err
	}
	out := bufio.NewWriterSize(x, 64<<10)
	defer out.Flush()
	if s.IDs["HEAD"] == "" && s.head != "" && request.Flags["unborn"] && request.Flags["symrefs"] && request.AsksFor("HEAD") {
		_, _ = out.WriteString(smarthttp.Packet("unborn HEAD symref-target:" + s.head + "\n"))
	}
	for _, ref := range slices.DeleteFunc(s.names(), func(ref string) bool { return !request.AsksFor(ref) }) {
		line := s.IDs[ref] + " " + ref
		if target := s.Symbolic[ref]; target != "" && request.Flags["symrefs"] {
			line += " symref-target:" + target
		}
		if peeled := s.Peeled[ref]; peeled != "" && request.Flags["peel"] {
			line += " peeled:" + peeled
		}
		_, _ = out.WriteString(smarthttp.Packet(line + "\n"))
	}
	_, _ = out.WriteString(smarthttp.Flush)
	return nil
}
