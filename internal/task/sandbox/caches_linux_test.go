package sandbox_test

import (
	"slices"
	"testing"

	"example.com/git-escrow/internal/task/sandbox"
	"example.com/git-escrow/internal/task/toolenv"
)

func TestCachesAreWarmAndStayClean(t *testing.T) {
	home := sandbox.Folder(t, "elsewhere/go-build/built", "go/pkg/mod/cache/vcs/config", "go/pkg/mod/module")
	for _, name := range []string{"GOCACHE", "GOPATH", "XDG_CONFIG_HOME"} {
		t.Setenv(name, "")
	}
	t.Setenv("GOMODCACHE", home+"/go/pkg/mod")
	t.Setenv("XDG_CACHE_HOME", home+"/elsewhere")
	setup, err := (&toolenv.Caches{Home: home, Workspace: "/work", Kept: sandbox.Folder(t), Scratch: sandbox.Folder(t)}).Setup()
	sandbox.Check(t, err)
	sandbox.Must(t, sandbox.NewBox(t, setup.Spec), "cd '"+home+"'; grep built .cache/go-build/built; touch .cache/go-build/poison; test -e go/pkg/mod/module; test ! -e go/pkg/mod/cache/vcs")
	if got := sandbox.Names(t, home+"/elsewhere/go-build"); !slices.Equal(got, []string{"built"}) {
		t.Errorf("the real cache holds %q", got)
	}
}
