apiVersion: v2
name: tarry
description: Delayed messages, queues, retries and dead letters for Kafka
type: application
version: 0.1.0
home: https://github.com/tarry/tarry
