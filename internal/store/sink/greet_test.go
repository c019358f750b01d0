package sink_test

import (
	"strings"
	"testing"

	"mongo-processor/config"
	"mongo-processor/internal/lab/testenv"
	"mongo-processor/internal/store/sink"
)

func TestAServerThatAnswersAndThenHangsUpIsAnOutage(t *testing.T) {
	t.Parallel()
	for name, db := range map[string]*testenv.Database{"plain": testenv.MongoDB(t), "TLS": testenv.TLS(t)} {
		cfg, err := config.ParseMongoURI(db.URI)
		if err != nil {
			t.Fatal(err)
		}
		outage := db.FailPoint(t, testenv.Failure{Commands: []string{"find"}, Namespace: db.Name + "." + sink.Metastore, CloseConnection: true})
		_, err = sink.Connect(t.Context(), cfg, "test")
		outage.Off()
		if err == nil || sink.IsRefusal(err) || !strings.HasPrefix(err.Error(), "cannot reach MongoDB") || strings.Contains(err.Error(), "tls") {
			t.Errorf("%s: want an outage that does not blame TLS, got %v", name, err)
		}
	}
}
