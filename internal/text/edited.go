package text

import "bytes"

// Edited returns the lines of two versions of a file that lie between what they
// share at the start and at the end, and perhaps a few more. Both parts begin
// at offset start.
func Edited(before, after []byte) (start int, was, is []byte) {
	const step = 64
	shorter, tail := min(len(before), len(after)), 0
	for start+step <= shorter && bytes.Equal(before[start:start+step], after[start:start+step]) {
		start += step
	}
	for start+tail+step <= shorter && bytes.Equal(before[len(before)-tail-step:][:step], after[len(after)-tail-step:][:step]) {
		tail += step
	}
	rest, _, _ := bytes.Cut(after[len(after)-tail:], []byte("\n"))
	tail = max(0, tail-len(rest)-1)
	start = bytes.LastIndexByte(after[:start], '\n') + 1
	return start, before[start : len(before)-tail], after[start : len(after)-tail]
}
