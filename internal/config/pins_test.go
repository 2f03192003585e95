package config

import "testing"

func TestPinsAreAskedAboutOnlyWhereTheirHostIsKnown(t *testing.T) {
	for _, c := range [][3]string{
		{"", "ssh://github.com/a/b", "https://github.com"},
		{"", "https://github.com.example/a/b", ""},
		{"", "/srv/git/b.git", ""},
		{" Off", "https://github.com/a/b", ""},
		{"https://git.example/", "/srv/git/b.git", "https://git.example"},
	} {
		p := Pins{Host: c[0], Age: defaultPins.Age}
		if err := p.check(); err != nil || p.HostFor(c[1]) != c[2] {
			t.Errorf("%q: got %q, %v", c, p.HostFor(c[1]), err)
		}
	}
	for _, host := range []string{"github.com", "http://git.example", "https://me:pw@git.example"} {
		if p := (Pins{Host: host, Age: defaultPins.Age}); p.check() == nil {
			t.Errorf("%q is taken for a host", host)
		}
	}
}
