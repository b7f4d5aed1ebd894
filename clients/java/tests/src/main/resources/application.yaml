tarry:
  queues:
    billing:
      topic: orders
