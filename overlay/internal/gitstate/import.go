package gitstate

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"example.com/git-escrow/internal/git"
	"example.com/git-escrow/internal/text"
)

// usersReason is what the task's reflog says of a move that the user made.
const usersReason = "escrow: changed outside the task"

// An ImportRequest asks for the user's moves to be made in a repository of the task's.
type ImportRequest struct {
	Root  text.Raw     `json:"root"`
	Moves []git.Move   `json:"moves"`
	From  *[2]text.Raw `json:"from,omitempty"` // the HEAD and the commit that the task must be at

	Path string `json:"-"` // the repository, as the workspace names it
}

// Import runs inside the sandbox, as Export does. It makes the moves that in asks
// for, unless the task has its own in their way.
func Import(ctx context.Context, in io.Reader) error {
	var requests []ImportRequest
	if err := json.NewDecoder(in).Decode(&requests); err != nil {
		return fmt.Errorf("cannot read the request: %w", err)
	}
	checkouts := make([]*git.Checkout, len(requests))
	for i, request := range requests {
		c, err := git.Find(ctx, string(request.Root))
		if err != nil {
			return err
		}
		now, err := c.LocalState(ctx)
		if err != nil {
			return err
		}
		left, contested := Rebase(request.Moves, now)
		contested = slices.DeleteFunc(contested, IsTracking) // the task has fetched since
		for key, operation := range now {
			if strings.HasPrefix(key, git.KeyOperation) {
				return fmt.Errorf("the task is in the middle of a git %s", operation)
			}
		}
		if from := request.From; from != nil && len(left) > 0 && (now[git.KeyHead] != string(from[0]) || now.HeadCommit() != string(from[1])) {
			return errors.New("the task has commits that wait; approve or discard them")
		} else if len(contested) > 0 {
			return fmt.Errorf("the task has changed %q too; approve or discard that", PlaceOf(".", contested[0]))
		}
		checkouts[i], requests[i].Moves = c, left
	}
	for i, request := range requests {
		if err := checkouts[i].ApplyMoves(ctx, usersReason, request.Moves); err != nil {
			return err
		}
	}
	return nil
}
