# Ports on a managed Postgres and NATS. Set the image here, the models in models.yaml and the host and class in route.yaml.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

namespace: ports

resources:
  - namespace.yaml
  - ../../base
  - route.yaml

components:
  - ../../components/postgres-ca
  # - ../../components/nats-ca
  # - ../../components/nats-credentials
  # - ../../components/grpc-tls
  # - ../../components/load-autoscaling

images:
  - name: ports
    newName: registry.example.com/ports
    newTag: 0.2.0

configMapGenerator:
  # Any PORTS_* or OTEL_* variable that is no secret. Every service gets them all.
  - name: ports-settings
    behavior: merge
    literals:
      - PORTS_LOG_LEVEL=INFO
      # - PORTS_CORS_ORIGINS=https://app.example.com
      # - OTEL_EXPORTER_OTLP_ENDPOINT=http://otel-collector.monitoring:4318
  - name: ports-models
    behavior: replace
    files:
      - models.yaml
