# Runs `tracker schedule` every night. It needs two Secrets:
#   kernel-tracker-store     TRACKER_STORE (s3://…), AWS_REGION, AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY
#   kernel-tracker-schedule  SUBJECT_URL (what `git clone` takes); optionally GITHUB_TOKEN, TRACKER_WEBHOOK_URL
apiVersion: batch/v1
kind: CronJob
metadata:
  name: kernel-tracker-schedule
spec:
  schedule: "0 1 * * *"
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      backoffLimit: 1
      activeDeadlineSeconds: 21600
      template:
        spec:
          restartPolicy: Never
          terminationGracePeriodSeconds: 120
          automountServiceAccountToken: false
          securityContext: { runAsNonRoot: true, fsGroup: 1000 }
          containers:
            - name: schedule
              image: kernel-tracker:base
              command: [sh, -ec]
              args:
                - |
                  test -d /state/subject/.git || git clone --quiet "$SUBJECT_URL" /state/subject
                  cd /state/subject
                  exec tracker schedule --address kernel-tracker-head-svc:6379 --budget 5h
              envFrom:
                - secretRef: { name: kernel-tracker-store }
                - secretRef: { name: kernel-tracker-schedule }
              env:
                - { name: TRACKER_CACHE, value: /state/cache }
                - name: RAY_AUTH_TOKEN
                  valueFrom:
                    secretKeyRef: { name: kernel-tracker, key: auth_token }
              resources:
                requests: { cpu: "1", memory: 4Gi }
              volumeMounts:
                - { name: state, mountPath: /state }
          volumes:
            - name: state
              persistentVolumeClaim: { claimName: kernel-tracker-schedule }
---
# The clone, and the results that wait while the store is away: they must outlast the pod.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: kernel-tracker-schedule
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests: { storage: 20Gi }
