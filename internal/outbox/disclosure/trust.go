package disclosure

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"example.com/git-escrow/internal/ledger"
	"example.com/git-escrow/internal/text"
)

const (
	trustBucket  = "trusted-hosts"
	trustVersion = 1
)

// Trust lists the hosts that people have trusted with a checkout's reads.
type Trust struct {
	Version int                    `json:"version"`
	Hosts   map[string]TrustedHost `json:"hosts"`
}

// A TrustedHost is no stranger to a checkout.
type TrustedHost struct {
	Action  string   `json:"action"`            // the read whose approval gave the trust
	Secrets []string `json:"secrets,omitempty"` // the formats of the secrets that a URL or a header may take there
}

// Has reports whether a host is trusted.
func (t Trust) Has(host string) bool {
	_, trusted := t.Hosts[host]
	return trusted
}

type buckets interface {
	Get(ctx context.Context, bucket, key string, into any) (bool, error)
}

// Trusted returns the hosts that are trusted for a checkout.
func Trusted(ctx context.Context, from buckets, checkout string) (Trust, error) {
	t := Trust{Version: trustVersion, Hosts: map[string]TrustedHost{}}
	if _, err := from.Get(ctx, trustBucket, checkout, &t); err != nil {
		return Trust{}, err
	} else if t.Version > trustVersion {
		return Trust{}, errors.New("a newer git-escrow has stored the checkout's trusted hosts; upgrade")
	}
	return t, nil
}

// Grant trusts a host for the checkout of a read that people have approved, and logs that.
func Grant(ctx context.Context, l *ledger.Store, read *ledger.Record, host string, secrets []string) error {
	entry := ledger.Entry{Event: "trusted", Action: read.ID, Task: read.Task, Repo: read.Repo, By: read.Approvers[0], Reason: host + ", for this checkout's reads"}
	return change(ctx, l, entry, func(t Trust) error {
		t.Hosts[host] = TrustedHost{Action: read.ID, Secrets: slices.Compact(slices.Sorted(slices.Values(slices.Concat(t.Hosts[host].Secrets, secrets))))}
		return nil
	})
}

// Revoke makes a host a stranger to a checkout again, and logs that.
func Revoke(ctx context.Context, l *ledger.Store, checkout, host, by string) error {
	entry := ledger.Entry{Event: "distrusted", Repo: text.Raw(checkout), By: by, Reason: host}
	return change(ctx, l, entry, func(t Trust) error {
		if !t.Has(host) {
			return fmt.Errorf("%q is not trusted for this checkout; \"git escrow trusted\" lists the hosts that are", host)
		}
		delete(t.Hosts, host)
		return nil
	})
}

func change(ctx context.Context, l *ledger.Store, entry ledger.Entry, edit func(Trust) error) error {
	return l.Edit(ctx, func(tx *ledger.Edit) error {
		t, err := Trusted(ctx, tx, string(entry.Repo))
		if err == nil {
			err = edit(t)
		}
		if err == nil {
			_, err = tx.Append(ctx, entry)
		}
		if err != nil {
			return err
		}
		return tx.Put(ctx, trustBucket, string(entry.Repo), t)
	})
}
