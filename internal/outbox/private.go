package outbox

import (
	"net/netip"
	"slices"
)

// notPublic lists the ranges that netip's own tests leave out.
var notPublic = []string{
	"0.0.0.0/8",        // this network
	"100.64.0.0/10",    // shared by carriers, and used by mesh networks
	"168.63.129.16/32", // Azure's host services
	"192.0.0.0/24",     // protocol assignments
	"240.0.0.0/4",      // reserved
	"::/96",            // IPv4-compatible
	"::ffff:0:0:0/96",  // IPv4-translated
	"64:ff9b:1::/48",   // a site's own NAT64
	"2001::/32",        // Teredo
	"fec0::/10",        // site-local
}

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
