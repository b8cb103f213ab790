apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: livecurve
resources: [workers.yaml, services.yaml]
# The name carries a hash of the file, so a change rolls the workers.
configMapGenerator:
  - name: livecurve
    files: [livecurve.toml]
images:
  - name: livecurve
    newName: registry.example.com/livecurve
    newTag: 0.1.0
