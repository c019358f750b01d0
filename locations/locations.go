// Package locations reads Zenko's locations file, which says of each storage
// location whether its data is here or still at the source site.
package locations

import "slices"

// Location is what the processor needs to know of one storage location. The
// file's "details" hold credentials and are never kept.
type Location struct {
	Type   string `json:"type"`
	IsCRR  bool   `json:"isCRR"`
	IsCold bool   `json:"isCold"`
}

// Set holds locations by name. A nil Set is empty.
type Set map[string]Location

// IsRemote reports whether data in the named location is still at the source
// site. A name that is not in the set is local.
func (s Set) IsRemote(name string) bool { return s[name].IsCRR }

// Remote returns the names of the remote locations, sorted.
func (s Set) Remote() []string {
	var names []string
	for name, location := range s {
		if location.IsCRR {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}
