package config

import (
	"strings"
	"testing"

	"mongo-processor/mode"
)

func TestAModeIsStatedByAKeyAVariableOrAFlag(t *testing.T) {
	flagged := from(t, minimal)
	flagged.Flags.Mode = "ingestion"
	for _, sources := range []Sources{flagged, patched(t, inProcessor("mode: ingestion")), from(t, minimal, "EXTENSIONS_MONGO_PROCESSOR_MODE=dr")} {
		equal(t, mustLoad(t, sources).ModeStated, true)
	}
	unstated := mustLoad(t, from(t, minimal, "EXTENSIONS_MONGO_PROCESSOR_MODE="))
	equal(t, unstated.ModeStated, false)
	equal(t, unstated.Mode, "ingestion")
}

func TestABlankModeIsRefusedWithTheListOfModes(t *testing.T) {
	problems := problemsOf(t, from(t, strings.Replace(minimal, "topic:", "mode: null, topic:", 1)), NeedAll)
	contains(t, (&Error{Problems: problems}).Error(), "is blank; it must be one of "+strings.Join(mode.Names(), ", "))
}

func TestOnlyAValueStatesTheRetention(t *testing.T) {
	for value, want := range map[string]bool{"72h": true, "0": true, "off": true, "OFF": true, `""`: false, "null": false} {
		equal(t, mustLoad(t, patched(t, inProcessor("history: {retention: "+value+"}"))).HistoryStated, want)
	}
}

func TestWhatAProgramSetsOnTheDefaultsCountsAsStated(t *testing.T) {
	equal(t, []bool{Default().ModeStated, Default().HistoryStated}, []bool{true, true})
}

func TestTheDefaultSiteIsTheMarkedOneOrTheOnlyOne(t *testing.T) {
	for sites, want := range map[string]string{
		"":                                    "",
		"{site: a}":                           "a",
		"{site: a}, {site: b}":                "",
		"{site: a}, {site: b, default: true}": "b",
		"{site: a, default: true}, {site: b, default: true}": "a",
	} {
		equal(t, mustLoad(t, patched(t, "{extensions: {replication: {destination: {bootstrapList: ["+sites+"]}}}}")).DefaultSite, want)
	}
}

func TestTheOptionsOfAModeAreRead(t *testing.T) {
	cfg := mustLoad(t, patched(t, inProcessor("mode: dr, replicationInfo: Legacy, protectLocked: false"), "EXTENSIONS_MONGO_PROCESSOR_DR_KEEP_ACL=true"))
	equal(t, []bool{cfg.LegacyReplicationInfo, cfg.KeepACL}, []bool{true, true})
	equal(t, cfg.ProtectLocked, new(false))
	equal(t, mustLoad(t, from(t, minimal)).ProtectLocked, nil)
}

func TestASourceNeedsNeitherAGroupNorASink(t *testing.T) {
	const needs = NeedTopic | NeedKafka | NeedSource
	sources := Sources{
		Flags:   Flags{Brokers: "kafka", Topic: "entries"},
		Environ: []string{"EXTENSIONS_MONGO_PROCESSOR_SOURCE_URI=mongodb://reader:" + secret + "@variable:1"},
	}
	for _, c := range []struct{ flag, want string }{{"", "variable:1/metadata"}, {"mongodb://flag:1/other", "flag:1/other"}} {
		sources.Flags.Source = c.flag
		cfg, err := Load(sources, needs)
		if err != nil {
			t.Fatal(err)
		}
		equal(t, cfg.Source.String(), c.want)
		var described strings.Builder
		equal(t, cfg.Describe(&described), nil)
		equal(t, strings.Contains(described.String(), secret), false)
	}
}

func TestABadSourceStopsOnlyTheCommandsThatReadIt(t *testing.T) {
	sources := patched(t, inProcessor(`source: {uri: "reader:`+secret+`@db"}`))
	equal(t, mustLoad(t, sources).Source, nil)
	equal(t, pathsOf(problemsOf(t, sources, NeedSourceIfGiven)), []string{"source.uri"})
	if _, err := Load(from(t, minimal), NeedSourceIfGiven); err != nil {
		t.Error(err)
	}
}
