package batch

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"mongo-processor/config"
)

// ErrAmbiguousMode means that no mode is stated, and the sink's record gives several.
var ErrAmbiguousMode = errors.New("no mode is stated, and it cannot be told which topic's to use")

// chooseMode returns the mode for entries of the topics, or of any if there are
// none. A wrong one rewrites owners and data pointers, so it does not guess.
func chooseMode(cfg *config.Config, recorded map[string]string, topics []string) (name, warning string, _ error) {
	all := slices.Sorted(maps.Keys(recorded))
	if len(topics) == 0 {
		topics = all
	}
	var modes []string
	for _, topic := range topics {
		if name := recorded[topic]; name != "" && !slices.Contains(modes, name) {
			modes = append(modes, name)
		}
	}
	switch {
	case cfg.ModeStated && len(modes) > 0 && !slices.Contains(modes, cfg.Mode):
		return cfg.Mode, fmt.Sprintf("going on in %s mode as stated, though the sink has been applying %s", cfg.Mode, describeModes(recorded, topics)), nil
	case cfg.ModeStated, len(recorded) == 0:
		return cfg.Mode, "", nil
	case len(modes) > 1:
		return "", "", fmt.Errorf("%w: the sink has been applying %s. Give --topic or --mode", ErrAmbiguousMode, describeModes(recorded, topics))
	case len(modes) == 1:
		return modes[0], "", nil
	case slices.Contains(slices.Collect(maps.Values(recorded)), cfg.Mode):
		return cfg.Mode, "", nil
	default:
		return cfg.Mode, fmt.Sprintf("no mode is stated, and the sink has no record of topic %q, so it is %s; the sink has been applying %s",
			topics[0], cfg.Mode, describeModes(recorded, all)), nil
	}
}

func describeModes(recorded map[string]string, topics []string) string {
	var parts []string
	for _, topic := range topics {
		if name := recorded[topic]; name != "" {
			parts = append(parts, fmt.Sprintf("topic %q in %s mode", topic, name))
		}
	}
	return strings.Join(parts, ", ")
}
