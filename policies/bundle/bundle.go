// Package bundle reads a signed OPA bundle, and keeps the last good one from a URL.
// OPA's own reader would link thirty more packages, which every hook would then start.
package bundle

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"

	"example.com/git-escrow/internal/config"
)

const (
	maxSize        = 16 << 20 // packed, and unpacked
	manifestFile   = ".manifest"
	signaturesFile = ".signatures.json"
	dataFile       = "data.json"
)

// An ID names one bundle.
type ID struct {
	Revision int64  `json:"revision"`
	Digest   string `json:"digest"` // of the names and hashes of its files
}

// A Bundle is a company's rules and their tuning, with its signature checked.
type Bundle struct {
	ID
	Rules    map[string][]byte // by file name
	Settings config.Policy
}

// Read checks that one of the keys in a PEM file has signed exactly the files of an archive, and reads them.
func Read(archive, keys []byte) (*Bundle, error) {
	files, err := unpack(archive)
	if err != nil {
		return nil, fmt.Errorf("it is not a bundle as \"opa build\" makes one: %w", err)
	}
	hashes, err := verify(files, keys)
	if err != nil {
		return nil, err
	}
	listed, _ := json.Marshal(hashes) // a map of strings always encodes
	sum := sha256.Sum256(listed)
	b := &Bundle{ID: ID{Digest: hex.EncodeToString(sum[:])}, Rules: map[string][]byte{}}
	for _, name := range slices.Sorted(maps.Keys(hashes)) {
		switch {
		case name == manifestFile:
			var manifest struct{ Revision string }
			_ = json.Unmarshal(files[name], &manifest) // without a revision it is refused below
			b.Revision, _ = strconv.ParseInt(manifest.Revision, 10, 64)
		case name == dataFile:
			b.Settings, err = settingsIn(files[name])
		case strings.EqualFold(path.Ext(name), ".rego"):
			b.Rules[name] = files[name]
		default:
			err = fmt.Errorf("escrow would not read its file %q; make it with \"opa build\", from rules and settings alone", name)
		}
		if err != nil {
			return nil, err
		}
	}
	if b.Revision <= 0 {
		return nil, errors.New("its revision is not a whole number above 0; give \"opa build\" a --revision that grows with each bundle")
	}
	return b, nil
}

func unpack(archive []byte) (map[string][]byte, error) {
	unpacked, err := gzip.NewReader(bytes.NewReader(archive))
	if err != nil {
		return nil, err
	}
	files, limited := map[string][]byte{}, &io.LimitedReader{R: unpacked, N: maxSize}
	for entries := tar.NewReader(limited); ; {
		header, err := entries.Next()
		if err == nil && header.Typeflag != tar.TypeDir {
			name := cleanName(header.Name)
			if _, twice := files[name]; twice || header.Typeflag != tar.TypeReg || header.Size > maxSize {
				return nil, fmt.Errorf("%q is not one plain file of at most 16 MiB", name)
			}
			files[name], err = io.ReadAll(io.LimitReader(entries, limited.N))
			limited.N = min(limited.N, maxSize-sizeOf(files)) // a sparse file is larger than what it takes in the archive
		}
		switch {
		case limited.N <= 0:
			return nil, errors.New("it holds over 16 MiB")
		case errors.Is(err, io.EOF):
			return files, nil
		case err != nil:
			return nil, err
		}
	}
}

func sizeOf(files map[string][]byte) (size int64) {
	for _, content := range files {
		size += int64(len(content))
	}
	return size
}

func cleanName(name string) string { return path.Clean("/" + name)[1:] }

// settingsIn reads data.settings.operator. Other data is refused, since a rule that reads it would go quiet.
func settingsIn(data []byte) (config.Policy, error) {
	for _, key := range []string{"settings", "operator"} {
		var table map[string]json.RawMessage
		if err := json.Unmarshal(data, &table); err != nil {
			return config.Policy{}, fmt.Errorf("its data cannot be read: %w", err)
		} else if len(table) == 0 {
			return config.Policy{}, nil
		}
		data = table[key]
		if delete(table, key); len(table) > 0 {
			return config.Policy{}, fmt.Errorf("it has data under %q, which rules cannot read; only settings/operator/data.json is read, so put lists in Rego", slices.Sorted(maps.Keys(table)))
		}
	}
	settings, err := config.DecodePolicy(data)
	if err != nil {
		return settings, fmt.Errorf("its settings are wrong: %w", err)
	}
	return settings, nil
}
