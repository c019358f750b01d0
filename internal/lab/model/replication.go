package model

import (
	"cmp"
	"slices"
	"strings"
)

// Every history is run with these locations and sites.
var (
	remoteLocations = []string{"production", "production-2"}
	cloudSites      = map[string]string{"aws": "aws_s3", "azure": "azure"}
)

func (b *bucket) enabledRules() (rules []fields) {
	for _, rule := range list(object(b.record["replicationConfiguration"])["rules"]) {
		if object(rule)["enabled"] == true {
			rules = append(rules, object(rule))
		}
	}
	return rules
}

// matchingRules have their storageClass filled in.
func (s *site) matchingRules(b *bucket, name string) (rules []fields) {
	for _, rule := range b.enabledRules() {
		if class := cmp.Or(text(rule["storageClass"]), s.defaultSite); class != "" && strings.HasPrefix(name, text(rule["prefix"])) {
			rules = append(rules, with(rule, fields{"storageClass": class}))
		}
	}
	return rules
}

func (s *site) legacyReplicationInfo(b *bucket, name string, stored fields, content []any) fields {
	info := fields{
		"status": "", "backends": []any{}, "content": []any{}, "destination": "", "storageClass": "",
		"role": "", "storageType": "", "dataStoreVersionId": "", "isNFS": nil,
	}
	rules, config := s.matchingRules(b, name), object(b.record["replicationConfiguration"])
	if len(rules) == 0 {
		return info
	}
	var backends []any
	var types []string
	earlier := list(object(stored["replicationInfo"])["backends"])
	for class := range strings.SplitSeq(text(rules[0]["storageClass"]), ",") {
		site := strings.Split(class, ":")[0]
		backend := fields{"site": site, "dataStoreVersionId": ""}
		if i := slices.IndexFunc(earlier, func(other any) bool { return object(other)["site"] == site }); i >= 0 {
			backend = with(backend, object(earlier[i]))
		}
		backends = append(backends, with(backend, fields{"status": "PENDING"}))
		if cloudSites[site] != "" {
			types = append(types, cloudSites[site])
		}
	}
	return with(info, fields{
		"status": "PENDING", "backends": backends, "content": content, "role": config["role"], "isNFS": b.record["isNFS"],
		"destination":  cmp.Or(text(rules[0]["destination"]), text(config["destination"])),
		"storageClass": rules[0]["storageClass"], "storageType": strings.Join(types, ","),
	})
}

func (s *site) replicationInfo(b *bucket, name string, stored fields, content []any) fields {
	if s.legacy {
		return s.legacyReplicationInfo(b, name, stored, content)
	}
	config := object(b.record["replicationConfiguration"])
	roles := strings.Split(text(config["role"]), ",")
	var backends []any
	for _, rule := range s.matchingRules(b, name) {
		for class := range strings.SplitSeq(text(rule["storageClass"]), ",") {
			backend := fields{"site": strings.Split(class, ":")[0], "dataStoreVersionId": ""}
			identity := []string{"site"}
			if cloudSites[text(backend["site"])] == "" {
				identity = append(identity, "destination", "role")
				if destination := cmp.Or(text(rule["destination"]), text(config["destination"])); destination != "" {
					backend["destination"] = destination
				}
				arn := strings.Split(roles[min(1, len(roles)-1)], ":")
				arn[4] = cmp.Or(text(rule["account"]), arn[4])
				backend["role"] = strings.Join(arn, ":")
			}
			same := func(other any) bool {
				return !slices.ContainsFunc(identity, func(field string) bool { return object(other)[field] != backend[field] })
			}
			if slices.ContainsFunc(backends, same) {
				continue
			}
			earlier := list(object(stored["replicationInfo"])["backends"])
			if i := slices.IndexFunc(earlier, same); i >= 0 {
				backend = with(backend, object(earlier[i]))
			}
			backends = append(backends, with(backend, fields{"status": "PENDING"}))
		}
	}
	if backends == nil {
		return fields{"status": "", "backends": []any{}, "content": []any{}}
	}
	info := fields{"status": "PENDING", "backends": backends, "content": content, "role": roles[0]}
	if b.record["isNFS"] != nil {
		info["isNFS"] = b.record["isNFS"]
	}
	return info
}
