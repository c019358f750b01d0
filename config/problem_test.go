package config

import (
	"fmt"
	"strings"
	"testing"

	"mongo-processor/mode"
)

func TestEveryProblemIsReportedAtOnceWithItsValueAndOrigin(t *testing.T) {
	_, err := Load(from(t, `kafka:
  hots: kafka:9092
extensions:
  mongoProcessor:
    mode: backup
    topic: two words
    groupID: workers
    mongodb: {}
`, "LIVENESS_PROBE_PORT=http"), NeedAll)
	if err == nil {
		t.Fatal("it loaded")
	}
	equal(t, strings.Split(err.Error(), "\n  "), []string{
		"invalid configuration, 6 problems:",
		`extensions.mongoProcessor.groupID (from line 7): unknown key; did you mean "groupId"?`,
		"extensions.mongoProcessor.groupId: is required: set it in the file, or with EXTENSIONS_MONGO_PROCESSOR_GROUP_ID or --group",
		`extensions.mongoProcessor.mode = "backup" (from line 5): must be one of ` + strings.Join(mode.Names(), ", "),
		`extensions.mongoProcessor.probeServer.port = "http" (from LIVENESS_PROBE_PORT): must be a number, with no unit or thousands separator`,
		`extensions.mongoProcessor.topic = "two words" (from line 6): ` + topicRule,
		`kafka.hosts: is required: set it in the file, or with KAFKA_HOSTS or --brokers; is "hots" a misspelling of kafka.hosts?`,
	})
}

func TestABadSettingIsOneProblemThatSaysWhatIsAllowed(t *testing.T) {
	probe := func(settings string) string { return inProcessor("circuitBreaker: {probes: [{" + settings + "}]}") }
	const login = "security.protocol: sasl_plaintext, sasl.username: u, "
	for _, c := range []struct{ patch, path, says string }{
		{inProcessor(`mode: ""`), "mode", strings.Join(mode.Names(), ", ")},
		{inProcessor("replicationInfo: old"), "replicationInfo", "current, legacy"},
		{inProcessor("protectLocked: maybe"), "protectLocked", "true or false"},
		{inProcessor("auth: {type: service}"), "auth.account", "required for the type service"},
		{inProcessor("auth: {type: root}"), "auth.type", "service, account, assumeRole, none"},
		{inProcessor("topic: [a, b]"), "topic", "single value, not a list"},
		{inProcessor(`topic: "a\e[2J"`), "topic", `"a\x1b[2J"`},
		{inProcessor("feedbackTopic: entries"), "feedbackTopic", "must differ from extensions.mongoProcessor.topic"},
		{"{metrics: {topic: entries}}", "metrics.topic", "must differ"},
		{inProcessor("colour: red"), "colour", "the keys here are mode, topic"},
		{inProcessor("batch: {maxEntries: 0}"), "batch.maxEntries", "at least 1"},
		{inProcessor("batch: {maxEntries: 1.5}"), "batch.maxEntries", "whole number"},
		{inProcessor("batch: {maxBytes: 1e30}"), "batch.maxBytes", "at most"},
		{inProcessor("history: {retention: 30}"), "history.retention", "72h or 30d"},
		{inProcessor("history: {retention: -1h}"), "history.retention", "72h or 30d"},
		{inProcessor("probeServer: {port: 70000}"), "probeServer.port", "at most 65535"},
		{inProcessor(`probeServer: {bindAddress: "a:1"}`), "probeServer.bindAddress", "with no port"},
		{inProcessor("retry: {backoff: {min: 9, max: 8}}"), "retry.backoff.max", "at least min"},
		{inProcessor("retry: {backoff: {jitter: NaN}}"), "retry.backoff.jitter", "must be a number"},
		{inProcessor("locationsFile: absent.json"), "locationsFile", "no such file"},
		{"{log: {logLevel: loud}}", "log.logLevel", "trace, debug"},
		{"{extensions: {replication: {destination: {bootstrapList: [{type: gcp}]}}}}", bootstrapListPath + "[0].site", "required"},

		{inProcessor("mongodb: null"), "mongodb", "queuePopulator.mongo"},
		{inProcessor(`mongodb: "mongodb://u:hunter2@db"`), "mongodb", "must be a map"},
		{inProcessor(`mongodb: {replicaSetHosts: "mongodb://u:hunter2@db"}`), "mongodb.replicaSetHosts", `goes in "uri"`},
		{inProcessor(`mongodb: {uri: "mongodb://u:hunter2@db/?w=0"}`), "mongodb.uri", "unacknowledged"},
		{inProcessor(`mongodb: {uri: "mongodb://db", replicaSetHosts: other}`), "mongodb.replicaSetHosts", `beside "uri"`},
		{inProcessor(`mongodb: {uri: "mongodb://db/one", database: two}`), "mongodb.database", `beside "uri"`},
		{inProcessor("mongodb: {writeConcern: 0}"), "mongodb.writeConcern", "unacknowledged"},
		{inProcessor("mongodb: {database: a.b}"), "mongodb.database", "database name"},
		{inProcessor(`mongodb: {shardCollections: "true", replicaSet: rs0}`), "mongodb.shardCollections", "mongos"},
		{inProcessor("mongodb: {shardCollections: maybe}"), "mongodb.shardCollections", "true or false"},
		{inProcessor("mongodb: {authCredentials: hunter2}"), "mongodb.authCredentials", "must be a map"},
		{inProcessor("mongodb: {authCredentials: {password: hunter2}}"), "mongodb.authCredentials.username", "required"},
		{inProcessor("mongodb: {authCredentials: {pasword: hunter2}}"), "mongodb.authCredentials.pasword", `did you mean "password"`},
		{inProcessor("mongodb: {authCredentials: {password:hunter2: x}}"), "mongodb.authCredentials.password:…", "unknown key"},

		{`{kafka: {hosts: "a:99999"}}`, "kafka.hosts", "1 to 65535"},
		{`{kafka: {hosts: " , "}}`, "kafka.hosts", "required"},
		{`{kafka: {hosts: "ssl://a:1"}}`, "kafka.hosts", "security.protocol"},
		{"{kafka: {requiredAcks: 2}}", "kafka.requiredAcks", "-1, all, 0, 1"},
		{inConsumer("ssl.key.password: hunter2"), "kafka.consumerParams.ssl.key.password", "not supported"},
		{inConsumer("sasl: {password: hunter2}"), "kafka.consumerParams.sasl", "not supported"},
		{inConsumer(login + "sasl.password: hunter2"), "kafka.consumerParams.sasl.mechanism", "PLAIN, SCRAM"},
		{inConsumer(login + "sasl.mechanism: PLAIN"), "kafka.consumerParams.sasl.password", "required"},
		{inConsumer(login + "sasl.password: hunter2, sasl.mechanism: GSSAPI"), "kafka.consumerParams.sasl.mechanism", "scram-sha-512"},
		{inConsumer(`security.protocol: ssl, ssl.ca.location: "-----BEGIN hunter2"`), "kafka.consumerParams.ssl.ca.location", "no such file"},
		{inConsumer("ssl.certificate.location: client.pem"), "kafka.consumerParams.ssl.key.location", "required"},
		{inConsumer("heartbeat.interval.ms: 50000"), "kafka.consumerParams.heartbeat.interval.ms", "less than session"},

		{probe("type: ping"), "circuitBreaker.probes[0].type", "prometheusQuery, kafkaConsumerLag, noop"},
		{probe("type: noop"), "circuitBreaker.probes[0].returnConstantValue", "required"},
		{probe("type: prometheusQuery, query: up, threshold: 0"), "circuitBreaker.probes[0].prometheus.endpoint", "required"},
		{probe("type: prometheusQuery, query: up, threshold: 1, prometheus: {endpoint: hunter2}"), "circuitBreaker.probes[0].prometheus.endpoint", "http://"},
		{probe(`type: kafkaConsumerLag, consumerGroupName: g, prometheus: {endpoint: "http://p"}`), "circuitBreaker.probes[0].wantTotalLagLessThan", "required"},

		{`{"password": "hunter2",}`, overridesVariable, "remove the comma"},
		{"hunter2", overridesVariable, "map of settings"},
	} {
		t.Run(c.path, func(t *testing.T) {
			problems := problemsOf(t, patched(t, c.patch), NeedAll)
			equal(t, pathsOf(problems), []string{c.path})
			contains(t, problems[0].String(), c.says)
		})
	}
}

func TestABlankModeIsNotTakenForIngestion(t *testing.T) {
	sources := from(t, strings.Replace(minimal, "topic:", "mode: , topic:", 1))
	equal(t, pathsOf(problemsOf(t, sources, NeedAll)), []string{"mode"})
	sources.Flags.Mode = "ingestion"
	equal(t, mustLoad(t, sources).Mode, "ingestion")
}

func TestAPrefixMustLeaveTheTopicLegal(t *testing.T) {
	contains(t, problemsOf(t, from(t, minimal, "KAFKA_TOPIC_PREFIX=a/"), NeedAll)[0].Message, `KAFKA_TOPIC_PREFIX "a/"`)
}

func TestAFileThatCannotBeReadIsTheOnlyProblem(t *testing.T) {
	equal(t, problemsOf(t, Sources{File: "absent.yaml"}, NeedAll),
		[]Problem{{Path: "absent.yaml", Message: "cannot be read: no such file or directory"}})
}

func TestACommandIsAskedOnlyForWhatItUses(t *testing.T) {
	sources := from(t, inProcessor("mode: backup, locationsFile: absent, probeServer: {port: x}"))
	for needs, want := range map[Needs][]string{
		NeedSink:     {"mongodb"},
		NeedNames:    {"groupId", "topic"},
		NeedTopic:    {"topic"},
		NeedSource:   {"source.uri"},
		NeedKafka:    {"kafka.hosts"},
		NeedPipeline: {"locationsFile", "mode"},
		NeedService:  {"probeServer.port"},
	} {
		equal(t, pathsOf(problemsOf(t, sources, needs)), want)
	}
	sources.Flags.MongoDB = "mongodb://db"
	if _, err := Load(sources, NeedSink); err != nil {
		t.Error(err)
	}
}

func TestAMisspeltSinkNeverFallsBackToAnotherDatabase(t *testing.T) {
	sources := from(t, inProcessor("mongo: {replicaSetHosts: sink}"), "MONGODB_HOSTS=production")
	contains(t, problemsOf(t, sources, NeedSink)[0].Message, `did you mean "mongodb"?`)
}

func TestAValueOfTheWrongShapeOrSizeIsToldWhatIsAllowed(t *testing.T) {
	const login = "security.protocol: sasl_plaintext, sasl.mechanism: PLAIN, sasl.password: p"
	for patch, want := range map[string]string{
		inProcessor("circuitBreaker: {probes: 3}"):                               "must be a list, not a number",
		inProcessor("concurrency: 0"):                                            "must be more than 0",
		inProcessor("mongodb: {writeConcern: -1}"):                               "must be majority, a number of members",
		"{kafka: {hosts: [{host: a}]}}":                                          "must be host:port, or a list of them, not a map",
		inConsumer("client.id: " + strings.Repeat("x", 300)):                     "must be at most 256 characters long",
		inConsumer(login):                                                        "sasl.username: is required",
		inConsumer(login + ", sasl.username: u, sasl.mechanisms: SCRAM-SHA-256"): "is another name for sasl.mechanism",
	} {
		contains(t, fmt.Sprint(problemsOf(t, patched(t, patch), NeedAll)), want)
	}
}

func TestEachSpellingOfRequiredAcksIsObeyed(t *testing.T) {
	for given, want := range map[string]int{"0": 0, "1": 1, "-1": -1, "all": -1} {
		equal(t, mustLoad(t, patched(t, "{kafka: {requiredAcks: "+given+"}}")).Kafka.RequiredAcks, want)
	}
}
