# The dashboard, read-only and reachable inside the cluster alone. It has no login: put a proxy before it.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: kernel-tracker-dashboard
spec:
  replicas: 1
  selector:
    matchLabels: { app: kernel-tracker-dashboard }
  template:
    metadata:
      labels: { app: kernel-tracker-dashboard }
    spec:
      automountServiceAccountToken: false
      securityContext: { runAsNonRoot: true }
      containers:
        - name: dashboard
          image: kernel-tracker:base
          command: [tracker, dashboard, --host, 0.0.0.0, --port, "8501", --no-triage]
          envFrom:
            - secretRef: { name: kernel-tracker-store }
          ports:
            - { name: http, containerPort: 8501 }
          readinessProbe:
            tcpSocket: { port: http }
          resources:
            requests: { cpu: 500m, memory: 2Gi }
---
apiVersion: v1
kind: Service
metadata:
  name: kernel-tracker-dashboard
spec:
  selector: { app: kernel-tracker-dashboard }
  ports:
    - { name: http, port: 80, targetPort: http }
