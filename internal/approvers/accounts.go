package approvers

import (
	"slices"

	"example.com/git-escrow/internal/config"
)

// ByAccount names the approver who reviews with an account at a forge, or returns "".
func (l *List) ByAccount(account config.Account) string {
	for _, a := range l.entries {
		if slices.ContainsFunc(a.accounts, account.Is) {
			return a.Name
		}
	}
	return ""
}

// AccountsAt returns the approvers' accounts at a forge.
func (l *List) AccountsAt(host string) (accounts []config.Account) {
	for _, a := range l.entries {
		for _, account := range a.accounts {
			if account.Host == host && !slices.ContainsFunc(accounts, account.Is) {
				accounts = append(accounts, account)
			}
		}
	}
	return accounts
}
