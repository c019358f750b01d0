package config

import "testing"

func TestThePropertiesThatRelaxTLSReachBothClients(t *testing.T) {
	const ssl = "security.protocol: ssl, "
	for properties, want := range map[string]KafkaSecurity{
		ssl + "ssl.endpoint.identification.algorithm: HTTPS, enable.ssl.certificate.verification: true": {TLS: true},
		ssl + "ssl.endpoint.identification.algorithm: none":                                             {TLS: true, AnyHostName: true},
		ssl + `enable.ssl.certificate.verification: "false"`:                                            {TLS: true, AnyCertificate: true},
		"enable.ssl.certificate.verification: false":                                                    {},
	} {
		cfg := mustLoad(t, patched(t, inConsumer(properties)))
		equal(t, []KafkaSecurity{cfg.Kafka.Consumer.Security, cfg.Kafka.Producer.Security}, []KafkaSecurity{want, want})
		equal(t, len(cfg.Warnings) == 1, want.AnyCertificate)
	}
}

func TestAProducerThatOnlyRelaxesTLSStillSharesTheConsumersSecurity(t *testing.T) {
	k := mustLoad(t, patched(t, "{kafka: {consumerParams: {security.protocol: ssl}, producerParams: {ssl.endpoint.identification.algorithm: none}}}")).Kafka
	equal(t, []KafkaSecurity{k.Consumer.Security, k.Producer.Security}, []KafkaSecurity{{TLS: true}, {TLS: true, AnyHostName: true}})
}
