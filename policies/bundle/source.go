package bundle

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"time"

	"example.com/git-escrow/internal/config"
	"example.com/git-escrow/internal/fsutil/durable"
	"example.com/git-escrow/internal/fsutil/filelock"
	"example.com/git-escrow/internal/text"
)

// How long a fetch may take: with a bundle to fall back on, and with none.
const (
	briefly   = 5 * time.Second
	patiently = 30 * time.Second
)

// readable lets the state folder's owner read what a command under sudo has fetched.
const readable = 0o644

// A Source is the bundle that the settings name.
type Source struct {
	config.Bundle
	Home config.Home
	// Usable says why a new bundle must not come into force.
	Usable func(*Bundle) error
}

// A Kept is the last good bundle.
type Kept struct {
	*Bundle
	Fault string // why the last try for a newer one failed
}

// Keys reads the keys that may sign a bundle.
func (s Source) Keys() ([]byte, error) {
	keys, err := text.ReadFile(s.KeyFile)
	if err != nil {
		return nil, fmt.Errorf("cannot read bundle.key_file: %w", err)
	}
	return keys, nil
}

// file names a file of the state. The time of ".tried" is that of the last fetch, and its text is what went wrong.
func (s Source) file(ending string) string {
	return filepath.Join(s.Home.State, fmt.Sprintf("bundle-%.8x%s", sha256.Sum256([]byte(s.URL)), ending))
}

// Current returns the last good bundle, after a try for a newer one if that is
// due. It fails only if there has never been a good one.
func (s Source) Current(ctx context.Context) (Kept, error) {
	keys, err := s.Keys()
	if err != nil {
		return Kept{}, err
	}
	kept, due := s.kept(keys)
	if !due {
		return kept, nil
	}
	patience := patiently
	if kept.Bundle != nil {
		patience = briefly
	}
	ctx, stop := context.WithTimeout(ctx, patience)
	defer stop()
	// Without the lock, a slow fetch of an older bundle could replace a newer one.
	_, _ = s.Home.Dir()
	lock, unwritable := os.OpenFile(s.file(".lock"), os.O_RDONLY|os.O_CREATE, readable)
	if unwritable == nil {
		defer lock.Close()
		unwritable = filelock.Lock(ctx, lock, filelock.Exclusive)
	}
	if kept, due = s.kept(keys); !due {
		return kept, nil
	}
	next, archive, err := s.fetch(ctx, keys, kept.Bundle)
	switch {
	case err != nil && kept.Bundle == nil:
		return kept, fmt.Errorf("cannot use the bundle at %s, and there is no earlier one: %w", s.place(), err)
	case err != nil:
		kept.Fault = fmt.Sprintf("cannot use the bundle at %s, so revision %d stays in force: %v", s.place(), kept.Revision, err)
	default:
		if unwritable == nil && (kept.Bundle == nil || kept.ID != next.ID) {
			unwritable = durable.ReplaceAs(s.file(".tar.gz"), archive, readable)
		}
		if kept = (Kept{Bundle: next}); unwritable != nil {
			kept.Fault = fmt.Sprintf("cannot keep the bundle, so it is fetched each time: %v", unwritable)
		}
	}
	if unwritable == nil {
		_ = durable.ReplaceAs(s.file(".tried"), []byte(kept.Fault), readable) // without it, the next command tries again
	}
	return kept, nil
}

// place is the URL without its query, which may hold a token.
func (s Source) place() string {
	place, _, _ := strings.Cut(s.URL, "?")
	return place
}

func (s Source) kept(keys []byte) (kept Kept, due bool) {
	archive, _ := os.ReadFile(s.file(".tar.gz"))
	kept.Bundle, _ = Read(archive, keys) // one whose key is no longer listed is as good as none
	fault, _ := os.ReadFile(s.file(".tried"))
	tried, err := os.Stat(s.file(".tried"))
	kept.Fault = string(fault)
	return kept, kept.Bundle == nil || err != nil || time.Since(tried.ModTime()).Abs() >= s.Refresh.Duration
}

func (s Source) fetch(ctx context.Context, keys []byte, last *Bundle) (next *Bundle, archive []byte, err error) {
	if archive, err = download(ctx, strings.TrimSpace(s.URL)); err != nil {
		return nil, nil, err
	}
	switch next, err = Read(archive, keys); {
	case err != nil, last != nil && next.ID == last.ID:
	case last != nil && next.Revision < last.Revision:
		err = fmt.Errorf("its revision, %d, is older; to go back, publish the old rules under a higher revision", next.Revision)
	case last != nil && next.Revision == last.Revision:
		err = errors.New("it has other files under the same revision; publish them under a higher one")
	default:
		err = s.Usable(next)
	}
	return next, archive, err
}

func download(ctx context.Context, address string) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return nil, err
	}
	request.Header.Set("Accept-Encoding", "identity") // or an archive that is served as encoded would come unpacked
	response, err := http.DefaultClient.Do(request)
	if failed := (*url.Error)(nil); errors.As(err, &failed) {
		return nil, failed.Err // without the URL
	} else if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("its server answers with status %d", response.StatusCode)
	}
	return io.ReadAll(io.LimitReader(response.Body, maxSize))
}
