apiVersion: v1
kind: Service
metadata:
  name: hosted-cluster-sizing
  namespace: sizing-system
  labels:
    app.kubernetes.io/name: hosted-cluster-sizing
spec:
  selector:
    app.kubernetes.io/name: hosted-cluster-sizing
  ports:
    - name: metrics
      port: 8080
      targetPort: metrics
