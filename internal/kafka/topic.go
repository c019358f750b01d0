package kafka

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"mongo-processor/internal/when"
)

// The faults that waiting will not mend. Any other error from Topic is an outage.
var (
	// ErrNoTopic means that the brokers answered, and have no such topic.
	ErrNoTopic = errors.New("no such topic")
	// ErrRefused covers credentials, ACLs, certificates, and TLS on one side only.
	ErrRefused = errors.New("access refused")
)

const (
	answerWithin = 5 * time.Second
	// confirmations is how often a fault that could be a passing one must be seen:
	// a broker that is stopping also hangs up, and a new topic takes a moment to spread.
	confirmations = 3
	confirmPause  = 200 * time.Millisecond
)

// TopicInfo describes a topic that exists.
type TopicInfo struct {
	// ID is zero on brokers older than Kafka 2.8.
	ID [16]byte
	// Partitions are in ascending order.
	Partitions []int32
}

// Topic asks the brokers about a topic, and never creates it. It answers within
// five seconds; an error is one line, fit to show an operator.
func Topic(ctx context.Context, client *kgo.Client, name string) (TopicInfo, error) {
	limited, cancel := context.WithTimeout(ctx, answerWithin)
	defer cancel()

	var last error
	for seen := 1; ; seen++ {
		info, certain, err := describe(limited, client, name)
		switch {
		case err == nil:
			return info, nil
		case ctx.Err() != nil:
			return TopicInfo{}, fmt.Errorf("ask Kafka at %s about topic %q: %w", hostsOf(client), name, ctx.Err())
		case limited.Err() != nil && last != nil:
			return TopicInfo{}, last
		case certain || seen == confirmations:
			return TopicInfo{}, err
		}
		last = err
		_ = when.Sleep(limited, confirmPause) // the loop notices an end
	}
}

// describe asks once. certain says that asking again would tell no more.
func describe(ctx context.Context, client *kgo.Client, name string) (_ TopicInfo, certain bool, _ error) {
	login := loginOf(client)
	loginsBefore := login.attempts()
	response, err := anyAnswer(ctx, client, name)
	if err != nil {
		certain, err := explain(err, client, login.attempts() > loginsBefore)
		return TopicInfo{}, certain, err
	}
	if len(response.Topics) != 1 {
		return TopicInfo{}, false, fmt.Errorf("ask Kafka at %s about topic %q: it described %d topics", hostsOf(client), name, len(response.Topics))
	}

	topic := response.Topics[0]
	switch err := kerr.ErrorForCode(topic.ErrorCode); {
	case errors.Is(err, kerr.UnknownTopicOrPartition), errors.Is(err, kerr.InvalidTopicException):
		return TopicInfo{}, false, fmt.Errorf("%w %q on Kafka at %s: create it, or check its name and KAFKA_TOPIC_PREFIX", ErrNoTopic, name, hostsOf(client))
	case errors.Is(err, kerr.TopicAuthorizationFailed):
		return TopicInfo{}, true, refused(client, fmt.Sprintf("no ACL lets this user describe topic %q", name))
	case err != nil:
		return TopicInfo{}, false, fmt.Errorf("ask Kafka at %s about topic %q: %w", hostsOf(client), name, err)
	}
	info := TopicInfo{ID: topic.TopicID}
	for _, partition := range topic.Partitions {
		info.Partitions = append(info.Partitions, partition.Partition)
	}
	slices.Sort(info.Partitions)
	return info, true, nil
}

// anyAnswer asks all the seeds and known brokers at once, so that a silent one
// costs nothing. It goes past the client's retries, which would replace the real
// cause with a timeout. If all fail, one that was reached tells the most.
func anyAnswer(ctx context.Context, client *kgo.Client, name string) (*kmsg.MetadataResponse, error) {
	type answer struct {
		response *kmsg.MetadataResponse
		err      error
	}
	brokers := append(client.SeedBrokers(), client.DiscoveredBrokers()...)
	answers := make(chan answer, len(brokers))
	for _, broker := range brokers {
		go func() {
			// Cancelling a request closes a connection that others use, so the
			// slower ones are left their full time.
			ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), answerWithin+time.Second)
			defer cancel()
			request := kmsg.NewPtrMetadataRequest()
			request.AllowAutoTopicCreation = false
			request.Topics = []kmsg.MetadataRequestTopic{{Topic: &name}}
			response, err := request.RequestWith(ctx, broker)
			answers <- answer{response, err}
		}()
	}

	var fault error
	for range brokers {
		select {
		case a := <-answers:
			if a.err == nil {
				return a.response, nil
			}
			if fault == nil || isDial(fault) && !isDial(a.err) {
				fault = a.err
			}
		case <-ctx.Done():
			if fault == nil {
				fault = fmt.Errorf("no answer within %v", answerWithin)
			}
			return nil, fault
		}
	}
	return nil, fault
}

func isDial(err error) bool {
	op, ok := errors.AsType[*net.OpError](err)
	return ok && op.Op == "dial"
}

// explain sorts the failure of a connection into a refusal or an outage.
func explain(err error, client *kgo.Client, loginBegan bool) (certain bool, _ error) {
	who := "this user"
	if login := loginOf(client); login != nil {
		who = fmt.Sprintf("user %q with %s", login.user, login.Name())
	}
	op, _ := errors.AsType[*net.OpError](err)
	untrusted, _ := errors.AsType[*tls.CertificateVerificationError](err)
	misnamed, otherHost := errors.AsType[x509.HostnameError](err)
	_, notTLS := errors.AsType[tls.RecordHeaderError](err)
	hungUp := errors.Is(err, io.EOF)
	usesTLS, _ := client.OptValue(kgo.DialTLS).(bool)

	switch {
	case otherHost:
		return true, refused(client, fmt.Sprintf("the broker's certificate is for another host (%v); use a name that it lists, or set ssl.endpoint.identification.algorithm to none", misnamed))
	case untrusted != nil:
		return true, refused(client, fmt.Sprintf("the broker's certificate is not trusted (%v); check ssl.ca.location", untrusted.Err))
	case op != nil && op.Op == "remote error" && !strings.Contains(op.Err.Error(), "internal error"):
		return true, refused(client, fmt.Sprintf("the broker ended the TLS handshake (%v); check ssl.certificate.location and ssl.key.location", op.Err))
	case notTLS:
		return true, refused(client, "the broker does not speak TLS on this port; check security.protocol")
	case errors.Is(err, kerr.SaslAuthenticationFailed):
		return true, refused(client, "the credentials of "+who+" were rejected; check sasl.username and sasl.password")
	case errors.Is(err, kerr.UnsupportedSaslMechanism), errors.Is(err, kerr.IllegalSaslState):
		return true, refused(client, "the broker does not accept a login for "+who+" on this port; check sasl.mechanism and security.protocol")
	case hungUp && loginBegan:
		return false, refused(client, "the broker hung up on the credentials of "+who+"; check sasl.username, sasl.password and sasl.mechanism")
	case !usesTLS && strings.Contains(err.Error(), "tls alert"):
		return true, refused(client, "the broker wants TLS on this port; check security.protocol")
	case hungUp, op != nil && op.Op != "dial" && !op.Timeout():
		// A proxy in front of a broker that is down does the same, so it stays an outage.
		return false, fmt.Errorf("cannot reach Kafka at %s: the connection was closed at once; if the broker is up, check security.protocol (TLS, SASL) and the client certificate", hostsOf(client))
	default:
		return true, fmt.Errorf("cannot reach Kafka at %s: %w", hostsOf(client), err)
	}
}

func refused(client *kgo.Client, why string) error {
	return fmt.Errorf("%w on Kafka at %s: %s", ErrRefused, hostsOf(client), why)
}

func hostsOf(client *kgo.Client) string {
	seeds, _ := client.OptValue(kgo.SeedBrokers).([]string)
	return strings.Join(seeds, ",")
}
