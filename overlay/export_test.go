package overlay

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"reflect"
	"testing"
)

// What the reader takes reads the same when it is written again, and none of it is taken if its end is cut off.
func FuzzExport(f *testing.F) {
	f.Add([]byte("S\x00\x00\x00\x06HEAD\x00aL\x00\x00\x00\x0a{\"ID\":\"a\"}P\x00\x00\x00\x04PACKZ\x00\x00\x00\x00"))
	f.Add([]byte("S\x00\x00\x00\x11index:a\x00100644 a Z\x00\x00\x00\x02noS"))
	f.Add([]byte("P\xff\xff\xff\xff"))
	file := filepath.Join(f.TempDir(), "pack")
	f.Fuzz(func(t *testing.T, sent []byte) {
		in := bytes.NewReader(sent)
		first, err := readExport(in, file)
		if err != nil {
			return
		}
		var again bytes.Buffer
		first.state.Tips()
		for key, value := range first.state {
			blobsOf(value)
			must(frames{&again, frameState}.Write([]byte(key + "\x00" + value)))(t)
		}
		for _, entry := range first.log {
			check(t, json.NewEncoder(frames{&again, frameLog}).Encode(entry))
		}
		if first.pack != "" {
			must(frames{&again, framePack}.Write(must(os.ReadFile(file))(t)))(t)
		}
		must(frames{&again, frameEnd}.Write([]byte(first.problem)))(t)
		if second := must(readExport(&again, file))(t); !reflect.DeepEqual(first, second) {
			t.Fatalf("read %+v, and then %+v", first, second)
		}
		if _, err := readExport(bytes.NewReader(sent[:len(sent)-in.Len()-1]), file); err == nil {
			t.Fatal("an export with no end was taken")
		}
	})
}
