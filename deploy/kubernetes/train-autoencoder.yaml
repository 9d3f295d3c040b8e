# The autoencoder trains on one machine's GPUs, without Spark.
apiVersion: batch/v1
kind: Job
metadata:
  name: conceptdet-train-autoencoder
spec:
  backoffLimit: 6 # Each attempt resumes from the last checkpoint.
  podFailurePolicy:
    rules:
      - action: FailJob # Exit 2 is a wrong call or input, which no retry mends.
        onExitCodes: { operator: In, values: [2] }
  template:
    spec:
      restartPolicy: Never
      containers:
        - name: train
          image: conceptdet:0.1.0-cuda
          args:
            - conceptdet
            - train-autoencoder
            - --images=s3://archive/images
            - --out=s3://archive/autoencoder
          envFrom: # AWS_REGION, and keys or an endpoint where no role gives access.
            - secretRef: { name: conceptdet-store }
          resources:
            requests: { cpu: "16", memory: 32Gi } # The cores decode images for the card.
            limits: { nvidia.com/gpu: "1", memory: 32Gi }
          securityContext:
            runAsNonRoot: true
            allowPrivilegeEscalation: false
