# Three gateways. They need a service called redis, one called backend, and a secret called sluice with an admin-token.
apiVersion: v1
kind: ConfigMap
metadata:
  name: sluice
data:
  sluice.conf: |
    worker_processes auto;
    worker_shutdown_timeout 20s;

    http {
        redis main { server redis:6379; }
        admin_token ${env:ADMIN_TOKEN};
        upstream backend { server backend:80; }

        server {
            listen 8080;
            location / { proxy_pass http://backend; }
        }

        # The service does not expose this port.
        server {
            listen 9145;
            access_log off;
            admin_traffic off;
            location = /ready   { health; }
            location = /alive   { return 200; }
            location = /metrics { metrics; }
            location /admin/    { admin; }
        }
    }
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: sluice
spec:
  replicas: 3
  selector:
    matchLabels: {app: sluice}
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  template:
    metadata:
      labels: {app: sluice}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "9145"}
    spec:
      # This covers the pause before stopping and worker_shutdown_timeout.
      terminationGracePeriodSeconds: 40
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: sluice
          image: sluice:0.1.0
          ports:
            - {name: http, containerPort: 8080}
            - {name: internal, containerPort: 9145}
          env:
            - name: ADMIN_TOKEN
              valueFrom:
                secretKeyRef: {name: sluice, key: admin-token}
          readinessProbe:
            httpGet: {path: /ready, port: internal}
            periodSeconds: 2
          livenessProbe:
            httpGet: {path: /alive, port: internal}
            periodSeconds: 10
          lifecycle:
            # Requests keep arriving until every node has heard that the pod is ending.
            preStop:
              exec: {command: [sleep, "10"]}
          resources:
            requests: {cpu: "1", memory: 256Mi}
            limits: {cpu: "2", memory: 1Gi}
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: configuration, mountPath: /etc/sluice, readOnly: true}
            - {name: state, mountPath: /var/lib/sluice}
      volumes:
        - name: configuration
          configMap: {name: sluice}
        - name: state
          emptyDir: {}
---
apiVersion: v1
kind: Service
metadata:
  name: sluice
spec:
  selector: {app: sluice}
  ports:
    - {name: http, port: 80, targetPort: http}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: sluice
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: sluice}
