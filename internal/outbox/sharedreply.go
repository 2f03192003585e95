package outbox

import (
	"bytes"
	"context"
	"crypto/aes"
	"crypto/cipher"
	"encoding/json"
	"errors"
	"io"
	"time"

	"example.com/git-escrow/internal/ledger"
)

// Where nodes share a ledger, one may send a request and another get its client's
// next try. So the reply moves into the ledger, sealed with a key that only nodes have.
const (
	sealedBucket = "outbox-replies"
	sharedBucket = "outbox-reply-times" // can be listed without reading every reply
	mostShared   = 16 << 20
)

type sharedReply struct {
	Head keptReply `json:"head"`
	Body []byte    `json:"body"`
}

type sharedAt struct {
	Action string    `json:"action"`
	Time   time.Time `json:"time"`
}

func (d *Door) replySeal() (cipher.AEAD, error) {
	block, err := aes.NewCipher(d.boundary.Secret("kept replies"))
	if err != nil {
		return nil, err
	}
	return cipher.NewGCMWithRandomNonce(block)
}

// shareReply moves a kept reply into a shared ledger, unless it is very large, and drops the old ones there.
func (d *Door) shareReply(ctx context.Context, id string) error {
	store := d.boundary.Store()
	if !store.Shared() {
		return nil
	}
	head, file, err := d.openOwnReply(id)
	if head == nil {
		return err
	}
	defer file.Close()
	body, err := io.ReadAll(io.LimitReader(file, mostShared+1))
	if err != nil || len(body) > mostShared {
		return err
	}
	plain, unencoded := json.Marshal(sharedReply{*head, body})
	seal, unsealed := d.replySeal()
	all, unlisted := ledger.List[sharedAt](ctx, &store.View, sharedBucket)
	if err := errors.Join(unencoded, unsealed, unlisted); err != nil {
		return err
	}
	err = store.Edit(ctx, func(tx *ledger.Edit) (err error) {
		for _, old := range all {
			if store.Now().Sub(old.Time) > replyLife {
				err = errors.Join(err, deleteShared(ctx, tx, old.Action))
			}
		}
		return errors.Join(err, tx.Put(ctx, sealedBucket, id, seal.Seal(nil, nil, plain, []byte(id))), tx.Put(ctx, sharedBucket, id, sharedAt{id, store.Now()}))
	})
	if err != nil {
		return err
	}
	return d.dropOwnReply(id)
}

// openSharedReply returns nil if the ledger has none that this node's key opens.
func (d *Door) openSharedReply(id string) (*keptReply, io.ReadCloser, error) {
	if !d.boundary.Ledger().Shared() {
		return nil, nil, nil
	}
	var sealed []byte
	if found, err := d.boundary.Ledger().Get(context.Background(), sealedBucket, id, &sealed); !found {
		return nil, nil, err
	}
	seal, err := d.replySeal()
	if err != nil {
		return nil, nil, err
	}
	plain, _ := seal.Open(nil, nil, sealed, []byte(id))
	if len(plain) == 0 {
		return nil, nil, nil
	}
	var shared sharedReply
	if err := json.Unmarshal(plain, &shared); err != nil || shared.Head.Version != replyVersion {
		return nil, nil, errors.New("a newer git-escrow kept the reply")
	}
	return &shared.Head, io.NopCloser(bytes.NewReader(shared.Body)), nil
}

func (d *Door) dropSharedReply(id string) error {
	ctx, store := context.Background(), d.boundary.Store()
	if !store.Shared() {
		return nil
	}
	if found, err := store.Get(ctx, sharedBucket, id, new(sharedAt)); !found {
		return err
	}
	return store.Edit(ctx, func(tx *ledger.Edit) error { return deleteShared(ctx, tx, id) })
}

func deleteShared(ctx context.Context, tx *ledger.Edit, id string) error {
	return errors.Join(tx.Delete(ctx, sealedBucket, id), tx.Delete(ctx, sharedBucket, id))
}
