package processor

import (
	"cmp"
	"slices"
	"strings"

	"go.mongodb.org/mongo-driver/v2/bson"

	"mongo-processor/internal/rawdoc"
	"mongo-processor/object"
)

var legacyNotReplicated = rawdoc.Document(
	textField("status", ""), backendsField(nil, nil), contentField(nil),
	textField("destination", ""), textField("storageClass", ""), textField("role", ""),
	textField("storageType", ""), textField("dataStoreVersionId", ""), object.Field{Name: "isNFS", Value: rawdoc.Null},
)

// legacyReplicationInfo builds the field for Backbeat 8.6, which takes the sites
// from storageClass, and the destination and both roles from beside it. The shape
// has room for one destination, so the first rule that names a site decides.
func (p *Processor) legacyReplicationInfo(b *object.Bucket, name string, stored *object.Metadata, content []string) bson.RawValue {
	for _, rule := range b.Replication.Rules {
		var backends []backend
		var classes, types []string
		for site, spelling := range p.sites(b.Name, rule, name) {
			next := backend{site: site, byName: true}
			if slices.Contains(backends, next) {
				continue
			}
			backends, classes = append(backends, next), append(classes, spelling)
			if p.isCloud(site) {
				types = append(types, p.Sites[site])
			}
		}
		if len(backends) == 0 {
			continue
		}
		return rawdoc.Document(
			pending, backendsField(backends, stored), contentField(content),
			textField("destination", cmp.Or(rule.Destination, b.Replication.Destination)),
			textField("storageClass", strings.Join(classes, ",")),
			textField("role", b.Replication.Role),
			textField("storageType", strings.Join(types, ",")),
			textField("dataStoreVersionId", ""),
			isNFSField(b, rawdoc.Null),
		)
	}
	return legacyNotReplicated
}
