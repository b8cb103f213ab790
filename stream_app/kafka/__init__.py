"""Talking to Kafka: connections, topics, raw fetches and the catalog of models. No Faust."""
