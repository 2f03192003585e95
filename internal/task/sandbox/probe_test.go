package sandbox

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestTheProbeNamesAllThatAnUnconfinedProcessCanDo(t *testing.T) {
	p, done, err := newProbe("", func(int) bool { return false })
	check(t, err)
	err = p.try()
	for _, want := range []string{"read escrow's key", "write outside", "reach a socket", "reach a port"} {
		if !errors.Is(err, ErrLeaks) || !strings.Contains(err.Error(), want) {
			t.Errorf("%q is missing from: %v", want, err)
		}
	}
	done()
	if _, err := os.Stat(p.Folder); err == nil {
		t.Error("the probe's folder is left")
	}
}

func TestEachBackEndRunsNothingIfItShowsTheKey(t *testing.T) {
	eachBackEnd(t, func(t *testing.T, box *Box) {
		state := folder(t, "key.pem")
		spec := System("dev", "/home/dev")
		spec.Key, spec.Mounts = filepath.Join(state, "key.pem"), append(spec.Mounts, Mount{Target: state})
		if err := box.Build(spec); !errors.Is(err, ErrLeaks) || !strings.HasSuffix(err.Error(), "could read escrow's key") {
			t.Errorf("building gives %v", err)
		}
		if _, err := box.Run(t.Context(), shell("true")); err == nil {
			t.Error("a command ran")
		}
	})
}
