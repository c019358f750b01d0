package locations

import (
	"errors"
	"fmt"
	"strings"

	"mongo-processor/internal/datafile"
)

// Load reads a JSON or YAML map from name to {type, isCRR, isCold}; other keys
// are ignored. The error lists every fault with its line, and quotes no value.
func Load(path string) (Set, error) {
	root, err := datafile.Read(path)
	if err != nil {
		return nil, fmt.Errorf("locations file %s: %w", path, err)
	}
	// An empty file is more likely a failed copy than a site with no locations.
	if root.Kind == datafile.Null {
		return nil, fmt.Errorf("locations file %s: is empty; write {} for no locations", path)
	}
	if root.Kind != datafile.Map {
		return nil, fmt.Errorf("locations file %s: line %d: must be a map from name to location, not %s", path, root.Line, root.Kind)
	}

	set := make(Set, len(root.Fields))
	var faults []error
	for _, entry := range root.Fields {
		set[entry.Key] = read(entry.Value, func(at *datafile.Node, fault string) {
			faults = append(faults, fmt.Errorf("locations file %s: line %d: location %q: %s", path, at.Line, entry.Key, fault))
		})
	}
	if len(faults) > 0 {
		return nil, errors.Join(faults...)
	}
	return set, nil
}

func read(node *datafile.Node, report func(at *datafile.Node, fault string)) Location {
	var location Location
	if node.Kind != datafile.Map {
		report(node, "must be a map with type, isCRR and isCold, not "+string(node.Kind))
		return location
	}
	if value := node.Get("type"); value != nil {
		if !value.IsScalar() {
			report(value, "type must be text, not "+string(value.Kind))
		}
		location.Type = strings.TrimSpace(value.Text)
	}
	flag := func(key string) bool {
		// Passing over "isCrr" would silently make a remote location local.
		for _, field := range node.Fields {
			if field.Key != key && strings.EqualFold(separators.Replace(field.Key), key) {
				report(field.Value, fmt.Sprintf("%q must be spelt %q", field.Key, key))
			}
		}
		value := node.Get(key)
		if value == nil {
			return false
		}
		set, ok := value.Boolean()
		if !ok {
			report(value, key+" must be true or false")
		}
		return set
	}
	location.IsCRR, location.IsCold = flag("isCRR"), flag("isCold")
	return location
}

var separators = strings.NewReplacer("_", "", "-", "", " ", "")
