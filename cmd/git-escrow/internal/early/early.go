// Package early hands an installed hook's work to a running serve before the
// rest of the program has started.
//
// Setting up the policy engine, the database drivers and the other libraries
// takes longer than serve takes to answer. Go initializes a package as soon as
// its imports are ready, so this package and handover import only what os does:
// even strings comes after all of crypto. If this came last, or did nothing,
// hooks would only be slower: a small push would take 27% more processor time.
package early

import (
	"os"
	"slices"

	"example.com/git-escrow/internal/service/handover"
)

// Unanswered is the call, if it was read here and no serve took it.
var Unanswered *handover.Call

func init() {
	state, call, ok := parse(os.Args)
	if !ok {
		return
	}
	if _, err := os.Stat(handover.Socket(state)); err != nil {
		return
	}
	if err := call.FromProcess(); err != nil {
		call.Input = "cannot be read: " + err.Error() // which is no update, and so is refused as any fault is
	}
	reply, answered := handover.Send(state, call)
	if !answered {
		Unanswered = &call
		return
	}
	if _, _ = os.Stderr.WriteString(reply.Text); reply.Refuse {
		os.Exit(1)
	}
	os.Exit(0)
}

// parse reads the arguments as the installer writes them, and no other way.
func parse(args []string) (state string, call handover.Call, ok bool) {
	if len(args) < 3 || args[1] != "hook" || args[2] != "pre-receive" && args[2] != "post-receive" {
		return "", call, false
	}
	call.Hook = args[2]
	for _, arg := range args[3:] {
		end := slices.Index([]byte(arg), '=') + 1
		switch name, value := arg[:end], arg[end:]; {
		case name == "--home=" && value != "":
			state, call.Settings = value, value
		case name == "--settings=" && value != "" && state != "":
			call.Settings = value
		case name == "--forge=" && value != "":
			call.Forge = value
		case arg == "--audit":
			call.Audit = true
		default:
			return "", call, false
		}
	}
	return state, call, state != "" && call.Forge != ""
}
