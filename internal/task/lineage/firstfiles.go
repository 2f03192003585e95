package lineage

import (
	"context"
	"io"
	"io/fs"
	"os"
	"slices"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"example.com/git-escrow/internal/facts"
	"example.com/git-escrow/internal/ledger"
	"example.com/git-escrow/internal/text"
)

const (
	largestFirstFile = 8 << 20
	mostFirstBytes   = 64 << 20
	mostFirstFiles   = 20_000
)

// FirstFiles calls visit with the text files that the task started with, from the
// top of the checkout down, as far as its limits go. It leaves out what may hold
// secrets, and whatever this or another task has written that no person approved.
// A file that cannot be read is left out too.
func (t *Tracker) FirstFiles(ctx context.Context, visit func(name string, content []byte)) {
	t.mu.Lock()
	survey := t.survey
	t.mu.Unlock()
	written, err := t.taskWrites(ctx)
	if err != nil || survey == nil {
		return
	}
	root, err := os.OpenRoot(survey.checkout)
	if err != nil {
		return
	}
	defer root.Close()
	skip := map[string]bool{}
	for _, s := range survey.candidates {
		skip[s.path] = true
	}
	for _, l := range survey.leftovers {
		skip[strings.TrimPrefix(l.path, survey.checkout+"/")] = true
	}
	var names []string
	_ = walk(ctx, OnDisk(survey.checkout), "", nil, func(name string, entry fs.DirEntry) {
		if _, hidden := slices.BinarySearch(survey.Hidden, name); entry.Type().IsRegular() && !hidden && !skip[name] && (survey.excused == nil || !survey.excused(name)) {
			names = append(names, name)
		}
	})
	slices.SortFunc(names, func(a, b string) int { return strings.Count(a, "/") - strings.Count(b, "/") })
	room := mostFirstBytes
	for _, name := range names[:min(len(names), mostFirstFiles)] {
		if content := readText(root, name, written); content != nil {
			visit(name, content)
			if room -= len(content); room < 0 || ctx.Err() != nil {
				return
			}
		}
	}
}

// readText returns a text file's content, unless it was last changed in one of some periods.
func readText(root *os.Root, name string, skip periods) []byte {
	file, err := root.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil
	}
	defer file.Close()
	start := make([]byte, 1024)
	n, _ := file.Read(start)
	if n == 0 || text.IsBinary(start[:n]) {
		return nil
	}
	rest, err := io.ReadAll(io.LimitReader(file, largestFirstFile))
	// The time is read last, since a task that works in place could write meanwhile.
	var stat unix.Stat_t
	if err != nil || unix.Fstat(int(file.Fd()), &stat) != nil || skip.contain(changed(&stat)) {
		return nil
	}
	return append(start[:n], rest...)
}

// changed returns when a file's inode last changed, which no task can set.
func changed(stat *unix.Stat_t) time.Time { return time.Unix(stat.Ctim.Unix()) }

// A period is a time in which a task's writes reached the checkout. One with no end goes on.
type period struct {
	From time.Time `json:"from"`
	To   time.Time `json:"to,omitzero"`
}

// clockLag is how far the clock that stamps files can be behind.
const clockLag = 10 * time.Millisecond

func (p period) contains(stamp time.Time) bool {
	return !stamp.Before(p.From.Add(-clockLag)) && (p.To.IsZero() || !stamp.After(p.To))
}

type periods []period

func (all periods) contain(stamp time.Time) bool {
	return slices.ContainsFunc(all, func(p period) bool { return p.contains(stamp) })
}

// landing returns when an action wrote its files.
func landing(r *ledger.Record) period { return period{r.AdmittedAt, r.EndedAt} }

// landedUnseen reports whether an action's files may have reached the checkout with no person's approval.
func landedUnseen(r *ledger.Record) bool {
	return r.Kind == facts.KindFiles && !r.AdmittedAt.IsZero() && len(r.Approvers) == 0
}

// taskWrites returns the periods in which tasks wrote to the checkout unseen.
func (t *Tracker) taskWrites(ctx context.Context) (periods, error) {
	// No command runs as soon as this after its task has begun.
	written := periods{{From: t.begun.Add(clockLag)}}
	records, err := t.ledger.Records(ctx, ledger.Filter{Repo: t.checkout, Target: t.checkout})
	if err != nil {
		return nil, err
	}
	for _, r := range records {
		if landedUnseen(r) && !r.EndedAt.IsZero() {
			written = append(written, landing(r))
		}
	}
	tasks, err := t.ledger.Tasks(ctx)
	for _, task := range tasks {
		if task.InPlace && task.Checkout == t.checkout && !task.EndedAt.IsZero() {
			written = append(written, period{task.StartedAt.Add(clockLag), task.EndedAt})
		}
	}
	return written, err
}
