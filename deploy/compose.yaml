# Kafka, two workers, Prometheus and Grafana on one machine. See docs/deployment.md.
name: livecurve

x-worker: &worker
  build: {context: .., dockerfile: deploy/Dockerfile}
  command: [worker, --config, /etc/livecurve/livecurve.toml]
  environment:
    LIVECURVE_KAFKA_BROKERS: kafka:29092
    LIVECURVE_WEB_TOKEN: ${LIVECURVE_WEB_TOKEN:?set it to a long random string}
  networks:
    default: {aliases: [workers]}
  depends_on:
    kafka: {condition: service_healthy}
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  restart: unless-stopped
  stop_grace_period: 30s

services:
  kafka:
    image: apache/kafka:4.3.1
    ports: ["127.0.0.1:9092:9092"]
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_INTER_BROKER_LISTENER_NAME: INSIDE
      KAFKA_LISTENERS: OUTSIDE://:9092,INSIDE://:29092,CONTROLLER://localhost:9093
      KAFKA_ADVERTISED_LISTENERS: OUTSIDE://127.0.0.1:9092,INSIDE://kafka:29092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: OUTSIDE:PLAINTEXT,INSIDE:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
    volumes: ["kafka:/var/lib/kafka/data"]
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-cluster.sh, cluster-id, --bootstrap-server, "kafka:29092"]
      interval: 10s
      timeout: 20s
      retries: 12
    restart: unless-stopped

  worker-1:
    <<: *worker
    ports: ["127.0.0.1:6066:6066"]
    volumes: ["worker-1:/data", "./livecurve.toml:/etc/livecurve/livecurve.toml:ro"]

  worker-2:
    <<: *worker
    ports: ["127.0.0.1:6067:6066"]
    volumes: ["worker-2:/data", "./livecurve.toml:/etc/livecurve/livecurve.toml:ro"]

  # No published port: Prometheus has no login, and holds what the token protects.
  prometheus:
    image: prom/prometheus:v3.5.0
    volumes: ["prometheus:/prometheus", "./prometheus:/etc/prometheus:ro"]
    secrets: [livecurve-token]
    restart: unless-stopped

  grafana:
    image: grafana/grafana:12.3.0
    ports: ["127.0.0.1:3000:3000"]
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?set it to a password for the Grafana user admin}
      GF_PLUGINS_PREINSTALL: yesoreyeram-infinity-datasource
      # Quotes in a key are then escaped in queries.
      GF_FEATURE_TOGGLES_ENABLE: prometheusSpecialCharsInLabelValues
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/overview.json
      PROMETHEUS_URL: http://prometheus:9090
      LIVECURVE_URL: http://workers:6066
      LIVECURVE_WEB_TOKEN: ${LIVECURVE_WEB_TOKEN:?set it to a long random string}
    volumes:
      - grafana:/var/lib/grafana
      - ./grafana/provisioning/datasources:/etc/grafana/provisioning/datasources:ro
      - ./grafana/provisioning/dashboards:/etc/grafana/provisioning/dashboards:ro
      - ./grafana/dashboards:/etc/grafana/dashboards:ro
    restart: unless-stopped

secrets:
  livecurve-token: {environment: LIVECURVE_WEB_TOKEN}

volumes:
  kafka:
  worker-1:
  worker-2:
  prometheus:
  grafana:
