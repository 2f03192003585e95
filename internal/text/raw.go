package text

import "example.com/git-escrow/attest/raw"

// Raw is a name that may hold any bytes, such as a path or a ref, and that JSON keeps whole.
type Raw = raw.String
