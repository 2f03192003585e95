package sandbox

import "testing"

func TestTheUsersGroupHasItsName(t *testing.T) {
	const file = "root:x:0:\nstaff:x:50:dev\n"
	for id, want := range map[int]string{50: file, 5000: "domain users:x:5000:\n" + file} {
		if got := withGroup([]byte(file), id, func() string { return "domain users\n" }); string(got) != want {
			t.Errorf("group %d: got %q", id, got)
		}
	}
}
