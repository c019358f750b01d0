// Package offsets moves a topic's checkpoints, and the group's offsets with them, by hand.
package offsets

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	"mongo-processor/internal/when"
)

type kind int

const (
	exact kind = iota
	earliest
	latest
	groups
	atTime
)

var words = map[string]kind{"earliest": earliest, "latest": latest, "group": groups}

// place is where one partition should go.
type place struct {
	kind   kind
	offset int64
}

// Target is where an operator wants the partitions.
type Target struct {
	// Time is zero unless the target is a time.
	Time time.Time

	// whole is for the partitions that are not named; with none, they stay.
	whole *place
	named map[int32]place
}

var pair = regexp.MustCompile(`^(\d+)=(\d+|earliest|latest|group)$`)

// parseTarget reads at most one of earliest, latest, group and a time, and any
// number of PARTITION=OFFSET, apart by spaces or commas.
func parseTarget(args []string, now time.Time) (Target, error) {
	if len(args) == 0 {
		return Target{}, errors.New("offsets set needs a target: earliest, latest, group, a time, or PARTITION=OFFSET")
	}
	target := Target{named: map[int32]place{}}
	var rest []string
	for _, field := range strings.Fields(strings.ReplaceAll(strings.Join(args, " "), ",", " ")) {
		if !strings.Contains(field, "=") {
			rest = append(rest, field)
		} else if err := target.name(field); err != nil {
			return Target{}, err
		}
	}
	text := strings.Join(rest, " ")
	if kind, ok := words[strings.ToLower(text)]; ok {
		target.whole = &place{kind: kind}
		return target, nil
	}
	if text == "" && len(target.named) > 0 {
		return target, nil
	}
	instant, err := when.Parse(text, now)
	if err != nil {
		return Target{}, fmt.Errorf("%q is not a target; give one of earliest, latest, group, PARTITION=OFFSET, or a time: %s", text, when.Forms)
	}
	target.Time, target.whole = instant, &place{kind: atTime}
	return target, nil
}

func (t *Target) name(field string) error {
	parts := pair.FindStringSubmatch(strings.ToLower(field))
	if parts == nil {
		return fmt.Errorf("%q is not PARTITION=OFFSET, such as 0=1500 or 0=earliest", field)
	}
	partition, err := strconv.ParseInt(parts[1], 10, 32)
	to := place{kind: words[parts[2]]}
	if err == nil && to.kind == exact {
		to.offset, err = strconv.ParseInt(parts[2], 10, 64)
	}
	if err != nil {
		return fmt.Errorf("%q: %w", field, errors.Unwrap(err))
	}
	if _, again := t.named[int32(partition)]; again {
		return fmt.Errorf("partition %d is given twice", partition)
	}
	t.named[int32(partition)] = to
	return nil
}
