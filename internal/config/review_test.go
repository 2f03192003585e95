package config

import (
	"strings"
	"testing"
)

func TestAServicesAddressIsProtectedAndHasNoPath(t *testing.T) {
	for written, want := range map[string]string{
		" https://Escrow.example.com:443/ ":  "https://escrow.example.com",
		"https://escrow.example.com/review/": "https://escrow.example.com",
		"http://[::1]:8418":                  "http://[::1]:8418",
		"http://escrow.example.com":          "plain HTTP",
		"escrow.example.com":                 "not a URL",
		"https://*.example.com":              "not a URL",
		"https://example.com/escrow":         "has a path",
		"https://bot:secret@example.com":     "user name or a token",
	} {
		place, err := ParseOrigin(written)
		if err == nil && place.String() != want || err != nil && (!strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "secret")) {
			t.Errorf("%q gives %v, %v; want %q", written, place, err, want)
		}
	}
}
