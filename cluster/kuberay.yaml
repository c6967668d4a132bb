# A search as a KubeRay job: a CPU head, and GPU workers that scale from zero. See docs/cluster.md.
#   kubectl apply -f cluster/kuberay.yaml
# It needs KubeRay 1.5.1 or later, for `authOptions`.
# The volume holds spec.yaml and the images, and gets the results. Only the head mounts it.
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: raydg
spec:
  # For a bucket, give --out an s3:// or gs:// URI, and the head its credentials.
  entrypoint: raydg search /mnt/raydg/spec.yaml --out /mnt/raydg/results --address auto  # edit
  backoffLimit: 3                  # A new cluster resumes a search whose head was lost.
  shutdownAfterJobFinishes: true
  rayClusterSpec:
    rayVersion: "2.61.0"
    authOptions: {mode: token}
    enableInTreeAutoscaling: true
    autoscalerOptions: {version: v2, idleTimeoutSeconds: 120}
    headGroupSpec:
      rayStartParams: {num-cpus: "0", disable-usage-stats: "true"}
      template:
        spec:
          restartPolicy: Never
          securityContext: {fsGroup: 1000}
          containers:
            - name: ray-head
              image: &image registry.example.com/raydg:latest  # edit; built from cluster/Dockerfile
              env:
                - {name: RAYDG_CACHE, value: /mnt/raydg/cache}
                - {name: HF_HOME, value: /mnt/raydg/huggingface}
                - &notice {name: RAYDG_NOTICE, value: /tmp/raydg-notice}
              # Before a pod is deleted, its runs get this long to save their states.
              lifecycle: &saving
                preStop: {exec: {command: [sh, -c, 'touch "$RAYDG_NOTICE"; sleep 25']}}
              resources:
                requests: &head {cpu: "4", memory: 16Gi}
                limits: *head
              volumeMounts:
                - {name: raydg, mountPath: /mnt/raydg}
          volumes:
            - name: raydg
              persistentVolumeClaim: {claimName: raydg}  # edit
    workerGroupSpecs:
      - groupName: gpu
        replicas: 0
        minReplicas: 0
        maxReplicas: 8  # edit
        rayStartParams: {}
        template:
          spec:
            restartPolicy: Never
            tolerations:
              - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
            containers:
              - name: ray-worker
                image: *image
                env: [*notice]
                lifecycle: *saving
                resources:
                  requests: &worker {cpu: "4", memory: 16Gi, nvidia.com/gpu: "1"}
                  limits: *worker
