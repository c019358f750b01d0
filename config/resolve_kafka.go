package config

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"strings"
)

func (l *loader) resolveKafka(given *kafkaSection, k *Kafka) {
	k.Site = given.Site
	k.Compression = cmp.Or(string(given.Compression), k.Compression)
	k.MaxRequestSize = valueOr(given.MaxRequestSize, k.MaxRequestSize)
	switch given.RequiredAcks {
	case "0":
		k.RequiredAcks = 0
	case "1":
		k.RequiredAcks = 1
	}

	l.resolveClient(&given.Consumer, "kafka.consumerParams.", &k.Consumer)
	l.resolveClient(&given.Producer, "kafka.producerParams.", &k.Producer)
	// Both clients dial the same listeners, so one security block can serve both.
	if !given.Producer.saysSecurity() {
		k.Producer.Security = k.Consumer.Security
		l.resolveVerification(&given.Producer, "kafka.producerParams.", &k.Producer.Security)
	}
	if len(l.ignoredProperties) > 0 {
		l.warn("kafka", "these librdkafka properties are ignored: "+strings.Join(l.ignoredProperties, ", "))
	}

	protocol := cmp.Or(string(given.Consumer.Protocol), "plaintext")
	for _, host := range given.Hosts {
		scheme := listenerScheme.FindString(host)
		if scheme != "" && !strings.EqualFold(scheme, protocol+"://") {
			l.refuse("kafka.hosts", "names a protocol, so kafka.consumerParams must give the same security.protocol")
		}
		k.Hosts = append(k.Hosts, withPort(strings.TrimPrefix(host, scheme), "9092"))
	}
}

func (c *clientSection) saysTLS() bool { return c.CA != "" || c.Certificate != "" || c.Key != "" }

func (c *clientSection) saysSASL() bool {
	return c.Mechanism != "" || c.Mechanisms != "" || c.Username != "" || c.Password != ""
}

func (c *clientSection) saysSecurity() bool { return c.Protocol != "" || c.saysTLS() || c.saysSASL() }

func (l *loader) resolveClient(given *clientSection, prefix string, client *KafkaClient) {
	client.ClientID = cmp.Or(given.ClientID, client.ClientID)
	client.InstanceID = given.InstanceID
	client.SessionTimeout = given.Session.or(client.SessionTimeout)
	client.HeartbeatInterval = given.Heartbeat.or(min(client.HeartbeatInterval, client.SessionTimeout/3))
	if client.HeartbeatInterval >= client.SessionTimeout && l.sound(prefix+"session.timeout.ms") {
		l.refuse(prefix+"heartbeat.interval.ms", fmt.Sprintf("must be less than session.timeout.ms, which is %d", client.SessionTimeout.Milliseconds()))
	}

	protocol := string(given.Protocol)
	if strings.HasSuffix(protocol, "ssl") {
		l.resolveTLS(given, prefix, &client.Security)
	} else if given.saysTLS() {
		l.warn(prefix+"security.protocol", "is not ssl or sasl_ssl, so the ssl. properties are ignored and nothing is encrypted")
	}
	if strings.HasPrefix(protocol, "sasl_") {
		l.resolveSASL(given, prefix, &client.Security)
	} else if given.saysSASL() {
		l.warn(prefix+"security.protocol", "is not sasl_plaintext or sasl_ssl, so the sasl. properties are ignored")
	}
}

func (l *loader) resolveTLS(given *clientSection, prefix string, security *KafkaSecurity) {
	readable := func(key, file string) string {
		if file == "" {
			return ""
		}
		if f, err := os.Open(file); err != nil {
			// The key itself may have been pasted in place of its path.
			l.hidden[prefix+key] = strings.Contains(file, "-----") || strings.Contains(file, "\n")
			l.refuse(prefix+key, "must be the path of a readable PEM file: "+errors.Unwrap(err).Error())
		} else {
			_ = f.Close()
		}
		return file
	}
	security.TLS = true
	// "probe" is librdkafka's word for the system's authorities.
	if given.CA != "probe" {
		security.CAFile = readable("ssl.ca.location", given.CA)
	}
	security.CertificateFile = readable("ssl.certificate.location", given.Certificate)
	security.KeyFile = readable("ssl.key.location", given.Key)
	l.resolveVerification(given, prefix, security)
}

// resolveVerification changes only what the properties state.
func (l *loader) resolveVerification(given *clientSection, prefix string, security *KafkaSecurity) {
	if !security.TLS {
		return
	}
	if given.HostCheck != "" {
		security.AnyHostName = given.HostCheck == "none"
	}
	if given.Verify != nil {
		if security.AnyCertificate = !*given.Verify; security.AnyCertificate {
			l.warn(prefix+"enable.ssl.certificate.verification", "is false, so any server can pass for a broker")
		}
	}
}

func (l *loader) resolveSASL(given *clientSection, prefix string, security *KafkaSecurity) {
	security.Mechanism = strings.ToUpper(string(cmp.Or(given.Mechanism, given.Mechanisms)))
	security.Username, security.Password = given.Username, given.Password

	needed := "is required with security.protocol " + string(given.Protocol)
	if security.Mechanism == "" {
		l.refuse(prefix+"sasl.mechanism", needed+": PLAIN, SCRAM-SHA-256 or SCRAM-SHA-512")
	}
	if given.Mechanism != "" && given.Mechanisms != "" && given.Mechanism != given.Mechanisms {
		l.refuse(prefix+"sasl.mechanisms", "is another name for sasl.mechanism, which says otherwise; keep one")
	}
	if given.Username == "" {
		l.refuse(prefix+"sasl.username", needed)
	}
	if given.Password == "" {
		l.refuse(prefix+"sasl.password", needed)
	}
}
