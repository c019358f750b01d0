package config

import (
	"strings"
	"testing"

	"go.mongodb.org/mongo-driver/v2/mongo/options"
	"go.mongodb.org/mongo-driver/v2/mongo/readpref"
)

func TestAURIGivesItsDatabaseAndWriteConcernOrTheDefaults(t *testing.T) {
	for uri, want := range map[string]string{
		"mongodb://a:1":                        "a:1/metadata majority",
		"mongodb://u:hunter2@a:1,b:2/sink?w=2": "a:1,b:2/sink 2",
		"mongodb://a/?replicaSet=rs0\n":        "a/metadata majority",
		// No such name exists, so a lookup would fail.
		"mongodb+srv://u:hunter2@db.cluster.invalid/sink?srvMaxHosts=2&w=dc": "db.cluster.invalid/sink dc",
	} {
		m, err := ParseMongoURI(uri)
		if err != nil {
			t.Fatal(err)
		}
		equal(t, m.String()+" "+m.WriteConcern, want)
	}
}

func TestABadURIIsExplainedWithoutItsPassword(t *testing.T) {
	for uri, want := range map[string]string{
		"u:hunter2@db":                                 "starts with mongodb://",
		"mongodb://u:x@hunter2@db":                     "%40",
		"mongodb://u:hunter2/x@db":                     "%2F",
		"mongodb://u:x:hunter2@db":                     "unescaped colon",
		"mongodb://u:hunter2%zz@db":                    "%25",
		"mongodb://u:hunter2":                          "port must be an integer",
		"mongodb://u:hunter2@db/?w=0":                  "unacknowledged",
		"mongodb://u:hunter2@db/a.b":                   "database name",
		"mongodb://db/?connectTimeoutMS=hunter2":       "connectTimeoutMS",
		"mongodb://u:hunter2@db/?tlsCAFile=nowhere":    "no such file",
		"mongodb+srv://u:hunter2@db.cluster.invalid:1": "no port",
	} {
		_, err := ParseMongoURI(uri)
		if err == nil || strings.Contains(err.Error(), secret) {
			t.Fatalf("%s: got %v", uri, err)
		}
		contains(t, err.Error(), want)
	}
}

func TestClientOptionsReadFromThePrimaryAndKeepTheWriteConcern(t *testing.T) {
	m, err := ParseMongoURI("mongodb://db/?w=2&journal=true&readPreference=secondary")
	if err != nil {
		t.Fatal(err)
	}
	opts := m.ClientOptions()
	equal(t, opts.ReadPreference.Mode(), readpref.PrimaryMode)
	equal(t, opts.WriteConcern.W, any(2))
	equal(t, *opts.WriteConcern.Journal, true)

	opts = MongoDB{Hosts: []string{"a:1"}, ReplicaSet: "rs0", Username: "u", Password: "p@/"}.ClientOptions()
	equal(t, opts.Hosts, []string{"a:1"})
	equal(t, *opts.ReplicaSet, "rs0")
	equal(t, *opts.Auth, options.Credential{AuthSource: "admin", Username: "u", Password: "p@/"})
	equal(t, opts.WriteConcern.W, any("majority"))
}
