// Package sandbox runs a command in namespaces of its own: a root that holds
// only what was listed, a network with nothing but loopback, and no
// capabilities. It knows nothing of git or of what is being guarded.
package sandbox

// A Kind says how a path appears inside.
type Kind int

// The kinds of mount.
const (
	ReadOnly Kind = iota // Source, which cannot be changed
	Bind                 // Source itself: changes reach the host at once
	Overlay              // Source, with changes going to Upper
	Memory               // an empty folder that ends with the sandbox
)

// A Mount puts something at a path inside. Mounts are made from the outermost
// path inward, and of two at one path the later is seen.
type Mount struct {
	Kind   Kind
	Target string // the absolute path inside
	Source string // the path on the host; empty means Target

	// Upper takes an overlay's changes. Work is an empty folder on the same file
	// system. It is good for one mount, and [RemoveAll] removes it afterwards.
	Upper, Work string
}
