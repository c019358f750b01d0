# A disaster-recovery site: keeps a copy of production's object metadata.
kafka:
  hosts: localhost:9092

extensions:
  mongoProcessor:
    mode: dr
    topic: dr-metadata
    groupId: dr-mongo-processor
    mongodb:
      replicaSetHosts: localhost:27017
      database: metadata
    # Its isCRR locations are those whose data is still at production.
    locationsFile: locationConfig.json
    probeServer:
      port: 8550
