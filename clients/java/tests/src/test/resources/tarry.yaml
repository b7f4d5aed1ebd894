queues:
  - name: timeouts
  - {name: billing, topic: orders, retry: {attempts: 4, initial: 1m}}
