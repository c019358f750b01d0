package processor

import (
	"cmp"
	"slices"
	"strings"

	"go.mongodb.org/mongo-driver/v2/bson"

	"mongo-processor/internal/rawdoc"
	"mongo-processor/object"
)

var (
	pending       = object.Field{Name: "status", Value: rawdoc.String("PENDING")}
	notReplicated = rawdoc.Document(
		object.Field{Name: "status", Value: rawdoc.String("")},
		object.Field{Name: "backends", Value: rawdoc.Array()},
		object.Field{Name: "content", Value: rawdoc.Array()},
	)
	cloudTypes = []string{"aws_s3", "azure", "gcp"}
)

// backend is the identity of one destination. A cloud site's is its name alone.
type backend struct {
	site, destination, role string
	isCloud                 bool
}

// replicationInfo builds the field from the sink bucket's own rules: what the
// source had replicated says nothing of what this site has.
func (p *Processor) replicationInfo(b *object.Bucket, name string, stored *object.Metadata, content []string) bson.RawValue {
	backends := p.backends(b.Replication, name)
	if len(backends) == 0 {
		return notReplicated
	}
	var earlier []bson.RawValue
	if stored != nil {
		earlier = rawdoc.Items(rawdoc.Member(stored.Get("replicationInfo"), "backends"))
	}
	states := make([]bson.RawValue, len(backends))
	for i, backend := range backends {
		states[i] = backend.state(earlier)
	}
	words := make([]bson.RawValue, len(content))
	for i, word := range content {
		words[i] = rawdoc.String(word)
	}
	role, _, _ := strings.Cut(b.Replication.Role, ",")
	isNFS := object.Field{Name: "isNFS"}
	if b.IsNFS != nil {
		isNFS.Value = rawdoc.Bool(*b.IsNFS)
	}
	return rawdoc.Document(
		pending,
		object.Field{Name: "backends", Value: rawdoc.Array(states...)},
		object.Field{Name: "content", Value: rawdoc.Array(words...)},
		object.Field{Name: "role", Value: rawdoc.String(role)},
		isNFS,
	)
}

// backends lists each destination of the matching rules once, in order of first mention.
func (p *Processor) backends(config object.Replication, name string) []backend {
	var backends []backend
	for _, rule := range config.Rules {
		if !rule.Enabled || !strings.HasPrefix(name, rule.Prefix) {
			continue
		}
		for class := range strings.SplitSeq(rule.StorageClass, ",") {
			site, _, _ := strings.Cut(class, ":")
			if site == "" {
				continue
			}
			kind, listed := p.Sites[site]
			if !listed && p.OnUnlistedSite != nil {
				p.OnUnlistedSite(site)
			}
			b := backend{site: site, isCloud: slices.Contains(cloudTypes, kind)}
			if !b.isCloud {
				b.destination = cmp.Or(rule.Destination, config.Destination)
				b.role = destinationRole(config.Role, rule.Account)
			}
			if !slices.Contains(backends, b) {
				backends = append(backends, b)
			}
		}
	}
	return backends
}

func destinationRole(roles, account string) string {
	const accountField = 4 // arn:aws:iam::ACCOUNT:role/name
	list := strings.Split(roles, ",")
	role := list[0]
	if len(list) > 1 {
		role = cmp.Or(list[1], role)
	}
	if arn := strings.Split(role, ":"); account != "" && len(arn) > accountField {
		arn[accountField] = account
		return strings.Join(arn, ":")
	}
	return role
}

// state is the backend's element of replicationInfo.backends. An earlier one
// of the same identity lends its other fields, the remote version id among them.
func (b backend) state(earlier []bson.RawValue) bson.RawValue {
	doc := rawdoc.Append(rawdoc.Open(256), "site", rawdoc.String(b.site))
	doc = rawdoc.Append(doc, "dataStoreVersionId", rawdoc.String(""))
	if b.destination != "" {
		doc = rawdoc.Append(doc, "destination", rawdoc.String(b.destination))
	}
	if b.role != "" {
		doc = rawdoc.Append(doc, "role", rawdoc.String(b.role))
	}
	at := slices.IndexFunc(earlier, b.is)
	if at >= 0 {
		for name, value := range rawdoc.Fields(earlier[at].Value) {
			doc = rawdoc.Append(doc, name, value)
		}
	}
	doc = rawdoc.Close(rawdoc.Append(doc, pending.Name, pending.Value))
	if at >= 0 {
		doc = rawdoc.LastWins(doc)
	}
	return bson.RawValue{Type: bson.TypeEmbeddedDocument, Value: doc}
}

func (b backend) is(state bson.RawValue) bool {
	text := func(name string) string { return rawdoc.Text(rawdoc.Member(state, name)) }
	return text("site") == b.site && (b.isCloud || text("destination") == b.destination && text("role") == b.role)
}
