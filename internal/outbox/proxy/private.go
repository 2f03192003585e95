package proxy

import (
	"net/netip"
	"slices"
	"strings"

	"example.com/git-escrow/policies/data"
)

var notPublic = strings.Fields(strings.Join(data.List("private_ranges"), " "))

// isPrivate reports whether an address is anything but a public host's.
func isPrivate(address netip.Addr) bool {
	address = address.Unmap().WithZone("")
	if !address.IsGlobalUnicast() || address.IsPrivate() {
		return true
	}
	within := func(prefix string) bool { return netip.MustParsePrefix(prefix).Contains(address) }
	switch raw := address.As16(); {
	case within("64:ff9b::/96"): // NAT64
		return isPrivate(netip.AddrFrom4([4]byte(raw[12:])))
	case within("2002::/16"): // 6to4
		return isPrivate(netip.AddrFrom4([4]byte(raw[2:6])))
	}
	return slices.ContainsFunc(notPublic, within)
}
