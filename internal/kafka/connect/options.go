// Package connect turns Kafka settings into client options, and a failure to
// connect into one line that says what to change.
package connect

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tarry/tarry/internal/config"
	"github.com/tarry/tarry/internal/kafka"
)

const dialTimeout = 15 * time.Second

// Options returns what every client of the cluster needs. Call it once and share
// the result, so that the clients share one OAuth token; appending to it is safe.
func Options(k config.Kafka) ([]kgo.Opt, error) {
	codec, err := compression(k.Compression)
	if err != nil {
		return nil, err
	}
	// A client with no compressor writes to the list of codecs that it is given, which these share.
	compressor, err := kafka.NewCompressor(codec)
	if err != nil {
		return nil, err
	}
	opts := []kgo.Opt{
		kgo.SeedBrokers(k.Brokers...),
		kgo.DialTimeout(dialTimeout),
		kgo.WithCompressor(compressor),
		kgo.ProducerBatchCompression(codec), // for kafka.NewProducer, which has a compressor of its own
	}
	if k.TLS.On() {
		cfg, err := tlsConfig(k.TLS)
		if err != nil {
			return nil, refusal(err)
		}
		opts = append(opts, kgo.DialTLSConfig(cfg))
	}
	if k.SASL.Mechanism != "" {
		m, err := mechanism(k.SASL)
		if err != nil {
			return nil, err
		}
		opts = append(opts, kgo.SASL(m))
	}
	return slices.Clip(opts), nil
}

func compression(name string) (kgo.CompressionCodec, error) {
	switch name {
	case "snappy":
		return kgo.SnappyCompression(), nil
	case "none", "":
		return kgo.NoCompression(), nil
	case "gzip":
		return kgo.GzipCompression(), nil
	case "lz4":
		return kgo.Lz4Compression(), nil
	case "zstd":
		return kgo.ZstdCompression(), nil
	}
	return kgo.CompressionCodec{}, refusal(fmt.Errorf("kafka.compression: unknown value %q", name))
}

func tlsConfig(t config.TLS) (*tls.Config, error) {
	cfg := &tls.Config{
		MinVersion:         tls.VersionTLS12,
		ServerName:         t.ServerName,
		InsecureSkipVerify: t.InsecureSkipVerify,
	}
	if t.CAFile != "" {
		pem, err := os.ReadFile(t.CAFile)
		if err != nil {
			return nil, fmt.Errorf("kafka.tls.ca_file: %w", err)
		}
		cfg.RootCAs = x509.NewCertPool()
		if !cfg.RootCAs.AppendCertsFromPEM(pem) {
			return nil, fmt.Errorf("kafka.tls.ca_file: %s holds no PEM certificate; convert a JKS, PKCS#12 or DER file to PEM", t.CAFile)
		}
	}
	if t.CertFile == "" && t.KeyFile == "" {
		return cfg, nil
	}

	pair, err := KeyPair("kafka.tls", t.CertFile, t.KeyFile)
	if err != nil {
		return nil, err
	}
	cfg.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return pair(), nil }
	return cfg, nil
}
