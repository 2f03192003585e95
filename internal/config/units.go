package config

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"
)

// A Size is a number of bytes, written as 1048576 or "1 MiB".
type Size int64

var sizeUnits = []struct {
	name  string
	bytes Size
}{{"GiB", 1 << 30}, {"MiB", 1 << 20}, {"KiB", 1 << 10}, {"GB", 1e9}, {"MB", 1e6}, {"kB", 1e3}, {"B", 1}}

// UnmarshalText reads a size.
func (s *Size) UnmarshalText(written []byte) error {
	number, unit := strings.ToLower(strings.TrimSpace(string(written))), Size(1)
	for _, u := range sizeUnits {
		if rest, ok := strings.CutSuffix(number, strings.ToLower(u.name)); ok {
			number, unit = strings.TrimSpace(rest), u.bytes
			break
		}
	}
	n, err := strconv.ParseFloat(number, 64)
	if n *= float64(unit); err != nil || !(n >= 0 && n < math.MaxInt64) {
		return fmt.Errorf("%q is not a size such as \"100 MiB\"", written)
	}
	*s = Size(n)
	return nil
}

func (s Size) String() string {
	for _, u := range sizeUnits {
		if s >= u.bytes && s%u.bytes == 0 {
			return fmt.Sprintf("%d %s", s/u.bytes, u.name)
		}
	}
	return "0 B"
}

// A Duration is written as "30s" or "1h". A bare number is refused, since its
// unit would be a guess.
type Duration struct{ time.Duration }

// String leaves out minutes and seconds that are zero.
func (d Duration) String() string {
	return strings.NewReplacer("h0m0s", "h", "m0s", "m").Replace(d.Duration.String())
}

// UnmarshalText reads a duration.
func (d *Duration) UnmarshalText(written []byte) (err error) {
	plain := strings.ToLower(strings.ReplaceAll(string(written), " ", ""))
	if days, ok := strings.CutSuffix(plain, "d"); ok {
		if n, err := strconv.ParseUint(days, 10, 16); err == nil {
			plain = strconv.FormatUint(24*n, 10) + "h"
		}
	}
	d.Duration, err = time.ParseDuration(plain)
	if err != nil {
		return fmt.Errorf("%q is not a duration such as \"30s\" or \"1h\"", written)
	}
	return nil
}
