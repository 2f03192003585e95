package overlay

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// tableList names the tables in which a reftable repository has its refs. Git
// merges and deletes tables whenever it moves a ref, so a task's list would soon
// name tables that the user's git has removed from the lower layer.
const tableList = "tables.list"

// copyTables gives the task its own copy of the checkout's tables, if there are
// any and it has none yet.
func (w *Workspace) copyTables() error {
	for _, gitDir := range []string{w.checkout.CommonDir, w.checkout.GitDir} {
		dir := filepath.Join(gitDir, "reftable")
		if _, err := os.Stat(filepath.Join(dir, tableList)); err != nil || w.wrote(dir) {
			continue
		}
		// A copy that is older than the baseline would read as the task taking back the user's moves.
		if _, err := w.start(); err != nil {
			return err
		}
		if err := w.copyTablesOf(dir); err != nil {
			return fmt.Errorf("cannot copy the checkout's refs for the task: %w", err)
		}
	}
	return nil
}

func (w *Workspace) copyTablesOf(dir string) error {
	upper, rel, _ := w.inUpper(dir)
	lower := strings.TrimSuffix(dir, rel)
	for above := range strings.SplitSeq(filepath.Dir(rel), "/") {
		lower, upper = filepath.Join(lower, above), filepath.Join(upper, above)
		if err := makeUpper(lower, upper); err != nil {
			return err
		}
	}
	draft, own := filepath.Join(w.dir, "tables"), filepath.Join(upper, filepath.Base(dir))
	err := copyListed(dir, draft)
	for tries := 0; errors.Is(err, fs.ErrNotExist) && tries < 5; tries++ { // git has just merged them
		err = copyListed(dir, draft)
	}
	if err != nil {
		return err
	}
	list, err := os.Stat(filepath.Join(draft, tableList))
	if err != nil {
		return err
	}
	w.tables = append(w.tables, copiedTables{own, list})
	return os.Rename(draft, own)
}

// copyListed makes the folder to afresh, with the list in from and its tables.
func copyListed(from, to string) error {
	list, err := os.ReadFile(filepath.Join(from, tableList))
	if err := errors.Join(err, os.RemoveAll(to), makeUpper(from, to)); err != nil {
		return err
	}
	for name := range strings.FieldsSeq(string(list)) {
		table, err := os.ReadFile(filepath.Join(from, name))
		if err == nil {
			err = os.WriteFile(filepath.Join(to, filepath.Base(name)), table, 0o644)
		}
		if err != nil {
			return err
		}
	}
	return os.WriteFile(filepath.Join(to, tableList), list, 0o644)
}

// copiedTables is a copy in the upper layer, with its list as it was made.
type copiedTables struct {
	dir  string
	list fs.FileInfo
}

// dropUnusedTables removes the copies in which the task moved no ref, so that
// they do not pass for its work.
func (w *Workspace) dropUnusedTables() {
	for _, copied := range w.tables {
		list, err := os.Lstat(filepath.Join(copied.dir, tableList))
		if err != nil || !os.SameFile(list, copied.list) || !list.ModTime().Equal(copied.list.ModTime()) {
			continue
		}
		_ = os.RemoveAll(copied.dir)
		for dir := filepath.Dir(copied.dir); under(dir, filepath.Join(w.dir, "upper")) && os.Remove(dir) == nil; {
			dir = filepath.Dir(dir)
		}
	}
	w.tables = nil
}
