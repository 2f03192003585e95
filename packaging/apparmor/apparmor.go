// Package apparmor holds the AppArmor profile, for packages and for "git escrow doctor".
package apparmor

import _ "embed"

// Profile lets the installed program make user namespaces.
//
//go:embed git-escrow
var Profile string
