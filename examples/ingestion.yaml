# Ingestion: makes the objects of an outside bucket appear in Zenko.
kafka:
  hosts: localhost:9092

extensions:
  mongoProcessor:
    mode: ingestion
    topic: backbeat-ingestion
    groupId: backbeat-mongo-processor-group
    mongodb:
      uri: mongodb://localhost:27017/metadata
    probeServer:
      port: 8550
