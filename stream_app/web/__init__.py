"""The worker's HTTP server: probes, metrics, the read-only API and the live page.

A request's path: `access` lets it in, `api` turns it into one of the `questions`, and `peers` puts
that to whichever workers own the shards concerned.
"""
