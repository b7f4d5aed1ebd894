# A cluster that takes OAuth tokens. Tarry fetches and renews them.
kafka:
  brokers: [kafka.example.com:9093]
  tls: true
  sasl:
    mechanism: OAUTHBEARER
    token_url: https://login.example.com/oauth2/token
    client_id: tarry
    client_secret: ${OAUTH_CLIENT_SECRET}
    scopes: [kafka]

# Where producers may send through the inbox. A cluster that enforces ACLs needs this list.
inbox:
  allow: ["orders.*", "emails"]
