package filelock

import (
	"errors"
	"os"
	"path/filepath"
	"testing"
)

func TestALockKeepsOthersOutUntilItsLastHolderLetsGo(t *testing.T) {
	path := filepath.Join(t.TempDir(), "lock")
	var readers []*os.File
	for range 2 {
		reader, err := Take(t.Context(), path, Shared)
		if err != nil {
			t.Fatal(err)
		}
		readers = append(readers, reader)
	}
	for _, reader := range readers {
		if _, err := TakeWithin(t.Context(), path, 0); !errors.Is(err, ErrBusy) {
			t.Fatalf("a held lock gave %v", err)
		}
		reader.Close()
	}
	writer, err := TakeWithin(t.Context(), path, 0)
	if err != nil {
		t.Fatalf("a free lock gave %v", err)
	}
	writer.Close()
}
