package config

import (
	"net"
	"net/url"
	"regexp"
	"strings"
	"time"
)

func (v *validator) kafka(p place, k Kafka) {
	if k.ReplicationFactor < 1 && k.ReplicationFactor != -1 {
		v.fail(p.key("replication_factor"), "%d is not a number of replicas; use 1 or more, or -1 for the broker's default", k.ReplicationFactor)
	}
	v.atLeast(p.key("session_timeout"), k.SessionTimeout, 100*time.Millisecond)
	v.atLeast(p.key("discovery_interval"), k.DiscoveryInterval, 10*time.Millisecond)
	v.oneOf(p.key("compression"), k.Compression, "none", "gzip", "snappy", "lz4", "zstd")
	v.access(p, k.TLS, k.SASL)
}

func (v *validator) access(p place, tls TLS, sasl SASL) {
	if (tls.CertFile == "") != (tls.KeyFile == "") {
		v.fail(p.key("tls"), "a client certificate needs both cert_file and key_file")
	}
	v.sasl(p.key("sasl"), sasl)
}

func (v *validator) brokers(p place, brokers []string) {
	if len(brokers) == 0 {
		v.fail(p, "is empty; list at least one host:port")
	}
	for i, broker := range brokers {
		switch {
		case strings.Contains(broker, "@"):
			v.failValue(p.index(i), broker, "an address cannot hold credentials; write host:port, and put them under sasl")
		case strings.Contains(broker, "://"):
			v.failValue(p.index(i), broker, "%.64q has a scheme; write only host:port, and choose the protocol with tls and sasl", broker)
		case !isBroker(broker):
			v.failValue(p.index(i), broker, "%.64q is not an address; write one host:port for each entry", broker)
		}
	}
}

func isBroker(addr string) bool {
	host, port, err := net.SplitHostPort(addr)
	if err != nil {
		host, port, err = net.SplitHostPort(addr + ":9092") // the client's default
	}
	return err == nil && host != "" && !strings.ContainsAny(host, " \t\r\n,;/") && isPort(port) && port != "0"
}

// extensionName is RFC 7628's rule.
var extensionName = regexp.MustCompile(`^[A-Za-z]+$`)

func (v *validator) sasl(p place, s SASL) {
	hasLogin := s.Username+s.Password != ""
	hasClient := s.ClientID+s.ClientSecret != "" || len(s.Scopes) > 0
	hasOAuth := hasClient || s.Token+s.TokenFile+s.TokenURL != "" || len(s.Extensions) > 0
	mechanism := strings.ToUpper(s.Mechanism)
	if s.Profile != "" && mechanism != AWSMSKIAM {
		v.fail(p.key("profile"), "is only for the mechanism %s", AWSMSKIAM)
	}
	switch mechanism {
	case "":
		if hasLogin || hasOAuth {
			v.fail(p, "has credentials but no mechanism; add %s, %s, %s or %s", Plain, ScramSHA256, ScramSHA512, OAuthBearer)
		}
	case Plain, ScramSHA256, ScramSHA512:
		if s.Username == "" || s.Password == "" {
			v.fail(p, "%s needs a username and a password", s.Mechanism)
		}
		if hasOAuth {
			v.fail(p, "%s takes only a username and a password; the other keys are for %s", s.Mechanism, OAuthBearer)
		}
	case OAuthBearer:
		if hasLogin {
			v.fail(p, "%s takes no username or password; use client_id and client_secret with token_url", OAuthBearer)
		}
		if hasClient && s.TokenURL == "" {
			v.fail(p, "client_id, client_secret and scopes need a token_url")
		}
		v.oauth(p, s)
	case AWSMSKIAM:
		if hasLogin || hasOAuth {
			v.fail(p, "%s takes only a profile; its credentials come from the AWS environment variables, files or role", AWSMSKIAM)
		}
	default:
		v.oneOf(p.key("mechanism"), s.Mechanism, Plain, ScramSHA256, ScramSHA512, OAuthBearer, AWSMSKIAM)
	}
}

func (v *validator) oauth(p place, s SASL) {
	ways := 0
	for _, way := range []string{s.Token, s.TokenFile, s.TokenURL} {
		if way != "" {
			ways++
		}
	}
	if ways != 1 {
		v.fail(p, "%s needs exactly one of token, token_file and token_url", OAuthBearer)
	}
	if s.TokenURL != "" {
		if u, err := url.Parse(s.TokenURL); err != nil || u.Host == "" || (u.Scheme != "https" && u.Scheme != "http") {
			v.fail(p.key("token_url"), "is not an https:// or http:// URL")
		}
		if s.ClientID == "" || s.ClientSecret == "" {
			v.fail(p, "token_url needs a client_id and a client_secret")
		}
	}
	for name := range s.Extensions {
		if !extensionName.MatchString(name) || name == "auth" {
			v.fail(p.key("extensions").key(name), `an extension's name must be letters only, and not "auth"`)
		}
	}
}
