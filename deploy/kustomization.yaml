# kubectl apply --kustomize deploy, once the secrets exist (docs/production.md).
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: shunter
resources:
  - kubernetes/redis.yaml
  - kubernetes/worker.yaml
  - kubernetes/api.yaml
  - kubernetes/flower.yaml
  - kubernetes/scaling.yaml # needs KEDA and Prometheus; without them, remove it and set the worker's replicas
configMapGenerator:
  - name: settings
    files: [shunter.toml]
images:
  - name: shunter
    newName: registry.example.com/shunter # where you pushed the image
    newTag: 0.1.0
