# A cluster with TLS and passwords, and an HTTP port that other machines reach.
kafka:
  brokers: [kafka-1.example.com:9093, kafka-2.example.com:9093]
  replication_factor: 3
  tls:
    ca_file: /etc/tarry/ca.pem
    # For mutual TLS:
    # cert_file: /etc/tarry/client.pem
    # key_file: /etc/tarry/client-key.pem
  sasl:
    mechanism: SCRAM-SHA-512
    username: tarry
    password: ${KAFKA_PASSWORD}

data_dir: /var/lib/tarry
http:
  listen: 0.0.0.0:8642
  token: ${TARRY_TOKEN}
log:
  format: json

# Where producers may send through the inbox. A cluster that enforces ACLs needs this list.
inbox:
  allow: ["orders.*", "emails"]
