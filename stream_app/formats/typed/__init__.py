"""Records whose schema says how to read them: Avro, Protobuf, JSON Schema and Kafka Connect."""
