"""Talking to Kafka: connections, topics, raw fetches and the registry of models. No Faust."""
