package processor

import (
	"cmp"
	"iter"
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

// backend is the identity of one destination.
type backend struct {
	site, destination, role string
	// byName is set where the site's name alone identifies it, as for a cloud.
	byName bool
}

// replicationInfo builds the field from the sink bucket's own rules: what the
// source had replicated says nothing of what this site has.
func (p *Processor) replicationInfo(b *object.Bucket, name string, stored *object.Metadata, content []string) bson.RawValue {
	if p.LegacyReplicationInfo {
		return p.legacyReplicationInfo(b, name, stored, content)
	}
	backends := p.backends(b, name)
	if len(backends) == 0 {
		return notReplicated
	}
	role, _, _ := strings.Cut(b.Replication.Role, ",")
	return rawdoc.Document(pending, backendsField(backends, stored), contentField(content), textField("role", role), isNFSField(b, bson.RawValue{}))
}

func isNFSField(b *object.Bucket, unstated bson.RawValue) object.Field {
	isNFS := object.Field{Name: "isNFS", Value: unstated}
	if b.IsNFS != nil {
		isNFS.Value = rawdoc.Bool(*b.IsNFS)
	}
	return isNFS
}

func textField(name, text string) object.Field {
	return object.Field{Name: name, Value: rawdoc.String(text)}
}

func backendsField(backends []backend, stored *object.Metadata) object.Field {
	var earlier []bson.RawValue
	if stored != nil {
		earlier = rawdoc.Items(rawdoc.Member(stored.Get("replicationInfo"), "backends"))
	}
	states := make([]bson.RawValue, len(backends))
	for i, backend := range backends {
		states[i] = backend.state(earlier)
	}
	return object.Field{Name: "backends", Value: rawdoc.Array(states...)}
}

func contentField(content []string) object.Field {
	words := make([]bson.RawValue, len(content))
	for i, word := range content {
		words[i] = rawdoc.String(word)
	}
	return object.Field{Name: "content", Value: rawdoc.Array(words...)}
}

// sites yields each site that a rule sends an object to, and the rule's spelling
// of it, which may have a suffix such as ":preferred_read".
func (p *Processor) sites(bucket string, rule object.ReplicationRule, name string) iter.Seq2[string, string] {
	return func(yield func(site, spelling string) bool) {
		if !rule.Enabled || !strings.HasPrefix(name, rule.Prefix) {
			return
		}
		classes := cmp.Or(rule.StorageClass, p.DefaultSite)
		if classes == "" && p.OnRuleWithoutSite != nil {
			p.OnRuleWithoutSite(bucket)
		}
		for class := range strings.SplitSeq(classes, ",") {
			site, _, _ := strings.Cut(class, ":")
			if site == "" {
				continue
			}
			if _, listed := p.Sites[site]; !listed && p.OnUnlistedSite != nil {
				p.OnUnlistedSite(site)
			}
			if !yield(site, class) {
				return
			}
		}
	}
}

func (p *Processor) isCloud(site string) bool { return slices.Contains(cloudTypes, p.Sites[site]) }

// backends lists each destination of the matching rules once, in order of first mention.
func (p *Processor) backends(bucket *object.Bucket, name string) []backend {
	var backends []backend
	config := bucket.Replication
	for _, rule := range config.Rules {
		for site := range p.sites(bucket.Name, rule, name) {
			b := backend{site: site, byName: p.isCloud(site)}
			if !b.byName {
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
	return text("site") == b.site && (b.byName || text("destination") == b.destination && text("role") == b.role)
}
