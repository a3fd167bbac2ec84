# Made by `esq completion bash`.

_esq_command() {
	case $1 in
	'esq')
		path='esq'
		options='--version --config --trust-config --debug --help'
		names='' offer=(-W 'exec job connect serve mcp gateway run shell create start stop rm update recreate ls inspect logs save checkpoint revert fork export import diff apply discard image doctor network user desktop mount unmount cp shell-prefix completion help') ;;
	'esq exec')
		path='esq exec'
		options='--tty --env --env-file --user --cwd --workdir --timeout --interactive --no-stdin --detach --json --diff --fresh --rm --image --packages --run --mirror --mirror-key --base-version --parent --sha256 --allow --proxy-config --proxy --upstream-proxy --upstream-ca --network --publish --guest-port --arch --cpus --memory --disk-size --accel --init --display --enable-display --boot-timeout --mount-rw --mount-ro --mount-cow --cow-owner --mount --preserve-paths --hide --guest-only --cache-dir --index-url --quicksand-index --wheel-dir --keep-ready --save --compress --config --trust-config --debug --help'
		names='operand' offer=(-W '') ;;
	'esq job')
		path='esq job'
		options='--config --trust-config --debug --help'
		names='' offer=(-W 'ls logs attach wait kill') ;;
	'esq job ls' | 'esq job list')
		path='esq job ls'
		options='--json --config --trust-config --debug --help'
		names='operand' offer=(-W '') ;;
	'esq job logs')
		path='esq job logs'
		options='--follow --config --trust-config --debug --help'
		names='operand' offer=(-W '') ;;
	'esq job attach')
		path='esq job attach'
		options='--no-stdin --config --trust-config --debug --help'
		names='operand' offer=(-W '') ;;
	'esq job wait')
		path='esq job wait'
		options='--json --config --trust-config --debug --help'
		names='operand' offer=(-W '') ;;
	'esq job kill')
		path='esq job kill'
		options='--signal --json --config --trust-config --debug --help'
		names='operand' offer=(-W '') ;;
	'esq connect')
		path='esq connect'
		options='--print --json --keep --codex-pty --max-processes --extension --image --packages --run --mirror --mirror-key --base-version --parent --sha256 --allow --proxy-config --proxy --upstream-proxy --upstream-ca --network --publish --guest-port --arch --cpus --memory --disk-size --accel --init --display --enable-display --boot-timeout --mount-rw --mount-ro --mount-cow --cow-owner --mount --preserve-paths --hide --guest-only --cache-dir --index-url --quicksand-index --wheel-dir --config --trust-config --debug --help'
		names='operand' offer=(-W 'claude codex pi') ;;
	'esq serve')
		path='esq serve'
		options='--port --allow-user --detach --prepare-image --write-setup --image --packages --run --mirror --mirror-key --base-version --parent --sha256 --allow --proxy-config --proxy --upstream-proxy --upstream-ca --network --publish --guest-port --arch --cpus --memory --disk-size --accel --init --display --enable-display --boot-timeout --mount-rw --mount-ro --mount-cow --cow-owner --mount --preserve-paths --hide --guest-only --cache-dir --index-url --quicksand-index --wheel-dir --max-processes --codex-pty --ttl --idle-timeout --keep-ready --save --compress --config --trust-config --debug --help'
		names='operand' offer=(-d) ;;
	'esq mcp')
		path='esq mcp'
		options='--fresh --image --packages --run --mirror --mirror-key --base-version --parent --sha256 --allow --proxy-config --proxy --upstream-proxy --upstream-ca --network --publish --guest-port --arch --cpus --memory --disk-size --accel --init --display --enable-display --boot-timeout --mount-rw --mount-ro --mount-cow --cow-owner --mount --preserve-paths --hide --guest-only --cache-dir --index-url --quicksand-index --wheel-dir --config --trust-config --debug --help'
		names='operand' offer=(-W '') ;;
	'esq gateway')
		path='esq gateway'
		options='--detach --port --listen --domain --tls-cert --tls-key --insecure --allow --upstream-proxy --upstream-ca --base-image --cpus --memory --disk-size --accel --max-sandboxes --max-stored --ready --max-cpus --max-memory --total-memory --max-timeout --kubernetes --store --cpu-share --cache-dir --index-url --quicksand-index --wheel-dir --config --trust-config --debug --help'
		names='' offer=(-W 'stop key manifests forward pod') ;;
	'esq gateway stop')
		path='esq gateway stop'
		options='--config --trust-config --debug --help'
		names='' offer=(-W '') ;;
	'esq gateway key')
		path='esq gateway key'
		options='--config --trust-config --debug --help'
		names='' offer=(-W 'add rm ls') ;;
	'esq gateway key add')
		path='esq gateway key add'
		options='--config --trust-config --debug --help'
		names='operand' offer=(-W '') ;;
	'esq gateway key rm' | 'esq gateway key remove')
		path='esq gateway key rm'
		options='--config --trust-config --debug --help'
		names='' offer=(-W '') ;;
	'esq gateway key ls' | 'esq gateway key list')
		path='esq gateway key ls'
		options='--config --trust-config --debug --help'
		names='' offer=(-W '') ;;
	'esq gateway manifests')
		path='esq gateway manifests'
		options='--container-image --store --cpu-share --namespace --replicas --ready --kvm-resource --domain --max-cpus --max-memory --max-timeout --allow --cpus --memory --disk-size --ready-template --config --trust-config --debug --help'
		names='' offer=(-W '') ;;
	'esq gateway forward')
		path='esq gateway forward'
		options='--namespace --stop --config --trust-config --debug --help'
		names='' offer=(-W '') ;;
	'esq gateway pod')
		path='esq gateway pod'
		options='--allow --cpus --memory --disk-size --ready-template --config --trust-config --debug --help'
		names='' offer=(-W '') ;;
	'esq run')
		path='esq run'
		options='--rm --interactive --tty --force-start --attach --no-attach --write-config --no-write-config --json --label --agent --os --install-timeout --name --project-path --writable-mounts --run-user --root --env --env-file --workdir --git-config --no-git-config --copy-host-credentials --no-copy-host-credentials --auth-port --no-auth-port --auth-host-port --auth-guest-port --stop-on-exit --keep-running --image --packages --run --mirror --mirror-key --base-version --parent --sha256 --allow --proxy-config --proxy --upstream-proxy --upstream-ca --network --publish --guest-port --arch --cpus --memory --disk-size --accel --init --display --enable-display --boot-timeout --mount-rw --mount-ro --mount-cow --cow-owner --mount --preserve-paths --hide --guest-only --cache-dir --index-url --quicksand-index --wheel-dir --max-processes --codex-pty --ttl --idle-timeout --keep-ready --config --trust-config --debug --help'
		names='operand' offer=(-W '') ;;
	'esq shell')
		path='esq shell'
		options='--interactive --tty --force-start --project-path --writable-mounts --run-user --root --env --env-file --workdir --git-config --no-git-config --copy-host-credentials --no-copy-host-credentials --auth-port --no-auth-port --auth-host-port --auth-guest-port --stop-on-exit --keep-running --mount-rw --mount-ro --mount-cow --cow-owner --mount --preserve-paths --hide --guest-only --config --trust-config --debug --help'
		names='operand' offer=(-W '') ;;
	'esq create')
		path='esq create'
		options='--spec --attach --no-attach --write-config --no-write-config --json --label --agent --os --install-timeout --name --project-path --writable-mounts --run-user --root --env --env-file --workdir --git-config --no-git-config --copy-host-credentials --no-copy-host-credentials --auth-port --no-auth-port --auth-host-port --auth-guest-port --stop-on-exit --keep-running --image --packages --run --mirror --mirror-key --base-version --parent --sha256 --allow --proxy-config --proxy --upstream-proxy --upstream-ca --network --publish --guest-port --arch --cpus --memory --disk-size --accel --init --display --enable-display --boot-timeout --mount-rw --mount-ro --mount-cow --cow-owner --mount --preserve-paths --hide --guest-only --cache-dir --index-url --quicksand-index --wheel-dir --max-processes --codex-pty --ttl --idle-timeout --keep-ready --config --trust-config --debug --help'
		names='operand' offer=(-W '') ;;
	'esq start')
		path='esq start'
		options='--from --json --config --trust-config --debug --help'
		names='operand' offer=(-W '') ;;
	'esq stop')
		path='esq stop'
		options='--label --port --all --force --config --trust-config --debug --help'
		names='operand' offer=(-W '') ;;
	'esq rm' | 'esq remove')
		path='esq rm'
		options='--force --discard --label --config --trust-config --debug --help'
		names='operand' offer=(-W '') ;;
	'esq update')
		path='esq update'
		options='--reset --cpus --memory --disk-size --accel --display --boot-timeout --env --env-file --workdir --json --label --allow --proxy-config --proxy --upstream-proxy --upstream-ca --network --publish --guest-port --mount-rw --mount-ro --mount-cow --cow-owner --mount --preserve-paths --hide --guest-only --max-processes --codex-pty --ttl --idle-timeout --keep-ready --cache-dir --index-url --quicksand-index --wheel-dir --config --trust-config --debug --help'
		names='operand' offer=(-W '') ;;
	'esq recreate')
		path='esq recreate'
		options='--force --discard --spec --attach --no-attach --write-config --no-write-config --json --label --agent --os --install-timeout --name --project-path --writable-mounts --run-user --root --env --env-file --workdir --git-config --no-git-config --copy-host-credentials --no-copy-host-credentials --auth-port --no-auth-port --auth-host-port --auth-guest-port --stop-on-exit --keep-running --image --packages --run --mirror --mirror-key --base-version --parent --sha256 --allow --proxy-config --proxy --upstream-proxy --upstream-ca --network --publish --guest-port --arch --cpus --memory --disk-size --accel --init --display --enable-display --boot-timeout --mount-rw --mount-ro --mount-cow --cow-owner --mount --preserve-paths --hide --guest-only --cache-dir --index-url --quicksand-index --wheel-dir --max-processes --codex-pty --ttl --idle-timeout --keep-ready --config --trust-config --debug --help'
		names='operand' offer=(-W '') ;;
	'esq ls' | 'esq list')
		path='esq ls'
		options='--all --label --quiet --servers --ready --running --json --config --trust-config --debug --help'
		names='' offer=(-W '') ;;
	'esq inspect')
		path='esq inspect'
		options='--json --config --trust-config --debug --help'
		names='operand' offer=(-W '') ;;
	'esq logs')
		path='esq logs'
		options='--follow --json --config --trust-config --debug --help'
		names='operand' offer=(-W '') ;;
	'esq save')
		path='esq save'
		options='--compress --json --config --trust-config --debug --help'
		names='operand' offer=(-d) ;;
	'esq checkpoint')
		path='esq checkpoint'
		options='--list --delete --json --config --trust-config --debug --help'
		names='operand' offer=(-W '') ;;
	'esq revert')
		path='esq revert'
		options='--disk-only --json --config --trust-config --debug --help'
		names='operand' offer=(-W '') ;;
	'esq fork')
		path='esq fork'
		options='--from --count --json --config --trust-config --debug --help'
		names='operand' offer=(-W '') ;;
	'esq export')
		path='esq export'
		options='--from --as --json --config --trust-config --debug --help'
		names='operand' offer=(-d) ;;
	'esq import')
		path='esq import'
		options='--from --disk-only --accel --json --config --trust-config --debug --help'
		names='' offer=(-d) ;;
	'esq diff')
		path='esq diff'
		options='--stat --name-status --show-ignored --mount --json --config --trust-config --debug --help'
		names='operand' offer=(-W '') ;;
	'esq apply')
		path='esq apply'
		options='--dry-run --force --no-merge --held --incomplete --with-commits --commits --undo --redo --show-ignored --mount --json --config --trust-config --debug --help'
		names='operand' offer=(-W '') ;;
	'esq discard')
		path='esq discard'
		options='--no-keep --mount --json --config --trust-config --debug --help'
		names='operand' offer=(-W '') ;;
	'esq image')
		path='esq image'
		options='--config --trust-config --debug --help'
		names='' offer=(-W 'prepare key ls inspect rm gc import export build') ;;
	'esq image prepare')
		path='esq image prepare'
		options='--allow --upstream-proxy --upstream-ca --json --image --packages --run --mirror --mirror-key --base-version --parent --sha256 --arch --cpus --memory --disk-size --accel --init --display --enable-display --boot-timeout --cache-dir --index-url --quicksand-index --wheel-dir --config --trust-config --debug --help'
		names='' offer=(-W '') ;;
	'esq image key')
		path='esq image key'
		options='--allow --upstream-proxy --upstream-ca --json --image --packages --run --mirror --mirror-key --base-version --parent --sha256 --arch --cpus --memory --disk-size --accel --init --display --enable-display --boot-timeout --cache-dir --index-url --quicksand-index --wheel-dir --config --trust-config --debug --help'
		names='' offer=(-W '') ;;
	'esq image ls' | 'esq image list')
		path='esq image ls'
		options='--json --cache-dir --index-url --quicksand-index --wheel-dir --config --trust-config --debug --help'
		names='' offer=(-W '') ;;
	'esq image inspect')
		path='esq image inspect'
		options='--arch --json --cache-dir --index-url --quicksand-index --wheel-dir --config --trust-config --debug --help'
		names='operand' offer=(-d) ;;
	'esq image rm' | 'esq image remove')
		path='esq image rm'
		options='--force --arch --json --cache-dir --index-url --quicksand-index --wheel-dir --config --trust-config --debug --help'
		names='operand' offer=(-d) ;;
	'esq image gc')
		path='esq image gc'
		options='--days --all --dry-run --json --cache-dir --index-url --quicksand-index --wheel-dir --config --trust-config --debug --help'
		names='' offer=(-W '') ;;
	'esq image import')
		path='esq image import'
		options='--name --force --json --arch --cpus --memory --disk-size --accel --init --display --enable-display --boot-timeout --cache-dir --index-url --quicksand-index --wheel-dir --config --trust-config --debug --help'
		names='' offer=(-f) ;;
	'esq image export')
		path='esq image export'
		options='--base-version --arch --json --cache-dir --index-url --quicksand-index --wheel-dir --config --trust-config --debug --help'
		names='operand' offer=(-f) ;;
	'esq image build' | 'esq image build-debian')
		path='esq image build'
		options='--name --rootfs-size-mb --force --upstream-proxy --upstream-ca --json --containerfile --dockerfile --target --build-arg --secret --no-cache --allow --network --with-docker --packages --mirror --base-image --base-containerfile --agent-containerfile --arch --cpus --memory --disk-size --accel --init --display --enable-display --boot-timeout --cache-dir --index-url --quicksand-index --wheel-dir --kernel-url --ssh-public-key --sdk-sketch --print-sdk-sketch --config --trust-config --debug --help'
		names='' offer=(-d) ;;
	'esq doctor')
		path='esq doctor'
		options='--accel --fix --self-test --json --cache-dir --index-url --quicksand-index --wheel-dir --config --trust-config --debug --help'
		names='' offer=(-W '') ;;
	'esq network')
		path='esq network'
		options='--config --trust-config --debug --help'
		names='' offer=(-W 'status log allow deny forward auth-port close-auth-port') ;;
	'esq network status')
		path='esq network status'
		options='--host-port --json --config --trust-config --debug --help'
		names='operand' offer=(-W '') ;;
	'esq network log')
		path='esq network log'
		options='--follow --denied --json --config --trust-config --debug --help'
		names='operand' offer=(-W '') ;;
	'esq network allow')
		path='esq network allow'
		options='--json --config --trust-config --debug --help'
		names='operand' offer=(-W 'npm pypi apk apt cargo go maven rubygems github huggingface anthropic openai public') ;;
	'esq network deny')
		path='esq network deny'
		options='--json --config --trust-config --debug --help'
		names='operand' offer=(-W 'npm pypi apk apt cargo go maven rubygems github huggingface anthropic openai public') ;;
	'esq network forward')
		path='esq network forward'
		options='--name --detach --close --json --config --trust-config --debug --help'
		names='operand' offer=(-W '') ;;
	'esq network auth-port')
		path='esq network auth-port'
		options='--host-port --guest-port --replace --json --config --trust-config --debug --help'
		names='operand' offer=(-W '') ;;
	'esq network close-auth-port')
		path='esq network close-auth-port'
		options='--config --trust-config --debug --help'
		names='operand' offer=(-W '') ;;
	'esq user')
		path='esq user'
		options='--config --trust-config --debug --help'
		names='' offer=(-W 'add rm ls') ;;
	'esq user add')
		path='esq user add'
		options='--json --config --trust-config --debug --help'
		names='operand' offer=(-W '') ;;
	'esq user rm' | 'esq user remove')
		path='esq user rm'
		options='--keep-home --config --trust-config --debug --help'
		names='operand' offer=(-W '') ;;
	'esq user ls' | 'esq user list')
		path='esq user ls'
		options='--json --config --trust-config --debug --help'
		names='operand' offer=(-W '') ;;
	'esq desktop')
		path='esq desktop'
		options='--config --trust-config --debug --help'
		names='' offer=(-W 'screenshot size position type key move click drag scroll view') ;;
	'esq desktop screenshot')
		path='esq desktop screenshot'
		options='--json --config --trust-config --debug --help'
		names='operand' offer=(-f) ;;
	'esq desktop size')
		path='esq desktop size'
		options='--json --config --trust-config --debug --help'
		names='operand' offer=(-W '') ;;
	'esq desktop position')
		path='esq desktop position'
		options='--json --config --trust-config --debug --help'
		names='operand' offer=(-W '') ;;
	'esq desktop type')
		path='esq desktop type'
		options='--config --trust-config --debug --help'
		names='operand' offer=(-W '') ;;
	'esq desktop key')
		path='esq desktop key'
		options='--config --trust-config --debug --help'
		names='operand' offer=(-W '') ;;
	'esq desktop move')
		path='esq desktop move'
		options='--config --trust-config --debug --help'
		names='operand' offer=(-W '') ;;
	'esq desktop click')
		path='esq desktop click'
		options='--button --double --count --hold --config --trust-config --debug --help'
		names='operand' offer=(-W '') ;;
	'esq desktop drag')
		path='esq desktop drag'
		options='--button --hold --config --trust-config --debug --help'
		names='operand' offer=(-W '') ;;
	'esq desktop scroll')
		path='esq desktop scroll'
		options='--count --hold --config --trust-config --debug --help'
		names='operand' offer=(-W 'up down') ;;
	'esq desktop view')
		path='esq desktop view'
		options='--port --allow-user --json --config --trust-config --debug --help'
		names='operand' offer=(-W '') ;;
	'esq mount')
		path='esq mount'
		options='--read-only --preserve-paths --list --json --hide --guest-only --config --trust-config --debug --help'
		names='operand' offer=(-d) ;;
	'esq unmount' | 'esq umount')
		path='esq unmount'
		options='--json --config --trust-config --debug --help'
		names='operand' offer=(-d) ;;
	'esq cp')
		path='esq cp'
		options='--json --config --trust-config --debug --help'
		names='' offer=(-f) ;;
	'esq shell-prefix')
		path='esq shell-prefix'
		options='--no-stdin --config --trust-config --debug --help'
		names='' offer=(-W '') ;;
	'esq completion')
		path='esq completion'
		options='--names --config --trust-config --debug --help'
		names='' offer=(-W 'bash zsh fish') ;;
	'esq help')
		path='esq help'
		options='--man-pages --config --trust-config --debug --help'
		names='' offer=(-W 'exec job connect serve mcp gateway run shell create start stop rm update recreate ls inspect logs save checkpoint revert fork export import diff apply discard image doctor network user desktop mount unmount cp shell-prefix completion help') ;;
	esac
}

_esq_value() {
	case $1 in
	'esq --config') names='' offer=(-f) ;;
	'esq exec --env' | 'esq exec -e') names='' offer=(-W '') ;;
	'esq exec --env-file') names='' offer=(-f) ;;
	'esq exec --user' | 'esq exec -u') names='' offer=(-W '') ;;
	'esq exec --cwd' | 'esq exec -C') names='' offer=(-W '') ;;
	'esq exec --workdir' | 'esq exec -w') names='' offer=(-W '') ;;
	'esq exec --timeout') names='' offer=(-W '') ;;
	'esq exec --image') names='IMAGE' offer=(-d) ;;
	'esq exec --packages') names='' offer=(-W '') ;;
	'esq exec --run') names='' offer=(-f) ;;
	'esq exec --mirror') names='' offer=(-W '') ;;
	'esq exec --mirror-key') names='' offer=(-f) ;;
	'esq exec --base-version') names='' offer=(-W '') ;;
	'esq exec --parent') names='' offer=(-W '') ;;
	'esq exec --sha256') names='' offer=(-W '') ;;
	'esq exec --allow') names='' offer=(-W 'npm pypi apk apt cargo go maven rubygems github huggingface anthropic openai public') ;;
	'esq exec --proxy-config') names='' offer=(-f) ;;
	'esq exec --upstream-proxy') names='' offer=(-W '') ;;
	'esq exec --upstream-ca') names='' offer=(-f) ;;
	'esq exec --network') names='' offer=(-W 'none mounts-only full') ;;
	'esq exec --publish' | 'esq exec -p') names='' offer=(-W '') ;;
	'esq exec --guest-port' | 'esq exec -g') names='' offer=(-W '') ;;
	'esq exec --arch') names='' offer=(-W 'arm64 x86_64') ;;
	'esq exec --cpus') names='' offer=(-W '') ;;
	'esq exec --memory' | 'esq exec -m') names='' offer=(-W '') ;;
	'esq exec --disk-size') names='' offer=(-W '') ;;
	'esq exec --accel') names='' offer=(-W 'auto kvm hvf tcg tcg-single tcg-multi') ;;
	'esq exec --init') names='' offer=(-W 'auto image esq') ;;
	'esq exec --boot-timeout') names='' offer=(-W '') ;;
	'esq exec --mount-rw') names='' offer=(-d) ;;
	'esq exec --mount-ro') names='' offer=(-d) ;;
	'esq exec --mount-cow') names='' offer=(-d) ;;
	'esq exec --cow-owner') names='' offer=(-W '') ;;
	'esq exec --mount' | 'esq exec -v') names='' offer=(-d) ;;
	'esq exec --hide') names='' offer=(-W '') ;;
	'esq exec --guest-only') names='' offer=(-W '') ;;
	'esq exec --cache-dir') names='' offer=(-d) ;;
	'esq exec --index-url') names='' offer=(-W '') ;;
	'esq exec --quicksand-index') names='' offer=(-W '') ;;
	'esq exec --wheel-dir') names='' offer=(-d) ;;
	'esq exec --keep-ready') names='' offer=(-W 'auto always never') ;;
	'esq exec --save' | 'esq exec -o') names='' offer=(-d) ;;
	'esq exec --config') names='' offer=(-f) ;;
	'esq job --config') names='' offer=(-f) ;;
	'esq job ls --config') names='' offer=(-f) ;;
	'esq job logs --config') names='' offer=(-f) ;;
	'esq job attach --config') names='' offer=(-f) ;;
	'esq job wait --config') names='' offer=(-f) ;;
	'esq job kill --signal' | 'esq job kill -s') names='' offer=(-W '') ;;
	'esq job kill --config') names='' offer=(-f) ;;
	'esq connect --max-processes') names='' offer=(-W '') ;;
	'esq connect --extension') names='' offer=(-f) ;;
	'esq connect --image') names='IMAGE' offer=(-d) ;;
	'esq connect --packages') names='' offer=(-W '') ;;
	'esq connect --run') names='' offer=(-f) ;;
	'esq connect --mirror') names='' offer=(-W '') ;;
	'esq connect --mirror-key') names='' offer=(-f) ;;
	'esq connect --base-version') names='' offer=(-W '') ;;
	'esq connect --parent') names='' offer=(-W '') ;;
	'esq connect --sha256') names='' offer=(-W '') ;;
	'esq connect --allow') names='' offer=(-W 'npm pypi apk apt cargo go maven rubygems github huggingface anthropic openai public') ;;
	'esq connect --proxy-config') names='' offer=(-f) ;;
	'esq connect --upstream-proxy') names='' offer=(-W '') ;;
	'esq connect --upstream-ca') names='' offer=(-f) ;;
	'esq connect --network') names='' offer=(-W 'none mounts-only full') ;;
	'esq connect --publish' | 'esq connect -p') names='' offer=(-W '') ;;
	'esq connect --guest-port' | 'esq connect -g') names='' offer=(-W '') ;;
	'esq connect --arch') names='' offer=(-W 'arm64 x86_64') ;;
	'esq connect --cpus') names='' offer=(-W '') ;;
	'esq connect --memory' | 'esq connect -m') names='' offer=(-W '') ;;
	'esq connect --disk-size') names='' offer=(-W '') ;;
	'esq connect --accel') names='' offer=(-W 'auto kvm hvf tcg tcg-single tcg-multi') ;;
	'esq connect --init') names='' offer=(-W 'auto image esq') ;;
	'esq connect --boot-timeout') names='' offer=(-W '') ;;
	'esq connect --mount-rw') names='' offer=(-d) ;;
	'esq connect --mount-ro') names='' offer=(-d) ;;
	'esq connect --mount-cow') names='' offer=(-d) ;;
	'esq connect --cow-owner') names='' offer=(-W '') ;;
	'esq connect --mount' | 'esq connect -v') names='' offer=(-d) ;;
	'esq connect --hide') names='' offer=(-W '') ;;
	'esq connect --guest-only') names='' offer=(-W '') ;;
	'esq connect --cache-dir') names='' offer=(-d) ;;
	'esq connect --index-url') names='' offer=(-W '') ;;
	'esq connect --quicksand-index') names='' offer=(-W '') ;;
	'esq connect --wheel-dir') names='' offer=(-d) ;;
	'esq connect --config') names='' offer=(-f) ;;
	'esq serve --port') names='' offer=(-W '') ;;
	'esq serve --allow-user') names='' offer=(-W '') ;;
	'esq serve --write-setup') names='' offer=(-d) ;;
	'esq serve --image') names='IMAGE' offer=(-d) ;;
	'esq serve --packages') names='' offer=(-W '') ;;
	'esq serve --run') names='' offer=(-f) ;;
	'esq serve --mirror') names='' offer=(-W '') ;;
	'esq serve --mirror-key') names='' offer=(-f) ;;
	'esq serve --base-version') names='' offer=(-W '') ;;
	'esq serve --parent') names='' offer=(-W '') ;;
	'esq serve --sha256') names='' offer=(-W '') ;;
	'esq serve --allow') names='' offer=(-W 'npm pypi apk apt cargo go maven rubygems github huggingface anthropic openai public') ;;
	'esq serve --proxy-config') names='' offer=(-f) ;;
	'esq serve --upstream-proxy') names='' offer=(-W '') ;;
	'esq serve --upstream-ca') names='' offer=(-f) ;;
	'esq serve --network') names='' offer=(-W 'none mounts-only full') ;;
	'esq serve --publish' | 'esq serve -p') names='' offer=(-W '') ;;
	'esq serve --guest-port' | 'esq serve -g') names='' offer=(-W '') ;;
	'esq serve --arch') names='' offer=(-W 'arm64 x86_64') ;;
	'esq serve --cpus') names='' offer=(-W '') ;;
	'esq serve --memory' | 'esq serve -m') names='' offer=(-W '') ;;
	'esq serve --disk-size') names='' offer=(-W '') ;;
	'esq serve --accel') names='' offer=(-W 'auto kvm hvf tcg tcg-single tcg-multi') ;;
	'esq serve --init') names='' offer=(-W 'auto image esq') ;;
	'esq serve --boot-timeout') names='' offer=(-W '') ;;
	'esq serve --mount-rw') names='' offer=(-d) ;;
	'esq serve --mount-ro') names='' offer=(-d) ;;
	'esq serve --mount-cow') names='' offer=(-d) ;;
	'esq serve --cow-owner') names='' offer=(-W '') ;;
	'esq serve --mount' | 'esq serve -v') names='' offer=(-d) ;;
	'esq serve --hide') names='' offer=(-W '') ;;
	'esq serve --guest-only') names='' offer=(-W '') ;;
	'esq serve --cache-dir') names='' offer=(-d) ;;
	'esq serve --index-url') names='' offer=(-W '') ;;
	'esq serve --quicksand-index') names='' offer=(-W '') ;;
	'esq serve --wheel-dir') names='' offer=(-d) ;;
	'esq serve --max-processes') names='' offer=(-W '') ;;
	'esq serve --ttl') names='' offer=(-W '') ;;
	'esq serve --idle-timeout') names='' offer=(-W '') ;;
	'esq serve --keep-ready') names='' offer=(-W 'auto always never') ;;
	'esq serve --save' | 'esq serve -o') names='' offer=(-d) ;;
	'esq serve --config') names='' offer=(-f) ;;
	'esq mcp --image') names='IMAGE' offer=(-d) ;;
	'esq mcp --packages') names='' offer=(-W '') ;;
	'esq mcp --run') names='' offer=(-f) ;;
	'esq mcp --mirror') names='' offer=(-W '') ;;
	'esq mcp --mirror-key') names='' offer=(-f) ;;
	'esq mcp --base-version') names='' offer=(-W '') ;;
	'esq mcp --parent') names='' offer=(-W '') ;;
	'esq mcp --sha256') names='' offer=(-W '') ;;
	'esq mcp --allow') names='' offer=(-W 'npm pypi apk apt cargo go maven rubygems github huggingface anthropic openai public') ;;
	'esq mcp --proxy-config') names='' offer=(-f) ;;
	'esq mcp --upstream-proxy') names='' offer=(-W '') ;;
	'esq mcp --upstream-ca') names='' offer=(-f) ;;
	'esq mcp --network') names='' offer=(-W 'none mounts-only full') ;;
	'esq mcp --publish' | 'esq mcp -p') names='' offer=(-W '') ;;
	'esq mcp --guest-port' | 'esq mcp -g') names='' offer=(-W '') ;;
	'esq mcp --arch') names='' offer=(-W 'arm64 x86_64') ;;
	'esq mcp --cpus') names='' offer=(-W '') ;;
	'esq mcp --memory' | 'esq mcp -m') names='' offer=(-W '') ;;
	'esq mcp --disk-size') names='' offer=(-W '') ;;
	'esq mcp --accel') names='' offer=(-W 'auto kvm hvf tcg tcg-single tcg-multi') ;;
	'esq mcp --init') names='' offer=(-W 'auto image esq') ;;
	'esq mcp --boot-timeout') names='' offer=(-W '') ;;
	'esq mcp --mount-rw') names='' offer=(-d) ;;
	'esq mcp --mount-ro') names='' offer=(-d) ;;
	'esq mcp --mount-cow') names='' offer=(-d) ;;
	'esq mcp --cow-owner') names='' offer=(-W '') ;;
	'esq mcp --mount' | 'esq mcp -v') names='' offer=(-d) ;;
	'esq mcp --hide') names='' offer=(-W '') ;;
	'esq mcp --guest-only') names='' offer=(-W '') ;;
	'esq mcp --cache-dir') names='' offer=(-d) ;;
	'esq mcp --index-url') names='' offer=(-W '') ;;
	'esq mcp --quicksand-index') names='' offer=(-W '') ;;
	'esq mcp --wheel-dir') names='' offer=(-d) ;;
	'esq mcp --config') names='' offer=(-f) ;;
	'esq gateway --port') names='' offer=(-W '') ;;
	'esq gateway --listen') names='' offer=(-W '') ;;
	'esq gateway --domain') names='' offer=(-W '') ;;
	'esq gateway --tls-cert') names='' offer=(-f) ;;
	'esq gateway --tls-key') names='' offer=(-f) ;;
	'esq gateway --allow') names='' offer=(-W 'npm pypi apk apt cargo go maven rubygems github huggingface anthropic openai public') ;;
	'esq gateway --upstream-proxy') names='' offer=(-W '') ;;
	'esq gateway --upstream-ca') names='' offer=(-f) ;;
	'esq gateway --base-image') names='IMAGE' offer=(-W '') ;;
	'esq gateway --cpus') names='' offer=(-W '') ;;
	'esq gateway --memory' | 'esq gateway -m') names='' offer=(-W '') ;;
	'esq gateway --disk-size') names='' offer=(-W '') ;;
	'esq gateway --accel') names='' offer=(-W 'auto kvm hvf tcg tcg-single tcg-multi') ;;
	'esq gateway --max-sandboxes') names='' offer=(-W '') ;;
	'esq gateway --max-stored') names='' offer=(-W '') ;;
	'esq gateway --ready') names='' offer=(-W '') ;;
	'esq gateway --max-cpus') names='' offer=(-W '') ;;
	'esq gateway --max-memory') names='' offer=(-W '') ;;
	'esq gateway --total-memory') names='' offer=(-W '') ;;
	'esq gateway --max-timeout') names='' offer=(-W '') ;;
	'esq gateway --store') names='' offer=(-W '') ;;
	'esq gateway --cpu-share') names='' offer=(-W '') ;;
	'esq gateway --cache-dir') names='' offer=(-d) ;;
	'esq gateway --index-url') names='' offer=(-W '') ;;
	'esq gateway --quicksand-index') names='' offer=(-W '') ;;
	'esq gateway --wheel-dir') names='' offer=(-d) ;;
	'esq gateway --config') names='' offer=(-f) ;;
	'esq gateway stop --config') names='' offer=(-f) ;;
	'esq gateway key --config') names='' offer=(-f) ;;
	'esq gateway key add --config') names='' offer=(-f) ;;
	'esq gateway key rm --config') names='' offer=(-f) ;;
	'esq gateway key ls --config') names='' offer=(-f) ;;
	'esq gateway manifests --container-image') names='' offer=(-W '') ;;
	'esq gateway manifests --store') names='' offer=(-W '') ;;
	'esq gateway manifests --cpu-share') names='' offer=(-W '') ;;
	'esq gateway manifests --namespace') names='' offer=(-W '') ;;
	'esq gateway manifests --replicas') names='' offer=(-W '') ;;
	'esq gateway manifests --ready') names='' offer=(-W '') ;;
	'esq gateway manifests --kvm-resource') names='' offer=(-W '') ;;
	'esq gateway manifests --domain') names='' offer=(-W '') ;;
	'esq gateway manifests --max-cpus') names='' offer=(-W '') ;;
	'esq gateway manifests --max-memory') names='' offer=(-W '') ;;
	'esq gateway manifests --max-timeout') names='' offer=(-W '') ;;
	'esq gateway manifests --allow') names='' offer=(-W 'npm pypi apk apt cargo go maven rubygems github huggingface anthropic openai public') ;;
	'esq gateway manifests --cpus') names='' offer=(-W '') ;;
	'esq gateway manifests --memory' | 'esq gateway manifests -m') names='' offer=(-W '') ;;
	'esq gateway manifests --disk-size') names='' offer=(-W '') ;;
	'esq gateway manifests --ready-template') names='' offer=(-W '') ;;
	'esq gateway manifests --config') names='' offer=(-f) ;;
	'esq gateway forward --namespace') names='' offer=(-W '') ;;
	'esq gateway forward --config') names='' offer=(-f) ;;
	'esq gateway pod --allow') names='' offer=(-W 'npm pypi apk apt cargo go maven rubygems github huggingface anthropic openai public') ;;
	'esq gateway pod --cpus') names='' offer=(-W '') ;;
	'esq gateway pod --memory' | 'esq gateway pod -m') names='' offer=(-W '') ;;
	'esq gateway pod --disk-size') names='' offer=(-W '') ;;
	'esq gateway pod --ready-template') names='' offer=(-W '') ;;
	'esq gateway pod --config') names='' offer=(-f) ;;
	'esq run --label') names='' offer=(-W '') ;;
	'esq run --agent') names='' offer=(-W 'pi claude codex') ;;
	'esq run --os') names='' offer=(-W 'debian ubuntu alpine') ;;
	'esq run --install-timeout') names='' offer=(-W '') ;;
	'esq run --name') names='' offer=(-W '') ;;
	'esq run --project-path') names='' offer=(-d) ;;
	'esq run --run-user') names='' offer=(-W '') ;;
	'esq run --env' | 'esq run -e') names='' offer=(-W '') ;;
	'esq run --env-file') names='' offer=(-f) ;;
	'esq run --workdir' | 'esq run -w') names='' offer=(-W '') ;;
	'esq run --auth-host-port') names='' offer=(-W '') ;;
	'esq run --auth-guest-port') names='' offer=(-W '') ;;
	'esq run --image') names='IMAGE' offer=(-d) ;;
	'esq run --packages') names='' offer=(-W '') ;;
	'esq run --run') names='' offer=(-f) ;;
	'esq run --mirror') names='' offer=(-W '') ;;
	'esq run --mirror-key') names='' offer=(-f) ;;
	'esq run --base-version') names='' offer=(-W '') ;;
	'esq run --parent') names='' offer=(-W '') ;;
	'esq run --sha256') names='' offer=(-W '') ;;
	'esq run --allow') names='' offer=(-W 'npm pypi apk apt cargo go maven rubygems github huggingface anthropic openai public') ;;
	'esq run --proxy-config') names='' offer=(-f) ;;
	'esq run --upstream-proxy') names='' offer=(-W '') ;;
	'esq run --upstream-ca') names='' offer=(-f) ;;
	'esq run --network') names='' offer=(-W 'none mounts-only full') ;;
	'esq run --publish' | 'esq run -p') names='' offer=(-W '') ;;
	'esq run --guest-port' | 'esq run -g') names='' offer=(-W '') ;;
	'esq run --arch') names='' offer=(-W 'arm64 x86_64') ;;
	'esq run --cpus') names='' offer=(-W '') ;;
	'esq run --memory' | 'esq run -m') names='' offer=(-W '') ;;
	'esq run --disk-size') names='' offer=(-W '') ;;
	'esq run --accel') names='' offer=(-W 'auto kvm hvf tcg tcg-single tcg-multi') ;;
	'esq run --init') names='' offer=(-W 'auto image esq') ;;
	'esq run --boot-timeout') names='' offer=(-W '') ;;
	'esq run --mount-rw') names='' offer=(-d) ;;
	'esq run --mount-ro') names='' offer=(-d) ;;
	'esq run --mount-cow') names='' offer=(-d) ;;
	'esq run --cow-owner') names='' offer=(-W '') ;;
	'esq run --mount' | 'esq run -v') names='' offer=(-d) ;;
	'esq run --hide') names='' offer=(-W '') ;;
	'esq run --guest-only') names='' offer=(-W '') ;;
	'esq run --cache-dir') names='' offer=(-d) ;;
	'esq run --index-url') names='' offer=(-W '') ;;
	'esq run --quicksand-index') names='' offer=(-W '') ;;
	'esq run --wheel-dir') names='' offer=(-d) ;;
	'esq run --max-processes') names='' offer=(-W '') ;;
	'esq run --ttl') names='' offer=(-W '') ;;
	'esq run --idle-timeout') names='' offer=(-W '') ;;
	'esq run --keep-ready') names='' offer=(-W 'auto always never') ;;
	'esq run --config') names='' offer=(-f) ;;
	'esq shell --project-path') names='' offer=(-d) ;;
	'esq shell --run-user') names='' offer=(-W '') ;;
	'esq shell --env' | 'esq shell -e') names='' offer=(-W '') ;;
	'esq shell --env-file') names='' offer=(-f) ;;
	'esq shell --workdir' | 'esq shell -w') names='' offer=(-W '') ;;
	'esq shell --auth-host-port') names='' offer=(-W '') ;;
	'esq shell --auth-guest-port') names='' offer=(-W '') ;;
	'esq shell --mount-rw') names='' offer=(-d) ;;
	'esq shell --mount-ro') names='' offer=(-d) ;;
	'esq shell --mount-cow') names='' offer=(-d) ;;
	'esq shell --cow-owner') names='' offer=(-W '') ;;
	'esq shell --mount' | 'esq shell -v') names='' offer=(-d) ;;
	'esq shell --hide') names='' offer=(-W '') ;;
	'esq shell --guest-only') names='' offer=(-W '') ;;
	'esq shell --config') names='' offer=(-f) ;;
	'esq create --spec') names='' offer=(-f) ;;
	'esq create --label') names='' offer=(-W '') ;;
	'esq create --agent') names='' offer=(-W 'pi claude codex') ;;
	'esq create --os') names='' offer=(-W 'debian ubuntu alpine') ;;
	'esq create --install-timeout') names='' offer=(-W '') ;;
	'esq create --name') names='' offer=(-W '') ;;
	'esq create --project-path') names='' offer=(-d) ;;
	'esq create --run-user') names='' offer=(-W '') ;;
	'esq create --env' | 'esq create -e') names='' offer=(-W '') ;;
	'esq create --env-file') names='' offer=(-f) ;;
	'esq create --workdir' | 'esq create -w') names='' offer=(-W '') ;;
	'esq create --auth-host-port') names='' offer=(-W '') ;;
	'esq create --auth-guest-port') names='' offer=(-W '') ;;
	'esq create --image') names='IMAGE' offer=(-d) ;;
	'esq create --packages') names='' offer=(-W '') ;;
	'esq create --run') names='' offer=(-f) ;;
	'esq create --mirror') names='' offer=(-W '') ;;
	'esq create --mirror-key') names='' offer=(-f) ;;
	'esq create --base-version') names='' offer=(-W '') ;;
	'esq create --parent') names='' offer=(-W '') ;;
	'esq create --sha256') names='' offer=(-W '') ;;
	'esq create --allow') names='' offer=(-W 'npm pypi apk apt cargo go maven rubygems github huggingface anthropic openai public') ;;
	'esq create --proxy-config') names='' offer=(-f) ;;
	'esq create --upstream-proxy') names='' offer=(-W '') ;;
	'esq create --upstream-ca') names='' offer=(-f) ;;
	'esq create --network') names='' offer=(-W 'none mounts-only full') ;;
	'esq create --publish' | 'esq create -p') names='' offer=(-W '') ;;
	'esq create --guest-port' | 'esq create -g') names='' offer=(-W '') ;;
	'esq create --arch') names='' offer=(-W 'arm64 x86_64') ;;
	'esq create --cpus') names='' offer=(-W '') ;;
	'esq create --memory' | 'esq create -m') names='' offer=(-W '') ;;
	'esq create --disk-size') names='' offer=(-W '') ;;
	'esq create --accel') names='' offer=(-W 'auto kvm hvf tcg tcg-single tcg-multi') ;;
	'esq create --init') names='' offer=(-W 'auto image esq') ;;
	'esq create --boot-timeout') names='' offer=(-W '') ;;
	'esq create --mount-rw') names='' offer=(-d) ;;
	'esq create --mount-ro') names='' offer=(-d) ;;
	'esq create --mount-cow') names='' offer=(-d) ;;
	'esq create --cow-owner') names='' offer=(-W '') ;;
	'esq create --mount' | 'esq create -v') names='' offer=(-d) ;;
	'esq create --hide') names='' offer=(-W '') ;;
	'esq create --guest-only') names='' offer=(-W '') ;;
	'esq create --cache-dir') names='' offer=(-d) ;;
	'esq create --index-url') names='' offer=(-W '') ;;
	'esq create --quicksand-index') names='' offer=(-W '') ;;
	'esq create --wheel-dir') names='' offer=(-d) ;;
	'esq create --max-processes') names='' offer=(-W '') ;;
	'esq create --ttl') names='' offer=(-W '') ;;
	'esq create --idle-timeout') names='' offer=(-W '') ;;
	'esq create --keep-ready') names='' offer=(-W 'auto always never') ;;
	'esq create --config') names='' offer=(-f) ;;
	'esq start --from') names='TAG' offer=(-W '') ;;
	'esq start --config') names='' offer=(-f) ;;
	'esq stop --label') names='' offer=(-W '') ;;
	'esq stop --port') names='' offer=(-W '') ;;
	'esq stop --config') names='' offer=(-f) ;;
	'esq rm --label') names='' offer=(-W '') ;;
	'esq rm --config') names='' offer=(-f) ;;
	'esq update --reset') names='' offer=(-W '') ;;
	'esq update --cpus') names='' offer=(-W '') ;;
	'esq update --memory' | 'esq update -m') names='' offer=(-W '') ;;
	'esq update --disk-size') names='' offer=(-W '') ;;
	'esq update --accel') names='' offer=(-W 'auto kvm hvf tcg tcg-single tcg-multi') ;;
	'esq update --boot-timeout') names='' offer=(-W '') ;;
	'esq update --env' | 'esq update -e') names='' offer=(-W '') ;;
	'esq update --env-file') names='' offer=(-f) ;;
	'esq update --workdir' | 'esq update -w') names='' offer=(-W '') ;;
	'esq update --label') names='' offer=(-W '') ;;
	'esq update --allow') names='' offer=(-W 'npm pypi apk apt cargo go maven rubygems github huggingface anthropic openai public') ;;
	'esq update --proxy-config') names='' offer=(-f) ;;
	'esq update --upstream-proxy') names='' offer=(-W '') ;;
	'esq update --upstream-ca') names='' offer=(-f) ;;
	'esq update --network') names='' offer=(-W 'none mounts-only full') ;;
	'esq update --publish' | 'esq update -p') names='' offer=(-W '') ;;
	'esq update --guest-port' | 'esq update -g') names='' offer=(-W '') ;;
	'esq update --mount-rw') names='' offer=(-d) ;;
	'esq update --mount-ro') names='' offer=(-d) ;;
	'esq update --mount-cow') names='' offer=(-d) ;;
	'esq update --cow-owner') names='' offer=(-W '') ;;
	'esq update --mount' | 'esq update -v') names='' offer=(-d) ;;
	'esq update --hide') names='' offer=(-W '') ;;
	'esq update --guest-only') names='' offer=(-W '') ;;
	'esq update --max-processes') names='' offer=(-W '') ;;
	'esq update --ttl') names='' offer=(-W '') ;;
	'esq update --idle-timeout') names='' offer=(-W '') ;;
	'esq update --keep-ready') names='' offer=(-W 'auto always never') ;;
	'esq update --cache-dir') names='' offer=(-d) ;;
	'esq update --index-url') names='' offer=(-W '') ;;
	'esq update --quicksand-index') names='' offer=(-W '') ;;
	'esq update --wheel-dir') names='' offer=(-d) ;;
	'esq update --config') names='' offer=(-f) ;;
	'esq recreate --spec') names='' offer=(-f) ;;
	'esq recreate --label') names='' offer=(-W '') ;;
	'esq recreate --agent') names='' offer=(-W 'pi claude codex') ;;
	'esq recreate --os') names='' offer=(-W 'debian ubuntu alpine') ;;
	'esq recreate --install-timeout') names='' offer=(-W '') ;;
	'esq recreate --name') names='' offer=(-W '') ;;
	'esq recreate --project-path') names='' offer=(-d) ;;
	'esq recreate --run-user') names='' offer=(-W '') ;;
	'esq recreate --env' | 'esq recreate -e') names='' offer=(-W '') ;;
	'esq recreate --env-file') names='' offer=(-f) ;;
	'esq recreate --workdir' | 'esq recreate -w') names='' offer=(-W '') ;;
	'esq recreate --auth-host-port') names='' offer=(-W '') ;;
	'esq recreate --auth-guest-port') names='' offer=(-W '') ;;
	'esq recreate --image') names='IMAGE' offer=(-d) ;;
	'esq recreate --packages') names='' offer=(-W '') ;;
	'esq recreate --run') names='' offer=(-f) ;;
	'esq recreate --mirror') names='' offer=(-W '') ;;
	'esq recreate --mirror-key') names='' offer=(-f) ;;
	'esq recreate --base-version') names='' offer=(-W '') ;;
	'esq recreate --parent') names='' offer=(-W '') ;;
	'esq recreate --sha256') names='' offer=(-W '') ;;
	'esq recreate --allow') names='' offer=(-W 'npm pypi apk apt cargo go maven rubygems github huggingface anthropic openai public') ;;
	'esq recreate --proxy-config') names='' offer=(-f) ;;
	'esq recreate --upstream-proxy') names='' offer=(-W '') ;;
	'esq recreate --upstream-ca') names='' offer=(-f) ;;
	'esq recreate --network') names='' offer=(-W 'none mounts-only full') ;;
	'esq recreate --publish' | 'esq recreate -p') names='' offer=(-W '') ;;
	'esq recreate --guest-port' | 'esq recreate -g') names='' offer=(-W '') ;;
	'esq recreate --arch') names='' offer=(-W 'arm64 x86_64') ;;
	'esq recreate --cpus') names='' offer=(-W '') ;;
	'esq recreate --memory' | 'esq recreate -m') names='' offer=(-W '') ;;
	'esq recreate --disk-size') names='' offer=(-W '') ;;
	'esq recreate --accel') names='' offer=(-W 'auto kvm hvf tcg tcg-single tcg-multi') ;;
	'esq recreate --init') names='' offer=(-W 'auto image esq') ;;
	'esq recreate --boot-timeout') names='' offer=(-W '') ;;
	'esq recreate --mount-rw') names='' offer=(-d) ;;
	'esq recreate --mount-ro') names='' offer=(-d) ;;
	'esq recreate --mount-cow') names='' offer=(-d) ;;
	'esq recreate --cow-owner') names='' offer=(-W '') ;;
	'esq recreate --mount' | 'esq recreate -v') names='' offer=(-d) ;;
	'esq recreate --hide') names='' offer=(-W '') ;;
	'esq recreate --guest-only') names='' offer=(-W '') ;;
	'esq recreate --cache-dir') names='' offer=(-d) ;;
	'esq recreate --index-url') names='' offer=(-W '') ;;
	'esq recreate --quicksand-index') names='' offer=(-W '') ;;
	'esq recreate --wheel-dir') names='' offer=(-d) ;;
	'esq recreate --max-processes') names='' offer=(-W '') ;;
	'esq recreate --ttl') names='' offer=(-W '') ;;
	'esq recreate --idle-timeout') names='' offer=(-W '') ;;
	'esq recreate --keep-ready') names='' offer=(-W 'auto always never') ;;
	'esq recreate --config') names='' offer=(-f) ;;
	'esq ls --label') names='' offer=(-W '') ;;
	'esq ls --config') names='' offer=(-f) ;;
	'esq inspect --config') names='' offer=(-f) ;;
	'esq logs --config') names='' offer=(-f) ;;
	'esq save --config') names='' offer=(-f) ;;
	'esq checkpoint --delete' | 'esq checkpoint -d') names='TAG' offer=(-W '') ;;
	'esq checkpoint --config') names='' offer=(-f) ;;
	'esq revert --config') names='' offer=(-f) ;;
	'esq fork --from') names='TAG' offer=(-W '') ;;
	'esq fork --count' | 'esq fork -n') names='' offer=(-W '') ;;
	'esq fork --config') names='' offer=(-f) ;;
	'esq export --from') names='TAG' offer=(-W '') ;;
	'esq export --as') names='' offer=(-W '') ;;
	'esq export --config') names='' offer=(-f) ;;
	'esq import --from') names='' offer=(-W '') ;;
	'esq import --accel') names='' offer=(-W 'auto kvm hvf tcg tcg-single tcg-multi') ;;
	'esq import --config') names='' offer=(-f) ;;
	'esq diff --mount') names='' offer=(-W '') ;;
	'esq diff --config') names='' offer=(-f) ;;
	'esq apply --mount') names='' offer=(-W '') ;;
	'esq apply --config') names='' offer=(-f) ;;
	'esq discard --mount') names='' offer=(-W '') ;;
	'esq discard --config') names='' offer=(-f) ;;
	'esq image --config') names='' offer=(-f) ;;
	'esq image prepare --allow') names='' offer=(-W 'npm pypi apk apt cargo go maven rubygems github huggingface anthropic openai public') ;;
	'esq image prepare --upstream-proxy') names='' offer=(-W '') ;;
	'esq image prepare --upstream-ca') names='' offer=(-f) ;;
	'esq image prepare --image') names='IMAGE' offer=(-d) ;;
	'esq image prepare --packages') names='' offer=(-W '') ;;
	'esq image prepare --run') names='' offer=(-f) ;;
	'esq image prepare --mirror') names='' offer=(-W '') ;;
	'esq image prepare --mirror-key') names='' offer=(-f) ;;
	'esq image prepare --base-version') names='' offer=(-W '') ;;
	'esq image prepare --parent') names='' offer=(-W '') ;;
	'esq image prepare --sha256') names='' offer=(-W '') ;;
	'esq image prepare --arch') names='' offer=(-W 'arm64 x86_64') ;;
	'esq image prepare --cpus') names='' offer=(-W '') ;;
	'esq image prepare --memory' | 'esq image prepare -m') names='' offer=(-W '') ;;
	'esq image prepare --disk-size') names='' offer=(-W '') ;;
	'esq image prepare --accel') names='' offer=(-W 'auto kvm hvf tcg tcg-single tcg-multi') ;;
	'esq image prepare --init') names='' offer=(-W 'auto image esq') ;;
	'esq image prepare --boot-timeout') names='' offer=(-W '') ;;
	'esq image prepare --cache-dir') names='' offer=(-d) ;;
	'esq image prepare --index-url') names='' offer=(-W '') ;;
	'esq image prepare --quicksand-index') names='' offer=(-W '') ;;
	'esq image prepare --wheel-dir') names='' offer=(-d) ;;
	'esq image prepare --config') names='' offer=(-f) ;;
	'esq image key --allow') names='' offer=(-W 'npm pypi apk apt cargo go maven rubygems github huggingface anthropic openai public') ;;
	'esq image key --upstream-proxy') names='' offer=(-W '') ;;
	'esq image key --upstream-ca') names='' offer=(-f) ;;
	'esq image key --image') names='IMAGE' offer=(-d) ;;
	'esq image key --packages') names='' offer=(-W '') ;;
	'esq image key --run') names='' offer=(-f) ;;
	'esq image key --mirror') names='' offer=(-W '') ;;
	'esq image key --mirror-key') names='' offer=(-f) ;;
	'esq image key --base-version') names='' offer=(-W '') ;;
	'esq image key --parent') names='' offer=(-W '') ;;
	'esq image key --sha256') names='' offer=(-W '') ;;
	'esq image key --arch') names='' offer=(-W 'arm64 x86_64') ;;
	'esq image key --cpus') names='' offer=(-W '') ;;
	'esq image key --memory' | 'esq image key -m') names='' offer=(-W '') ;;
	'esq image key --disk-size') names='' offer=(-W '') ;;
	'esq image key --accel') names='' offer=(-W 'auto kvm hvf tcg tcg-single tcg-multi') ;;
	'esq image key --init') names='' offer=(-W 'auto image esq') ;;
	'esq image key --boot-timeout') names='' offer=(-W '') ;;
	'esq image key --cache-dir') names='' offer=(-d) ;;
	'esq image key --index-url') names='' offer=(-W '') ;;
	'esq image key --quicksand-index') names='' offer=(-W '') ;;
	'esq image key --wheel-dir') names='' offer=(-d) ;;
	'esq image key --config') names='' offer=(-f) ;;
	'esq image ls --cache-dir') names='' offer=(-d) ;;
	'esq image ls --index-url') names='' offer=(-W '') ;;
	'esq image ls --quicksand-index') names='' offer=(-W '') ;;
	'esq image ls --wheel-dir') names='' offer=(-d) ;;
	'esq image ls --config') names='' offer=(-f) ;;
	'esq image inspect --arch') names='' offer=(-W 'arm64 x86_64') ;;
	'esq image inspect --cache-dir') names='' offer=(-d) ;;
	'esq image inspect --index-url') names='' offer=(-W '') ;;
	'esq image inspect --quicksand-index') names='' offer=(-W '') ;;
	'esq image inspect --wheel-dir') names='' offer=(-d) ;;
	'esq image inspect --config') names='' offer=(-f) ;;
	'esq image rm --arch') names='' offer=(-W 'arm64 x86_64') ;;
	'esq image rm --cache-dir') names='' offer=(-d) ;;
	'esq image rm --index-url') names='' offer=(-W '') ;;
	'esq image rm --quicksand-index') names='' offer=(-W '') ;;
	'esq image rm --wheel-dir') names='' offer=(-d) ;;
	'esq image rm --config') names='' offer=(-f) ;;
	'esq image gc --days') names='' offer=(-W '') ;;
	'esq image gc --cache-dir') names='' offer=(-d) ;;
	'esq image gc --index-url') names='' offer=(-W '') ;;
	'esq image gc --quicksand-index') names='' offer=(-W '') ;;
	'esq image gc --wheel-dir') names='' offer=(-d) ;;
	'esq image gc --config') names='' offer=(-f) ;;
	'esq image import --name') names='' offer=(-W '') ;;
	'esq image import --arch') names='' offer=(-W 'arm64 x86_64') ;;
	'esq image import --cpus') names='' offer=(-W '') ;;
	'esq image import --memory' | 'esq image import -m') names='' offer=(-W '') ;;
	'esq image import --disk-size') names='' offer=(-W '') ;;
	'esq image import --accel') names='' offer=(-W 'auto kvm hvf tcg tcg-single tcg-multi') ;;
	'esq image import --init') names='' offer=(-W 'auto image esq') ;;
	'esq image import --boot-timeout') names='' offer=(-W '') ;;
	'esq image import --cache-dir') names='' offer=(-d) ;;
	'esq image import --index-url') names='' offer=(-W '') ;;
	'esq image import --quicksand-index') names='' offer=(-W '') ;;
	'esq image import --wheel-dir') names='' offer=(-d) ;;
	'esq image import --config') names='' offer=(-f) ;;
	'esq image export --base-version') names='' offer=(-W '') ;;
	'esq image export --arch') names='' offer=(-W 'arm64 x86_64') ;;
	'esq image export --cache-dir') names='' offer=(-d) ;;
	'esq image export --index-url') names='' offer=(-W '') ;;
	'esq image export --quicksand-index') names='' offer=(-W '') ;;
	'esq image export --wheel-dir') names='' offer=(-d) ;;
	'esq image export --config') names='' offer=(-f) ;;
	'esq image build --name') names='' offer=(-W '') ;;
	'esq image build --rootfs-size-mb') names='' offer=(-W '') ;;
	'esq image build --upstream-proxy') names='' offer=(-W '') ;;
	'esq image build --upstream-ca') names='' offer=(-f) ;;
	'esq image build --containerfile') names='' offer=(-f) ;;
	'esq image build --dockerfile') names='' offer=(-f) ;;
	'esq image build --target') names='' offer=(-W '') ;;
	'esq image build --build-arg') names='' offer=(-W '') ;;
	'esq image build --secret') names='' offer=(-W '') ;;
	'esq image build --allow') names='' offer=(-W '') ;;
	'esq image build --network') names='' offer=(-W 'none full') ;;
	'esq image build --packages') names='' offer=(-W '') ;;
	'esq image build --mirror') names='' offer=(-W '') ;;
	'esq image build --base-image') names='IMAGE' offer=(-W '') ;;
	'esq image build --base-containerfile') names='' offer=(-f) ;;
	'esq image build --agent-containerfile') names='' offer=(-f) ;;
	'esq image build --arch') names='' offer=(-W 'arm64 x86_64') ;;
	'esq image build --cpus') names='' offer=(-W '') ;;
	'esq image build --memory' | 'esq image build -m') names='' offer=(-W '') ;;
	'esq image build --disk-size') names='' offer=(-W '') ;;
	'esq image build --accel') names='' offer=(-W 'auto kvm hvf tcg tcg-single tcg-multi') ;;
	'esq image build --init') names='' offer=(-W 'auto image esq') ;;
	'esq image build --boot-timeout') names='' offer=(-W '') ;;
	'esq image build --cache-dir') names='' offer=(-d) ;;
	'esq image build --index-url') names='' offer=(-W '') ;;
	'esq image build --quicksand-index') names='' offer=(-W '') ;;
	'esq image build --wheel-dir') names='' offer=(-d) ;;
	'esq image build --kernel-url') names='' offer=(-W '') ;;
	'esq image build --ssh-public-key') names='' offer=(-W '') ;;
	'esq image build --print-sdk-sketch') names='' offer=(-W '') ;;
	'esq image build --config') names='' offer=(-f) ;;
	'esq doctor --accel') names='' offer=(-W 'auto kvm hvf tcg tcg-single tcg-multi') ;;
	'esq doctor --cache-dir') names='' offer=(-d) ;;
	'esq doctor --index-url') names='' offer=(-W '') ;;
	'esq doctor --quicksand-index') names='' offer=(-W '') ;;
	'esq doctor --wheel-dir') names='' offer=(-d) ;;
	'esq doctor --config') names='' offer=(-f) ;;
	'esq network --config') names='' offer=(-f) ;;
	'esq network status --host-port') names='' offer=(-W '') ;;
	'esq network status --config') names='' offer=(-f) ;;
	'esq network log --config') names='' offer=(-f) ;;
	'esq network allow --config') names='' offer=(-f) ;;
	'esq network deny --config') names='' offer=(-f) ;;
	'esq network forward --name') names='' offer=(-W '') ;;
	'esq network forward --config') names='' offer=(-f) ;;
	'esq network auth-port --host-port') names='' offer=(-W '') ;;
	'esq network auth-port --guest-port') names='' offer=(-W '') ;;
	'esq network auth-port --config') names='' offer=(-f) ;;
	'esq network close-auth-port --config') names='' offer=(-f) ;;
	'esq user --config') names='' offer=(-f) ;;
	'esq user add --config') names='' offer=(-f) ;;
	'esq user rm --config') names='' offer=(-f) ;;
	'esq user ls --config') names='' offer=(-f) ;;
	'esq desktop --config') names='' offer=(-f) ;;
	'esq desktop screenshot --config') names='' offer=(-f) ;;
	'esq desktop size --config') names='' offer=(-f) ;;
	'esq desktop position --config') names='' offer=(-f) ;;
	'esq desktop type --config') names='' offer=(-f) ;;
	'esq desktop key --config') names='' offer=(-f) ;;
	'esq desktop move --config') names='' offer=(-f) ;;
	'esq desktop click --button') names='' offer=(-W 'left middle right wheel-up wheel-down') ;;
	'esq desktop click --count') names='' offer=(-W '') ;;
	'esq desktop click --hold') names='' offer=(-W '') ;;
	'esq desktop click --config') names='' offer=(-f) ;;
	'esq desktop drag --button') names='' offer=(-W 'left middle right') ;;
	'esq desktop drag --hold') names='' offer=(-W '') ;;
	'esq desktop drag --config') names='' offer=(-f) ;;
	'esq desktop scroll --count') names='' offer=(-W '') ;;
	'esq desktop scroll --hold') names='' offer=(-W '') ;;
	'esq desktop scroll --config') names='' offer=(-f) ;;
	'esq desktop view --port') names='' offer=(-W '') ;;
	'esq desktop view --allow-user') names='' offer=(-W '') ;;
	'esq desktop view --config') names='' offer=(-f) ;;
	'esq mount --hide') names='' offer=(-W '') ;;
	'esq mount --guest-only') names='' offer=(-W '') ;;
	'esq mount --config') names='' offer=(-f) ;;
	'esq unmount --config') names='' offer=(-f) ;;
	'esq cp --config') names='' offer=(-f) ;;
	'esq shell-prefix --config') names='' offer=(-f) ;;
	'esq completion --names') names='' offer=(-W '') ;;
	'esq completion --config') names='' offer=(-f) ;;
	'esq help --man-pages') names='' offer=(-d) ;;
	'esq help --config') names='' offer=(-f) ;;
	*) return 1 ;;
	esac
}

_esq() {
	local typed=${COMP_WORDS[COMP_CWORD]} path=esq option='' options offer word i
	local names words=()
	COMPREPLY=()
	for ((i = 1; i < COMP_CWORD; i++)); do
		word=${COMP_WORDS[i]}
		if [[ $option ]]; then
			[[ $word == = ]] || option=
		elif [[ $word == -- ]]; then
			return
		elif _esq_value "$path $word"; then
			option=$word
		else
			_esq_command "$path $word"
			words+=("$word")
		fi
	done
	_esq_command "$path"
	if [[ $option ]]; then
		_esq_value "$path $option"
		typed=${typed#=}
	elif [[ $typed == -* ]]; then
		offer=(-W "$options") names=
	fi
	[[ $names ]] && while IFS= read -r word; do
		[[ $word == "$typed"* ]] && COMPREPLY+=("$word")
	done < <(command esq completion --names "$names" -- "${words[@]}" 2>/dev/null)
	[[ ${offer[0]} == -W && ! $names ]] || compopt -o filenames 2>/dev/null
	while IFS= read -r word; do
		COMPREPLY+=("$word")
	done < <(compgen "${offer[@]}" -- "$typed")
}

complete -F _esq esq
