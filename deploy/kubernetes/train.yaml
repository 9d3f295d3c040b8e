# Training, for the Kubeflow Spark operator.
apiVersion: sparkoperator.k8s.io/v1beta2
kind: SparkApplication
metadata:
  name: conceptdet-train
spec:
  type: Python
  pythonVersion: "3"
  mode: cluster
  image: conceptdet:0.1.0
  sparkVersion: 4.3.0
  mainApplicationFile: local:///opt/conceptdet/jobs/train.py
  arguments:
    - --images=s3://archive/labelled
    - --labels=s3://archive/concepts.csv
    - --model=s3://archive/model
    - --cache=s3://archive/cache
  restartPolicy: # A second attempt goes on from the cache.
    type: OnFailure
    onFailureRetries: 2
    onFailureRetryInterval: 60
    onSubmissionFailureRetries: 2
    onSubmissionFailureRetryInterval: 60
  driver:
    cores: 2
    memory: 2g
    memoryOverhead: 8g # Python's: the labels, the tuning and the model.
    serviceAccount: spark
    envFrom: &store # AWS_REGION, and keys or an endpoint where no role gives access.
      - secretRef: { name: conceptdet-store }
    securityContext: &unprivileged
      runAsNonRoot: true
      allowPrivilegeEscalation: false
  executor:
    instances: 8
    cores: 4
    memory: 2g # The JVM holds only paths and hashes.
    memoryOverhead: 8g # Python's: 2 GiB a core.
    envFrom: *store
    securityContext: *unprivileged
