package e2e

import (
	"net/url"
	"strings"
	"testing"

	"mongo-processor/internal/lab/testenv"
)

func wantNoSecret(t *testing.T, text string, secrets ...string) {
	t.Helper()
	for _, secret := range secrets {
		if strings.Contains(text, secret) {
			t.Errorf("a secret was printed:\n%s", text)
		}
	}
}

// wantTurnedAway runs each command that connects to the URI, which must give one line and exit 1.
func (s *site) wantTurnedAway(uri, message string, secrets ...string) {
	s.t.Helper()
	s.set(`"mongodb": {"uri": ` + s.quote(uri) + `}, "log": {"logLevel": "trace"}`)
	for _, p := range []*testenv.Process{s.start("run"), s.start("check", "--connect")} {
		if status := p.Wait(patience); status != 1 || strings.Count(p.Stderr(), "\n") != 1 {
			s.t.Errorf("exit status %d, want 1 with one line:\n%s", status, p.Stderr())
		}
		wantText(s.t, p.Stderr(), "MongoDB at "+s.db.Addr(), message)
		wantNoSecret(s.t, p.Output(), secrets...)
	}
}

func TestItWorksAsAPlainReadWriteUserAndKeepsThePasswordSecret(t *testing.T) {
	t.Parallel()
	s := newSiteOn(t, testenv.WithAuth(t), testenv.Kafka(t, 1))
	s.set(`"history": {"retention": "1h"}`)
	s.wantEveryKindOfWorkDone()
	wantNoSecret(t, s.run(0, "check", "--connect").Output(), s.db.Password)
	s.wantLocksFreedAtTakeover()

	const wrong = "not-the-password"
	s.wantTurnedAway(strings.Replace(s.db.URI, s.db.Password, wrong, 1), "authentication failed", wrong)
	s.wantTurnedAway(strings.Replace(s.db.URI, s.db.User+":"+s.db.Password+"@", "", 1), "readWrite role")
}

func TestItWorksOverTLSAndNamesACertificateThatIsNotTrusted(t *testing.T) {
	t.Parallel()
	s := newSiteOn(t, testenv.TLS(t), testenv.Kafka(t, 1))
	s.send(0, photo("a", 1).Put())
	s.catchUp()
	s.awaitCount("photos", 2)

	ours, strangers := s.db.Certificates, testenv.NewCertificates(t)
	swap := func(file, other string) string {
		return strings.Replace(s.db.URI, url.QueryEscape(file), url.QueryEscape(other), 1)
	}
	s.wantTurnedAway(swap(ours.CAFile, strangers.CAFile), "its certificate is not trusted", "PRIVATE KEY")
	s.wantTurnedAway(swap(ours.ClientCombinedFile, strangers.ClientCombinedFile), "tlsCertificateKeyFile", "PRIVATE KEY")
}
