package overlay

import (
	"testing"

	"example.com/git-escrow/overlay/internal/pool"
	"example.com/git-escrow/testrepos/doortest"
)

func TestDoorContract(t *testing.T) {
	t.Parallel()
	doortest.Run(t, func(t *testing.T) doortest.Held {
		w := newWorld(t)
		r := w.run("echo task > README.md; echo task > new; exit 9")
		has := func(script, want string) func() bool { return func() bool { return w.sh(script) == want } }
		return doortest.Held{
			Boundary: w.b, Record: r, Arrived: has("cat new 2>/dev/null || true", "task"),
			Refuse: func() func() { return must(pool.Hold(t.Context(), w.b.Home(), r.Task))(t) },
			Move:   func() func() bool { w.sh("echo user > README.md"); return has("cat README.md", "user") },
		}
	})
}
