# The queues of the package "checks". NAME is the deployment's name.
queues:
  - {name: NAME-json, partitions: 2, retry: {attempts: 2, initial: 10ms}}
  - {name: NAME-caught, partitions: 1}
  - {name: NAME-converted, partitions: 1}
  - {name: NAME-intercepted, partitions: 1, order: key, ack_timeout: 1h}
  - {name: NAME-ordered, partitions: 1, order: key, ack_timeout: 1h, retry: {initial: 10ms}}
  - {name: NAME-fenced, partitions: 1}
  - {name: NAME-stuck-nack, partitions: 1, retry: {attempts: 1}}
  - {name: NAME-stuck-ack, partitions: 1, in_flight: 9, ack_timeout: 1h}
  - {name: NAME-stuck-transaction, partitions: 1, retry: {attempts: 1}}
  - {name: NAME-interrupted-record, partitions: 1}
  - {name: NAME-interrupted-transaction, partitions: 1}
  - {name: NAME-aborted, partitions: 1}
  - {name: NAME-sent, partitions: 1}
  - {name: NAME-sent-transaction, partitions: 1}
  - {name: NAME-forwarded, partitions: 1}
  - {name: NAME-share, partitions: 1, share_group: true, order: key, ack_timeout: 1h, retry: {initial: 10ms}}
  - {name: NAME-share-stuck, partitions: 1, share_group: true}
