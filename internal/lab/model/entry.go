package model

import (
	"encoding/hex"
	"encoding/json"
	"fmt"
	"maps"
	"math/big"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"
)

const (
	written, deleted, duplicate = "written", "deleted", "duplicate"
	ignored, skipped, parked    = "ignored", "skipped", "parked"

	restoreHeader = "x-amz-meta-scal-version-id"
)

type entry struct {
	bucket, name, version, restore string
	// metadata is nil for a delete.
	metadata fields
	// placeholder marks the delete that a placeholder master stands for in D/R.
	placeholder bool
}

func (e entry) own() string {
	if e.metadata["isNull"] == true {
		return ""
	}
	return text(e.metadata["versionId"])
}

func isSet(v any) bool {
	number, _ := v.(float64)
	return v == true || number != 0 || text(v) != "" || len(object(v))+len(list(v)) > 0
}

// unpack reads an object or a string of JSON.
func unpack(v any) fields {
	if s, ok := v.(string); ok && json.Unmarshal([]byte(s), &v) != nil {
		return nil
	}
	return object(v)
}

// unwrap takes an entry out of envelopes and strings. It is false for a null payload.
func unwrap(value []byte) (fields, bool) {
	var v any
	if json.Unmarshal(value, &v) != nil {
		return nil, true
	}
	if s, ok := v.(string); ok {
		return unwrap([]byte(s))
	}
	_, hasSchema := object(v)["schema"]
	switch payload, hasPayload := object(v)["payload"]; {
	case !hasSchema || !hasPayload || len(object(v)) > 2:
		return object(v), true
	case payload == nil:
		return nil, false
	default:
		return unwrap(encode(payload))
	}
}

// readEntry gives an outcome if the record is skipped or parked whatever is
// stored. It knows nothing of the limits on size and depth, which no history reaches.
func readEntry(value []byte) (e entry, outcome string) {
	top, ok := unwrap(value)
	if value == nil || !ok {
		return e, skipped
	}
	isPut := top["type"] == nil || top["type"] == "put"
	var sent fields
	if isPut {
		sent = unpack(top["value"])
	}
	name, version, hasVersion := strings.Cut(text(top["key"]), "\x00")
	e = entry{bucket: text(top["bucket"]), name: name, version: version}
	switch {
	case isSet(top["canary"]), isSet(top["bootstrapId"]),
		e.bucket == "users..bucket", e.bucket == "__usersbucket", strings.HasPrefix(e.bucket, "mpuShadowBucket"):
		return e, skipped
	case isSet(sent["isPHD"]) && name != "" && !hasVersion:
		e.placeholder = true
		return e, ""
	case isSet(sent["mdBucketModelVersion"]), isSet(sent["attributes"]), isSet(sent["isPHD"]), isSet(sent["deleted"]):
		return e, skipped
	}
	if version == "null" {
		e.version = ""
	}
	// The decoder turns a lone surrogate into U+FFFD, which no history sends otherwise.
	if !utf8.Valid(value) || strings.Contains(name, "\uFFFD") || name == "" {
		return e, parked
	}
	if !isPut {
		overhead := unpack(top["overheadFields"])
		if top["type"] != "del" || overhead == nil && top["overheadFields"] != nil {
			return e, parked
		}
		e.restore = text(overhead[restoreHeader])
		return e, ""
	}
	isEmpty := !slices.ContainsFunc(slices.Collect(maps.Values(sent)), func(v any) bool { return v != nil })
	own := text(sent["key"])
	isDocumentID := own != "" && (name == "\x7fM"+own || name == "\x7fV"+own)
	if isEmpty || isDocumentID || hasVersion && version == "" && sent["isNull"] != true {
		return e, parked
	}
	if sent = unwrapNumbers(sent); !wellFormed(sent) {
		return e, parked
	}
	e.metadata, e.restore = withDefaults(sent), text(sent[restoreHeader])
	if e.version != "" && e.version != sent["versionId"] || version == "null" && e.own() != "" {
		return e, parked
	}
	return e, ""
}

func unwrapNumbers(sent fields) fields {
	for name, value := range sent {
		for _, wrapper := range []string{"$numberInt", "$numberLong", "$numberDouble"} {
			if n, err := strconv.ParseFloat(text(object(value)[wrapper]), 64); err == nil && name != "tags" {
				sent[name] = n
			}
		}
	}
	return sent
}

func wellFormed(sent fields) bool {
	types := fields{"versionId": "", "content-md5": "", "content-length": 0.0, "isNull": false, "isDeleteMarker": false, "tags": fields{}}
	for name, value := range sent {
		if like, ok := types[name]; strings.Contains(name, "\x00") || ok && value != nil && reflect.TypeOf(value) != reflect.TypeOf(like) {
			return false
		}
	}
	return true
}

func withDefaults(sent fields) fields {
	doc := fields{"content-length": 0.0, "x-amz-version-id": "null", "x-amz-storage-class": "STANDARD", "location": nil}
	for _, name := range strings.Fields(`owner-display-name owner-id cache-control content-disposition content-encoding
		expires content-type content-md5 x-amz-server-version-id x-amz-server-side-encryption
		x-amz-server-side-encryption-aws-kms-key-id x-amz-server-side-encryption-customer-algorithm
		x-amz-website-redirect-location dataStoreName originOp`) {
		doc[name] = ""
	}
	doc = with(doc, sent)
	doc["tags"] = escapeTags(doc["tags"])
	if text(doc["creation-time"]) == "" && doc["last-modified"] != nil {
		doc["creation-time"] = doc["last-modified"]
	}
	version, _ := doc["md-model-version"].(float64)
	doc["md-model-version"] = max(version, 7)
	if key, ok := doc["location"].(string); ok {
		doc["location"] = []any{fields{"key": key}}
	}
	return doc
}

func escapeTags(tags any) fields {
	escaped := fields{}
	for name, value := range object(tags) {
		escaped[strings.ReplaceAll(strings.ReplaceAll(name, "$", "\uFF04"), ".", "\uFF0E")] = value
	}
	return escaped
}

var (
	twentyDigits = regexp.MustCompile(`^[0-9]{20}`)
	base62       = regexp.MustCompile(`^[0-9a-zA-Z]{32}$`)
)

// spell gives a version's public spelling, and "null" for none.
func spell(id string) (string, bool) {
	switch {
	case id == "":
		return "null", true
	case len(id) != 27 && (len(id) < 29 || !strings.HasSuffix(id, "?1")):
		return hex.EncodeToString([]byte(id)), true
	case !twentyDigits.MatchString(id):
		return "", false
	}
	first, _ := new(big.Int).SetString(id[:10], 10)
	second, _ := new(big.Int).SetString(id[10:20], 10)
	rest := fmt.Sprintf("%020s", new(big.Int).SetBytes([]byte(id[20:])).Text(62))
	return fmt.Sprintf("%06s%06s%s", first.Text(62), second.Text(62), rest[len(rest)-20:]), true
}

// readSpelling gives "" for a spelling that names no version.
func readSpelling(spelling string) string {
	if id, err := hex.DecodeString(spelling); err == nil && len(spelling) > 32 {
		return string(id)
	}
	if !base62.MatchString(spelling) {
		return ""
	}
	number := func(digits string) *big.Int { n, _ := new(big.Int).SetString(digits, 62); return n }
	id := fmt.Sprintf("%010d%010d%s", number(spelling[:6]), number(spelling[6:12]), number(spelling[12:]).Bytes())
	if len(id) != 27 && len(id) != 35 {
		return ""
	}
	return id
}
