package mode

import (
	"maps"

	"mongo-processor/locations"
)

// WithRemote returns the mode as it would be if that location had isCRR set,
// so that a document stored there follows production's moves.
func (d DR) WithRemote(name string) ProcessorMode {
	known := locations.Set{}
	maps.Copy(known, d.Locations)
	location := known[name]
	location.IsCRR = true
	known[name], d.Locations = location, known
	return d
}
