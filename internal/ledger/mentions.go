package ledger

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
)

// plainWords returns, in lower case, those words that are stored as they are written.
func plainWords(words []string) (plain [][]byte) {
	for _, word := range words {
		if word = strings.ToLower(word); word != "" && strings.Trim(word, "abcdefghijklmnopqrstuvwxyz0123456789-_./@:~ ") == "" {
			plain = append(plain, []byte(word))
		}
	}
	return plain
}

// lacking returns the words that are not in a stored value.
func lacking(encoded []byte, words [][]byte) (lacked [][]byte) {
	encoded = bytes.ToLower(encoded)
	for _, word := range words {
		if !bytes.Contains(encoded, word) {
			lacked = append(lacked, word)
		}
	}
	return lacked
}

var errEnough = errors.New("enough were found")

// mentioning decodes only the records that have the words, since decoding is most of what a search costs.
func (r reader) mentioning(ctx context.Context, words [][]byte, limit int, tail string, args []any) ([]*Record, error) {
	var (
		found      = []*Record{}
		leftByTask = map[string][][]byte{}
		task       string
		encoded    []byte
		entry      int64
	)
	err := r.each(ctx, "SELECT name, value FROM shelves WHERE shelf = $1", []any{taskBucket}, []any{&task, &encoded}, func() error {
		leftByTask[task] = lacking(encoded, words)
		return nil
	})
	if err == nil {
		err = r.each(ctx, "SELECT COALESCE(task, ''), record, last_entry FROM actions"+tail, args, []any{&task, &encoded, &entry}, func() error {
			left, known := leftByTask[task]
			if !known {
				left = words
			}
			if len(lacking(encoded, left)) > 0 {
				return nil
			}
			found = append(found, &Record{saved: entry + 1})
			if err := json.Unmarshal(encoded, found[len(found)-1]); err != nil || len(found) != limit {
				return err
			}
			return errEnough
		})
	}
	if err != nil && !errors.Is(err, errEnough) {
		return nil, fmt.Errorf("cannot read the ledger: %w", err)
	}
	return found, nil
}
