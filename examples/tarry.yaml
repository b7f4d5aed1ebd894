# The queues that the examples use: tarry dev --config examples/tarry.yaml
queues:
  - name: jobs
    retry: {attempts: 3, initial: 1s}   # then the topic jobs.dlq
    ack_timeout: 30s                    # how long a lease lasts
  - name: tasks                         # for ShareNack
    share_group: true
    retry: {attempts: 3, initial: 1s}
