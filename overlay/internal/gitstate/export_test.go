package gitstate

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"reflect"
	"testing"

	"example.com/git-escrow/testrepos"
)

// What the reader takes reads the same when it is written again, and none of it is taken if its end is cut off.
func FuzzExport(f *testing.F) {
	f.Add([]byte("S\x00\x00\x00\x06HEAD\x00aL\x00\x00\x00\x0a{\"ID\":\"a\"}P\x00\x00\x00\x04PACKZ\x00\x00\x00\x00"))
	f.Add([]byte("S\x00\x00\x00\x11index:a\x00100644 a Z\x00\x00\x00\x02noS"))
	f.Add([]byte("P\xff\xff\xff\xff"))
	file := filepath.Join(f.TempDir(), "pack")
	f.Fuzz(func(t *testing.T, sent []byte) {
		in := bytes.NewReader(sent)
		first, err := ReadExport(in, file)
		if err != nil {
			return
		}
		var again bytes.Buffer
		write := func(frame frames, piece []byte) { _, _ = frame.Write(piece) } // a buffer takes all
		first.State.Tips()
		for key, value := range first.State {
			blobsOf(value)
			write(frames{&again, frameState}, []byte(key+"\x00"+value))
		}
		for _, entry := range first.Log {
			testrepos.Must(t, json.NewEncoder(frames{&again, frameLog}).Encode(entry))
		}
		if first.Pack != "" {
			pack, err := os.ReadFile(file)
			testrepos.Must(t, err)
			write(frames{&again, framePack}, pack)
		}
		write(frames{&again, frameEnd}, []byte(first.Problem))
		if second, err := ReadExport(&again, file); err != nil || !reflect.DeepEqual(first, second) {
			t.Fatalf("read %+v, and then %+v: %v", first, second, err)
		}
		if _, err := ReadExport(bytes.NewReader(sent[:len(sent)-in.Len()-1]), file); err == nil {
			t.Fatal("an export with no end was taken")
		}
	})
}
