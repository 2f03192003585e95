package unlabel

import (
	"os"
	"testing"
	"time"

	"example.com/git-escrow/internal/boundary"
	"example.com/git-escrow/internal/config"
	"example.com/git-escrow/internal/git"
	"example.com/git-escrow/internal/task/lineage"
	"example.com/git-escrow/testrepos"
	"example.com/git-escrow/testrepos/doortest"
)

func TestDoorContract(t *testing.T) {
	doortest.Run(t, func(t *testing.T) doortest.Held {
		must := func(err error) {
			if t.Helper(); err != nil {
				t.Fatal(err)
			}
		}
		ctx, root := t.Context(), testrepos.NewRepo(t, t.TempDir()).Dir
		b, err := boundary.Open(ctx, config.HomeAt(t.TempDir()))
		must(err)
		t.Cleanup(func() { b.Close() })
		b.Register(NewDoor(b))
		checkout, err := git.Find(ctx, root)
		must(err)
		marks := &lineage.Labelled{Everything: []lineage.Mark{{Name: "all", Task: "earlier", At: time.Now()}}}
		must(b.Store().Put(ctx, "labelled", checkout.CommonDir, marks))
		record, err := NewDoor(b).Propose(ctx, checkout, marks)
		must(err)
		return doortest.Held{
			Boundary: b, Record: record,
			Arrived: func() bool {
				left, err := lineage.LabelledIn(ctx, b.Store(), checkout)
				must(err)
				return left.IsEmpty()
			},
			Refuse: func() func() {
				must(os.Rename(root, root+"-away"))
				return func() { must(os.Rename(root+"-away", root)) }
			},
		}
	})
}
