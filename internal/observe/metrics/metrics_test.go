package metrics_test

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"mongo-processor/internal/observe/metrics"
)

func noLag() metrics.Lag { return metrics.Lag{} }
func noErrors() int      { return 0 }

func scrape(t *testing.T, m *metrics.Metrics) string {
	t.Helper()
	response := httptest.NewRecorder()
	m.Handler().ServeHTTP(response, httptest.NewRequestWithContext(t.Context(), http.MethodGet, "/metrics", nil))
	return response.Body.String()
}

func wantSeries(t *testing.T, m *metrics.Metrics, series ...string) {
	t.Helper()
	text := scrape(t, m)
	for _, line := range series {
		if !strings.Contains(text, "\n"+line+"\n") {
			t.Errorf("missing %s", line)
		}
	}
}

func TestBackbeatsSeriesExistFromTheStart(t *testing.T) {
	series := []string{
		`s3_ingestion_kafka_messages_pulled_total 0`,
		`s3_ingestion_kafka_consume_status_total{origin="ingestion",status="error"} 0`,
		`s3_circuit_breaker{type="mongo_queue_processor"} 0`,
		`s3_ingestion_mongo_processed_elapsed_seconds_count{status="error"} 0`,
	}
	for le := range strings.FieldsSeq("0.005 0.01 0.025 0.05 0.1 0.25 0.5 0.75 1 5 10 +Inf") {
		series = append(series, `s3_ingestion_mongo_processed_elapsed_seconds_bucket{status="success",le="`+le+`"} 0`)
	}
	wantSeries(t, metrics.New(noLag, noErrors), series...)
}

func TestEachMethodMovesItsSeries(t *testing.T) {
	m := metrics.New(noLag, func() int { return 3 })
	m.Pulled(3)
	m.Processed(metrics.Written, time.Second)
	m.Processed(metrics.Duplicate, time.Second)
	m.Processed(metrics.Parked, 4*time.Second)
	m.Waiting()
	m.ConsumeError()
	m.BreakerState(2)
	m.Batch(3, 2*time.Second)
	m.Retry(metrics.Outage)
	m.SetParked(5, 6)
	m.SetOutbox(7)
	m.SetPartitions(8)
	m.SetPaused(true)
	m.SetReady(false)
	m.SetLastApplied(time.UnixMilli(9500))
	m.SetLastApplied(time.UnixMilli(1000))
	wantSeries(t, m,
		`s3_ingestion_kafka_messages_pulled_total 3`,
		`s3_ingestion_mongo_processed_elapsed_seconds_count{status="success"} 2`,
		`s3_ingestion_mongo_processed_elapsed_seconds_sum{status="error"} 4`,
		`s3_ingestion_kafka_consume_status_total{origin="ingestion",status="error"} 1`,
		`s3_circuit_breaker{type="mongo_queue_processor"} 2`,
		`mongo_processor_entries_total{outcome="written"} 1`,
		`mongo_processor_entries_total{outcome="deleted"} 0`,
		`mongo_processor_entries_total{outcome="parked"} 2`,
		`s3_ingestion_mongo_processed_elapsed_seconds_count{status="error"} 1`,
		`s3_circuit_breaker_errors_count 3`,
		`mongo_processor_batch_entries_sum 3`,
		`mongo_processor_batch_duration_seconds_sum 2`,
		`mongo_processor_retries_total{reason="conflict"} 0`,
		`mongo_processor_retries_total{reason="outage"} 1`,
		`mongo_processor_parked_entries 5`,
		`mongo_processor_waiting_entries 6`,
		`mongo_processor_outbox_records 7`,
		`mongo_processor_owned_partitions 8`,
		`mongo_processor_paused 1`,
		`mongo_processor_ready 0`,
		`mongo_processor_last_applied_timestamp_seconds 9.5`,
	)
}

func TestLagIsMeasuredAtEachScrape(t *testing.T) {
	var lag metrics.Lag
	m := metrics.New(func() metrics.Lag { return lag }, noErrors)
	wantSeries(t, m, "mongo_processor_lag_seconds 0")
	lag = metrics.Lag{Seconds: 12, Entries: 40, RetentionUsed: 0.25}
	wantSeries(t, m, "mongo_processor_lag_seconds 12", "mongo_processor_lag_entries 40", "mongo_processor_retention_used_ratio 0.25")
	lag = metrics.Lag{Seconds: -1, RetentionUsed: 3}
	wantSeries(t, m, "mongo_processor_lag_seconds 0", "mongo_processor_retention_used_ratio 1")
}

func TestCountingAnEntryAllocatesNothing(t *testing.T) {
	m := metrics.New(noLag, noErrors)
	if n := testing.AllocsPerRun(100, func() { m.Processed(metrics.Written, time.Millisecond) }); n > 0 {
		t.Errorf("%v allocations an entry", n)
	}
}
