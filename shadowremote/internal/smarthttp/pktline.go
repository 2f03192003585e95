package smarthttp

import (
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
)

// Git frames its protocol in packets: four hex digits that count themselves, and
// the data. Lengths below four are marks.
const (
	Flush     = "0000"
	maxPacket = 65520
)

// The channels of the side-band.
const (
	BandData    = "\x01"
	bandMessage = "\x02"
)

var (
	errFlush     = errors.New("the request has a flush packet where a line should be")
	errDelimiter = errors.New("the request has a delimiter packet where a line should be")
	errTruncated = errors.New("the request ends too early")
)

// readPacket returns a packet's data without its line end. A mark is an error.
func readPacket(r io.Reader) (string, error) {
	var head [4]byte
	if _, err := io.ReadFull(r, head[:]); err != nil {
		return "", Truncated(err)
	}
	size, err := strconv.ParseUint(string(head[:]), 16, 16)
	switch {
	case err == nil && size == 0:
		return "", errFlush
	case err == nil && size == 1:
		return "", errDelimiter
	case err != nil || size < 4 || size > maxPacket:
		return "", fmt.Errorf("the request has a bad packet length, %q", head[:])
	}
	data := make([]byte, size-4)
	if _, err := io.ReadFull(r, data); err != nil {
		return "", Truncated(err)
	}
	return strings.TrimSuffix(string(data), "\n"), nil
}

func Truncated(err error) error {
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return errTruncated
	}
	return err
}

// Packet frames data, which must fit.
func Packet(data string) string { return fmt.Sprintf("%04x%s", len(data)+4, data) }

// OnBand frames data of any length for one channel of the side-band.
func OnBand(band, data string) string {
	var framed strings.Builder
	for {
		size := min(len(data), maxPacket-5)
		framed.WriteString(Packet(band + data[:size]))
		if data = data[size:]; data == "" {
			return framed.String()
		}
	}
}

// Brief cuts a reason to a length that fits a packet and a terminal.
func Brief(reason string) string {
	const longest = 1000
	if len(reason) > longest {
		return strings.ToValidUTF8(reason[:longest], "") + "..."
	}
	return reason
}
