#!/bin/bash
# Usage: cluster.sh IMAGE COMMAND...
# Runs COMMAND beside a new Kubernetes cluster whose nodes have the OCI archive IMAGE. It needs root.
# All of it lives in network, mount and process namespaces that end with this script, even if that
# is killed. They have no way out, and no /dev/kvm. Its files and logs are in build/cluster.
set -euo pipefail

KUBERNETES=1.34.3
NODES=${ESQ_TEST_NODES-1 2}
API=10.96.0.1 # the address of the Service "kubernetes", so that no proxy is needed

cache=${ESQ_TEST_CACHE:-$HOME/.cache/esq-test}
programs=$cache/kubernetes-$KUBERNETES
runtime=$cache/containerd
dir=$PWD/build/cluster
export PATH=$PATH:$programs/bin:$runtime/usr/bin:$runtime/usr/sbin:/usr/sbin
export KUBECONFIG=$dir/kubeconfig ESQ_TEST_CLUSTER=$dir

install_programs() {
	[ -x "$programs/bin/kubelet" ] ||
		micromamba create --quiet --yes --prefix "$programs" --override-channels \
			--channel conda-forge kubernetes-{server,node,client}=$KUBERNETES etcd
	[ -x "$runtime/usr/sbin/runc" ] ||
		tests/debian-unpack.sh bookworm "$(dpkg --print-architecture)" "$runtime" containerd \
			containernetworking-plugins runc
}

await() {
	local deadline=$((SECONDS + 240))
	while [ $SECONDS -lt $deadline ]; do
		! "$@" >/dev/null 2>&1 || return 0
		sleep 0.25
	done
	echo "$0: gave up waiting for: $*; the logs are in $dir" >&2
	exit 1
}

# The kubelet would set these for the whole machine, so it gets files that say what it wants.
shield_machine() {
	for setting in vm/{overcommit_memory=1,panic_on_oom=0} kernel/{panic=10,panic_on_oops=1} \
		kernel/keys/root_max{keys=1000000,bytes=25000000}; do
		local name=${setting%=*}
		echo "${setting#*=}" >"$dir/${name##*/}"
		mount --bind "$dir/${name##*/}" "/proc/sys/$name"
	done
	for place in $(findmnt --raw --noheadings --types cgroup,cgroup2 --output TARGET); do
		mount -o remount,bind,ro "$place"
	done
	[ ! -e /dev/kvm ] || mount --bind /dev/null /dev/kvm
	mount -t tmpfs -o size=64m none /run
}

make_credentials() {
	openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=kubernetes \
		-addext subjectAltName=IP:$API -keyout "$dir/api.key" -out "$dir/api.crt" 2>/dev/null
	local token
	token=$(openssl rand -hex 16)
	echo "$token,admin,admin,system:masters" >"$dir/tokens"
	cat >"$KUBECONFIG" <<-EOF
		{"apiVersion": "v1", "kind": "Config", "current-context": "test",
		"clusters": [{"name": "test",
		  "cluster": {"server": "https://$API", "certificate-authority": "$dir/api.crt"}}],
		"users": [{"name": "admin", "user": {"token": "$token"}}],
		"contexts": [{"name": "test", "context": {"cluster": "test", "user": "admin"}}]}
	EOF
}

# The API server is started again if it ends, so that a test can cut every watch.
start_control_plane() {
	ip link set lo up
	ip link add cluster type bridge
	ip address add $API/24 dev cluster
	ip link set cluster up
	etcd --data-dir "$dir/etcd" --unsafe-no-fsync &>"$dir/etcd.log" &
	while :; do
		kube-apiserver --etcd-servers http://127.0.0.1:2379 --secure-port 443 \
			--advertise-address $API --service-cluster-ip-range 10.96.0.0/28 \
			--tls-cert-file "$dir/api.crt" --tls-private-key-file "$dir/api.key" \
			--token-auth-file "$dir/tokens" --authorization-mode RBAC \
			--service-account-issuer https://$API --service-account-key-file "$dir/api.key" \
			--service-account-signing-key-file "$dir/api.key" \
			--kubelet-preferred-address-types InternalIP \
			--audit-policy-file tests/cluster/audit.yaml --audit-log-path "$dir/audit.log" &
		echo $! >"$dir/api.pid"
		wait $! || true
	done &>"$dir/api.log" &
	await kubectl get --raw /readyz
	local common=(--kubeconfig "$KUBECONFIG" --leader-elect=false --secure-port 0)
	kube-controller-manager "${common[@]}" --root-ca-file "$dir/api.crt" \
		&>"$dir/controllers.log" &
	kube-scheduler "${common[@]}" &>"$dir/scheduler.log" &
}

make_pause_image() {
	mkdir "$dir/pause"
	echo 'int pause(void); int main(void) { for (;;) pause(); }' |
		musl-gcc -static -x c -o "$dir/pause/pause" -
	cmd/packaging/oci-archive.sh "$dir/pause.tar" localhost/pause:1 '{"Entrypoint": ["/pause"]}' \
		"$dir/pause"
}

# With cgroups out of reach, a pod's limits are declared but not enforced.
configure_node() {
	local home=$dir/node$1
	mkdir -p "$home/cni"
	printf '#!/bin/sh\nexec runc --rootless=true "$@"\n' >"$home/runc"
	chmod +x "$home/runc"
	cat >"$home/containerd.toml" <<-EOF
		version = 2
		disabled_plugins = ["io.containerd.internal.v1.opt"]
		[plugins."io.containerd.grpc.v1.cri"]
		sandbox_image = "localhost/pause:1"
		disable_apparmor = true
		disable_cgroup = true
		restrict_oom_score_adj = true
		cni = { bin_dir = "$runtime/usr/lib/cni", conf_dir = "$home/cni" }
		[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc]
		runtime_type = "io.containerd.runc.v2"
		options = { BinaryName = "$home/runc" }
	EOF
	cat >"$home/cni/pods.conflist" <<-EOF
		{"cniVersion": "1.0.0", "name": "pods", "plugins": [{"type": "bridge", "isGateway": true,
		"ipam": {"type": "host-local", "subnet": "10.97.$1.0/24", "routes": [{"dst": "0.0.0.0/0"}]}}]}
	EOF
	cat >"$home/kubelet.yaml" <<-EOF
		apiVersion: kubelet.config.k8s.io/v1beta1
		kind: KubeletConfiguration
		authentication: {anonymous: {enabled: true}, webhook: {enabled: false}}
		authorization: {mode: AlwaysAllow}
		cgroupsPerQOS: false
		enforceNodeAllocatable: []
		evictionHard: {nodefs.available: 1Gi}
		failSwapOn: false
		imageGCHighThresholdPercent: 100
		makeIPTablesUtilChains: false
		oomScoreAdj: 0
		resolvConf: ""
		volumePluginDir: $home/plugins
	EOF
}

connect_node() {
	ip netns add "node$1"
	ip link add "node$1" master cluster up type veth peer name eth0 netns "node$1"
	ip route add "10.97.$1.0/24" via "10.96.0.10$1"
	ip -netns "node$1" -batch - <<-EOF
		link set lo up
		link set eth0 up
		address add 10.96.0.10$1/24 dev eth0
		route add default via $API
	EOF
}

# It is in namespaces of its own by now.
run_node() {
	local home=$dir/node$1
	mount -t tmpfs -o size=256m none /run
	mount -t tmpfs -o size=256m none /var/log
	mount -t tmpfs -o size=4g none /var/lib
	mount --make-rshared /
	containerd --config "$home/containerd.toml" &
	await ctr version
	for archive in "$dir/pause.tar" "$2"; do
		ctr --namespace k8s.io images import "$archive"
	done
	exec kubelet --config "$home/kubelet.yaml" --kubeconfig "$KUBECONFIG" \
		--hostname-override "node$1" --node-ip "10.96.0.10$1" --root-dir "$home/kubelet" \
		--cert-dir "$home/kubelet"
}

run_cluster() {
	shield_machine
	make_credentials
	make_pause_image
	start_control_plane
	sysctl -qw net.ipv4.ip_forward=1
	for node in $NODES; do
		configure_node "$node"
		connect_node "$node"
		nsenter --net="/run/netns/node$node" unshare --mount "$0" --node "$node" "$1" \
			&>"$dir/node$node/log" &
	done
	for node in $NODES; do
		await kubectl wait --for condition=Ready "node/node$node"
	done
	"${@:2}"
}

case $1 in
--node) run_node "${@:2}" ;;
--inside) run_cluster "${@:2}" ;;
*)
	install_programs
	unset {http,https,all}_proxy {HTTP,HTTPS,ALL}_PROXY
	rm -rf "$dir"
	mkdir -p "$dir"
	trap 'rm -rf "$dir"/etcd "$dir"/node?/kubelet' EXIT
	setpriv --pdeathsig KILL unshare --net --mount --pid --kill-child --mount-proc \
		"$0" --inside "$@"
	;;
esac
