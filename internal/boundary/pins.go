package boundary

import (
	"context"
	"strings"
	"time"

	"example.com/git-escrow/internal/facts/pins"
	"example.com/git-escrow/internal/ledger"
)

// Pins returns a checker for the actions that a repository's jobs use. It asks nobody if the settings name no host for it.
func (b *Boundary) Pins(repo string) *pins.Checker {
	settings := b.Settings().Pins
	return &pins.Checker{Host: settings.HostFor(repo), Age: settings.Age.Duration, Store: b.Store(), Now: time.Now()}
}

// WatchPins looks again at the tags of every action that was asked about at a host that the settings still name.
func (b *Boundary) WatchPins(ctx context.Context) error {
	seen, err := ledger.List[pins.Sighting](ctx, b.Ledger(), pins.Bucket)
	if err != nil {
		return err
	}
	var urls []string
	for _, s := range seen {
		if host := b.Settings().Pins.HostFor(s.URL); host != "" && strings.HasPrefix(s.URL, host+"/") {
			urls = append(urls, s.URL)
		}
	}
	return pins.Watch(ctx, b.Store(), urls, time.Now())
}
