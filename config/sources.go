package config

// Sources are where settings come from. From lowest to highest: the file, the
// variables, the merge patch in BACKBEAT_CONFIG_OVERRIDES, the flags.
type Sources struct {
	// File is the value of --config. If it is empty, the file is
	// $BACKBEAT_CONFIG_FILE, else conf/config.json if that exists.
	File  string
	Flags Flags
	// Environ holds the variables, as os.Environ returns them.
	Environ []string
}

// Flags are the command-line settings. An empty one is unset.
type Flags struct {
	Mode    string
	Brokers string
	Topic   string
	Group   string
	// MongoDB is a URI, and replaces the file's whole mongodb block.
	MongoDB   string
	Locations string
	// Source is the URI of production's database.
	Source string
}

// Needs is the set of settings that a command uses. Load requires and
// validates those only.
type Needs uint

// The groups of settings.
const (
	// NeedSink is MongoDB.
	NeedSink Needs = 1 << iota
	// NeedNames is Topic, GroupID and FeedbackTopic.
	NeedNames
	// NeedKafka is Kafka.
	NeedKafka
	// NeedPipeline is Mode and its options, Account, Locations, Sites, Batch and HistoryRetention.
	NeedPipeline
	// NeedService is ProbeServer, LogLevel, Backoff, CircuitBreaker and MetricsTopic.
	NeedService
	// NeedTopic is Topic without the rest of NeedNames.
	NeedTopic
	// NeedSource is Source, which is then never nil.
	NeedSource
	// NeedSourceIfGiven is Source, for a command that can do without one.
	NeedSourceIfGiven

	// NeedAll is what "run" uses.
	NeedAll = NeedSink | NeedNames | NeedKafka | NeedPipeline | NeedService
)
