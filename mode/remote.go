package mode

// RemoteLocations names, sorted, the locations whose data is still at production.
func (d DR) RemoteLocations() []string { return d.Locations.Remote() }
