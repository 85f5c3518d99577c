# Ports with a Postgres and a NATS of its own, for trying it out. Neither is replicated, backed up or behind TLS.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

namespace: ports

resources:
  - namespace.yaml
  - ../../base
  - postgres.yaml
  - nats.yaml

images:
  - name: ports
    newTag: 0.2.0

configMapGenerator:
  - name: ports-nats
    files:
      - nats.conf

patches:
  - path: create-roles.yaml
  # Small enough for a laptop's cluster.
  - target:
      kind: HorizontalPodAutoscaler
    patch: |
      - {op: replace, path: /spec/minReplicas, value: 1}
      - {op: replace, path: /spec/maxReplicas, value: 2}
  - target:
      kind: Deployment
      labelSelector: app.kubernetes.io/name=ports
    patch: |
      - {op: replace, path: /spec/template/spec/containers/0/resources/requests/cpu, value: 200m}
