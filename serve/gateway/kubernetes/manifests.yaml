# Keep nothing else in this namespace: the gateway may read its Secrets and delete its pods.
apiVersion: v1
kind: Namespace
metadata:
  name: ${NAMESPACE}
  labels:
    pod-security.kubernetes.io/enforce: restricted
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: esq-gateway
  namespace: ${NAMESPACE}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: esq-gateway
  namespace: ${NAMESPACE}
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get, list, watch, create, update, delete]
  - apiGroups: [""]
    resources: [podtemplates]
    resourceNames: [esq-sandbox]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: esq-gateway
  namespace: ${NAMESPACE}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: esq-gateway}
subjects:
  - kind: ServiceAccount
    name: esq-gateway
    namespace: ${NAMESPACE}
---
# The pod of each sandbox and build. The gateway adds its CPUs, memory and storage.
apiVersion: v1
kind: PodTemplate
metadata:
  name: esq-sandbox
  namespace: ${NAMESPACE}
template:
  metadata:
    labels:
      app.kubernetes.io/name: esq
    annotations:
      cluster-autoscaler.kubernetes.io/safe-to-evict: "true"
  spec:
    restartPolicy: Never
    automountServiceAccountToken: false
    enableServiceLinks: false
    # The time that a drain leaves for a pause.
    terminationGracePeriodSeconds: 600
    # How long a node may be silent before its sandboxes count as lost.
    tolerations:
      - {key: node.kubernetes.io/unreachable, operator: Exists, effect: NoExecute, tolerationSeconds: 60}
      - {key: node.kubernetes.io/not-ready, operator: Exists, effect: NoExecute, tolerationSeconds: 60}
    securityContext:
      runAsNonRoot: true
      seccompProfile: {type: RuntimeDefault}
    containers:
      - name: esq
        image: ${IMAGE}
        args: ${POD_WORDS}
        env:
          - name: ESQ_ACCEL
            value: ${ACCEL}
          - name: ESQ_POD_ADDRESS
            valueFrom: {fieldRef: {fieldPath: status.podIP}}
        resources:
          limits: ${DEVICES}
        startupProbe:
          tcpSocket: {port: 8691}
          periodSeconds: 1
          failureThreshold: 300
        securityContext:
          allowPrivilegeEscalation: false
          capabilities: {drop: [ALL]}
          readOnlyRootFilesystem: true
        volumeMounts:
          - {name: home, mountPath: /var/lib/esq}
    volumes:
      - {name: home, emptyDir: {}}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: esq-gateway
  namespace: ${NAMESPACE}
spec:
  replicas: ${REPLICAS}
  selector:
    matchLabels: {app.kubernetes.io/name: esq, app.kubernetes.io/component: gateway}
  template:
    metadata:
      labels: {app.kubernetes.io/name: esq, app.kubernetes.io/component: gateway}
      annotations:
        esq-pod-template: ${DIGEST}
    spec:
      serviceAccountName: esq-gateway
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/component: gateway}
      containers:
        - name: esq
          image: ${IMAGE}
          args: ${GATEWAY_WORDS}
          env:
            - name: ESQ_ACCEL
              value: tcg
            - name: ESQ_POD_ADDRESS
              valueFrom: {fieldRef: {fieldPath: status.podIP}}
          envFrom:
            - secretRef: {name: esq-store}
          resources:
            requests: {cpu: 100m, memory: 256Mi}
            limits: {cpu: 4, memory: 2Gi}
          readinessProbe:
            tcpSocket: {port: 8690}
            periodSeconds: 2
          # Until the Service has stopped sending it requests.
          lifecycle:
            preStop: {exec: {command: [sleep, "3"]}}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            readOnlyRootFilesystem: true
          volumeMounts:
            - {name: home, mountPath: /var/lib/esq}
      volumes:
        - {name: home, emptyDir: {}}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: esq-gateway
  namespace: ${NAMESPACE}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: esq, app.kubernetes.io/component: gateway}
---
apiVersion: v1
kind: Service
metadata:
  name: esq-gateway
  namespace: ${NAMESPACE}
spec:
  selector: {app.kubernetes.io/name: esq, app.kubernetes.io/component: gateway}
  ports:
    - {name: http, port: 8690}
---
# Anyone may call the API, and only esq's pods the port through which they reach the store.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: esq-gateway
  namespace: ${NAMESPACE}
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: esq, app.kubernetes.io/component: gateway}
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: 8690}]
    - ports: [{port: 8692}]
      from:
        - podSelector:
            matchLabels: {app.kubernetes.io/name: esq}
---
# The other pods talk only with the gateways.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: esq-pods
  namespace: ${NAMESPACE}
spec:
  podSelector:
    matchExpressions:
      - {key: app.kubernetes.io/component, operator: In, values: [ready, sandbox, build]}
  policyTypes: [Ingress, Egress]
  ingress:
    - ports: [{port: 8691}]
      from:
        - podSelector:
            matchLabels: {app.kubernetes.io/component: gateway}
  egress:
    - ports: [{port: 8692}]
      to:
        - podSelector:
            matchLabels: {app.kubernetes.io/component: gateway}
---
# These also reach public addresses. Their guests get only what --allow names.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: esq-internet
  namespace: ${NAMESPACE}
spec:
  podSelector:
    matchExpressions:
      - key: app.kubernetes.io/component
        operator: In
        values: ${GOING_OUT}
  policyTypes: [Egress]
  egress:
    - ports: [{port: 53, protocol: UDP}, {port: 53, protocol: TCP}]
    - to:
        - ipBlock:
            cidr: 0.0.0.0/0
            except: [10.0.0.0/8, 100.64.0.0/10, 169.254.0.0/16, 172.16.0.0/12, 192.168.0.0/16]
---
# The store's address and credentials, which only the gateways get.
apiVersion: v1
kind: Secret
metadata:
  name: esq-store
  namespace: ${NAMESPACE}
stringData: ${STORE}
