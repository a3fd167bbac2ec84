# Made by `esq completion bash`.

_esq_command() {
	case $1 in
	'esq')
		path='esq'
		options='--version --config --trust-config --debug --help'
		offer=(-W 'exec connect serve mcp run shell create start stop rm recreate ls inspect logs save checkpoint revert fork image doctor network user mount unmount cp shell-prefix completion help') ;;
	'esq exec')
		path='esq exec'
		options='--tty --env --user --cwd --timeout --no-stdin --detach --fresh --image --packages --run --mirror --mirror-key --base-version --allow --proxy-config --proxy --upstream-proxy --upstream-ca --network --publish --guest-port --cpus --memory --disk-size --accel --boot-timeout --mount-rw --mount-ro --mount-cow --cow-owner --mount --preserve-paths --hide --guest-only --cache-dir --index-url --wheel-dir --save --compress --config --trust-config --debug --help'
		offer=(-W '') ;;
	'esq connect')
		path='esq connect'
		options='--print --json --keep --codex-pty --extension --image --packages --run --mirror --mirror-key --base-version --allow --proxy-config --proxy --upstream-proxy --upstream-ca --network --publish --guest-port --cpus --memory --disk-size --accel --boot-timeout --mount-rw --mount-ro --mount-cow --cow-owner --mount --preserve-paths --hide --guest-only --cache-dir --index-url --wheel-dir --config --trust-config --debug --help'
		offer=(-W 'claude codex pi') ;;
	'esq serve')
		path='esq serve'
		options='--port --detach --prepare-image --write-setup --image --packages --run --mirror --mirror-key --base-version --allow --proxy-config --proxy --upstream-proxy --upstream-ca --network --publish --guest-port --cpus --memory --disk-size --accel --boot-timeout --mount-rw --mount-ro --mount-cow --cow-owner --mount --preserve-paths --hide --guest-only --cache-dir --index-url --wheel-dir --max-processes --codex-pty --save --compress --config --trust-config --debug --help'
		offer=(-d) ;;
	'esq mcp')
		path='esq mcp'
		options='--fresh --image --packages --run --mirror --mirror-key --base-version --allow --proxy-config --proxy --upstream-proxy --upstream-ca --network --publish --guest-port --cpus --memory --disk-size --accel --boot-timeout --mount-rw --mount-ro --mount-cow --cow-owner --mount --preserve-paths --hide --guest-only --cache-dir --index-url --wheel-dir --config --trust-config --debug --help'
		offer=(-W '') ;;
	'esq run')
		path='esq run'
		options='--attach --no-attach --write-config --no-write-config --json --agent --os --install-timeout --name --project-path --writable-mounts --run-user --root --env --git-config --no-git-config --copy-host-credentials --no-copy-host-credentials --auth-port --no-auth-port --auth-host-port --auth-guest-port --stop-on-exit --keep-running --image --packages --run --mirror --mirror-key --base-version --allow --proxy-config --proxy --upstream-proxy --upstream-ca --network --publish --guest-port --cpus --memory --disk-size --accel --boot-timeout --mount-rw --mount-ro --mount-cow --cow-owner --mount --preserve-paths --hide --guest-only --cache-dir --index-url --wheel-dir --max-processes --codex-pty --config --trust-config --debug --help'
		offer=(-W '') ;;
	'esq shell')
		path='esq shell'
		options='--project-path --writable-mounts --run-user --root --env --git-config --no-git-config --copy-host-credentials --no-copy-host-credentials --auth-port --no-auth-port --auth-host-port --auth-guest-port --stop-on-exit --keep-running --mount-rw --mount-ro --mount-cow --cow-owner --mount --preserve-paths --config --trust-config --debug --help'
		offer=(-W '') ;;
	'esq create')
		path='esq create'
		options='--attach --no-attach --write-config --no-write-config --json --agent --os --install-timeout --name --project-path --writable-mounts --run-user --root --env --git-config --no-git-config --copy-host-credentials --no-copy-host-credentials --auth-port --no-auth-port --auth-host-port --auth-guest-port --stop-on-exit --keep-running --image --packages --run --mirror --mirror-key --base-version --allow --proxy-config --proxy --upstream-proxy --upstream-ca --network --publish --guest-port --cpus --memory --disk-size --accel --boot-timeout --mount-rw --mount-ro --mount-cow --cow-owner --mount --preserve-paths --hide --guest-only --cache-dir --index-url --wheel-dir --max-processes --codex-pty --config --trust-config --debug --help'
		offer=(-W '') ;;
	'esq start')
		path='esq start'
		options='--from --json --config --trust-config --debug --help'
		offer=(-W '') ;;
	'esq stop')
		path='esq stop'
		options='--port --all --force --config --trust-config --debug --help'
		offer=(-W '') ;;
	'esq rm' | 'esq remove')
		path='esq rm'
		options='--force --config --trust-config --debug --help'
		offer=(-W '') ;;
	'esq recreate')
		path='esq recreate'
		options='--force --attach --no-attach --write-config --no-write-config --json --agent --os --install-timeout --name --project-path --writable-mounts --run-user --root --env --git-config --no-git-config --copy-host-credentials --no-copy-host-credentials --auth-port --no-auth-port --auth-host-port --auth-guest-port --stop-on-exit --keep-running --image --packages --run --mirror --mirror-key --base-version --allow --proxy-config --proxy --upstream-proxy --upstream-ca --network --publish --guest-port --cpus --memory --disk-size --accel --boot-timeout --mount-rw --mount-ro --mount-cow --cow-owner --mount --preserve-paths --hide --guest-only --cache-dir --index-url --wheel-dir --max-processes --codex-pty --config --trust-config --debug --help'
		offer=(-W '') ;;
	'esq ls' | 'esq list')
		path='esq ls'
		options='--all --running --json --config --trust-config --debug --help'
		offer=(-W '') ;;
	'esq inspect')
		path='esq inspect'
		options='--json --config --trust-config --debug --help'
		offer=(-W '') ;;
	'esq logs')
		path='esq logs'
		options='--follow --json --config --trust-config --debug --help'
		offer=(-W '') ;;
	'esq save')
		path='esq save'
		options='--compress --json --config --trust-config --debug --help'
		offer=(-d) ;;
	'esq checkpoint')
		path='esq checkpoint'
		options='--list --delete --json --config --trust-config --debug --help'
		offer=(-W '') ;;
	'esq revert')
		path='esq revert'
		options='--disk-only --json --config --trust-config --debug --help'
		offer=(-W '') ;;
	'esq fork')
		path='esq fork'
		options='--from --count --json --config --trust-config --debug --help'
		offer=(-W '') ;;
	'esq image')
		path='esq image'
		options='--config --trust-config --debug --help'
		offer=(-W 'prepare ls inspect rm gc import export build-debian') ;;
	'esq image prepare')
		path='esq image prepare'
		options='--allow --upstream-proxy --upstream-ca --json --image --packages --run --mirror --mirror-key --base-version --cpus --memory --disk-size --accel --boot-timeout --cache-dir --index-url --wheel-dir --config --trust-config --debug --help'
		offer=(-W '') ;;
	'esq image ls' | 'esq image list')
		path='esq image ls'
		options='--json --cache-dir --index-url --wheel-dir --config --trust-config --debug --help'
		offer=(-W '') ;;
	'esq image inspect')
		path='esq image inspect'
		options='--json --cache-dir --index-url --wheel-dir --config --trust-config --debug --help'
		offer=(-d) ;;
	'esq image rm' | 'esq image remove')
		path='esq image rm'
		options='--force --json --cache-dir --index-url --wheel-dir --config --trust-config --debug --help'
		offer=(-d) ;;
	'esq image gc')
		path='esq image gc'
		options='--days --all --dry-run --json --cache-dir --index-url --wheel-dir --config --trust-config --debug --help'
		offer=(-W '') ;;
	'esq image import')
		path='esq image import'
		options='--name --force --json --cpus --memory --disk-size --accel --boot-timeout --cache-dir --index-url --wheel-dir --config --trust-config --debug --help'
		offer=(-f) ;;
	'esq image export')
		path='esq image export'
		options='--base-version --json --cache-dir --index-url --wheel-dir --config --trust-config --debug --help'
		offer=(-f) ;;
	'esq image build-debian' | 'esq image build')
		path='esq image build-debian'
		options='--name --with-docker --packages --mirror --force --upstream-proxy --upstream-ca --json --cpus --memory --disk-size --accel --boot-timeout --cache-dir --index-url --wheel-dir --config --trust-config --debug --help'
		offer=(-W '') ;;
	'esq doctor')
		path='esq doctor'
		options='--accel --json --cache-dir --index-url --wheel-dir --config --trust-config --debug --help'
		offer=(-W '') ;;
	'esq network')
		path='esq network'
		options='--config --trust-config --debug --help'
		offer=(-W 'status log allow forward auth-port close-auth-port') ;;
	'esq network status')
		path='esq network status'
		options='--host-port --json --config --trust-config --debug --help'
		offer=(-W '') ;;
	'esq network log')
		path='esq network log'
		options='--follow --denied --json --config --trust-config --debug --help'
		offer=(-W '') ;;
	'esq network allow')
		path='esq network allow'
		options='--json --config --trust-config --debug --help'
		offer=(-W 'npm pypi apk apt cargo go github anthropic openai') ;;
	'esq network forward')
		path='esq network forward'
		options='--name --detach --close --json --config --trust-config --debug --help'
		offer=(-W '') ;;
	'esq network auth-port')
		path='esq network auth-port'
		options='--host-port --guest-port --replace --json --config --trust-config --debug --help'
		offer=(-W '') ;;
	'esq network close-auth-port')
		path='esq network close-auth-port'
		options='--config --trust-config --debug --help'
		offer=(-W '') ;;
	'esq user')
		path='esq user'
		options='--config --trust-config --debug --help'
		offer=(-W 'add rm ls') ;;
	'esq user add')
		path='esq user add'
		options='--json --config --trust-config --debug --help'
		offer=(-W '') ;;
	'esq user rm' | 'esq user remove')
		path='esq user rm'
		options='--keep-home --config --trust-config --debug --help'
		offer=(-W '') ;;
	'esq user ls' | 'esq user list')
		path='esq user ls'
		options='--json --config --trust-config --debug --help'
		offer=(-W '') ;;
	'esq mount')
		path='esq mount'
		options='--read-only --preserve-paths --list --json --hide --guest-only --config --trust-config --debug --help'
		offer=(-d) ;;
	'esq unmount' | 'esq umount')
		path='esq unmount'
		options='--json --config --trust-config --debug --help'
		offer=(-d) ;;
	'esq cp')
		path='esq cp'
		options='--json --config --trust-config --debug --help'
		offer=(-f) ;;
	'esq shell-prefix')
		path='esq shell-prefix'
		options='--no-stdin --config --trust-config --debug --help'
		offer=(-W '') ;;
	'esq completion')
		path='esq completion'
		options='--config --trust-config --debug --help'
		offer=(-W 'bash zsh fish') ;;
	'esq help')
		path='esq help'
		options='--config --trust-config --debug --help'
		offer=(-W 'exec connect serve mcp run shell create start stop rm recreate ls inspect logs save checkpoint revert fork image doctor network user mount unmount cp shell-prefix completion help') ;;
	esac
}

_esq_value() {
	case $1 in
	'esq --config') offer=(-f) ;;
	'esq exec --env' | 'esq exec -e') offer=(-W '') ;;
	'esq exec --user' | 'esq exec -u') offer=(-W '') ;;
	'esq exec --cwd' | 'esq exec -C') offer=(-W '') ;;
	'esq exec --timeout') offer=(-W '') ;;
	'esq exec --image') offer=(-d) ;;
	'esq exec --packages') offer=(-W '') ;;
	'esq exec --run') offer=(-f) ;;
	'esq exec --mirror') offer=(-W '') ;;
	'esq exec --mirror-key') offer=(-f) ;;
	'esq exec --base-version') offer=(-W '') ;;
	'esq exec --allow') offer=(-W 'npm pypi apk apt cargo go github anthropic openai') ;;
	'esq exec --proxy-config') offer=(-f) ;;
	'esq exec --upstream-proxy') offer=(-W '') ;;
	'esq exec --upstream-ca') offer=(-f) ;;
	'esq exec --network') offer=(-W 'none mounts-only full') ;;
	'esq exec --publish' | 'esq exec -p') offer=(-W '') ;;
	'esq exec --guest-port' | 'esq exec -g') offer=(-W '') ;;
	'esq exec --cpus') offer=(-W '') ;;
	'esq exec --memory') offer=(-W '') ;;
	'esq exec --disk-size') offer=(-W '') ;;
	'esq exec --accel') offer=(-W 'auto kvm hvf tcg tcg-single tcg-multi') ;;
	'esq exec --boot-timeout') offer=(-W '') ;;
	'esq exec --mount-rw') offer=(-d) ;;
	'esq exec --mount-ro') offer=(-d) ;;
	'esq exec --mount-cow') offer=(-d) ;;
	'esq exec --cow-owner') offer=(-W '') ;;
	'esq exec --mount' | 'esq exec -v') offer=(-d) ;;
	'esq exec --hide') offer=(-W '') ;;
	'esq exec --guest-only') offer=(-W '') ;;
	'esq exec --cache-dir') offer=(-d) ;;
	'esq exec --index-url') offer=(-W '') ;;
	'esq exec --wheel-dir') offer=(-d) ;;
	'esq exec --save' | 'esq exec -o') offer=(-d) ;;
	'esq exec --config') offer=(-f) ;;
	'esq connect --extension') offer=(-f) ;;
	'esq connect --image') offer=(-d) ;;
	'esq connect --packages') offer=(-W '') ;;
	'esq connect --run') offer=(-f) ;;
	'esq connect --mirror') offer=(-W '') ;;
	'esq connect --mirror-key') offer=(-f) ;;
	'esq connect --base-version') offer=(-W '') ;;
	'esq connect --allow') offer=(-W 'npm pypi apk apt cargo go github anthropic openai') ;;
	'esq connect --proxy-config') offer=(-f) ;;
	'esq connect --upstream-proxy') offer=(-W '') ;;
	'esq connect --upstream-ca') offer=(-f) ;;
	'esq connect --network') offer=(-W 'none mounts-only full') ;;
	'esq connect --publish' | 'esq connect -p') offer=(-W '') ;;
	'esq connect --guest-port' | 'esq connect -g') offer=(-W '') ;;
	'esq connect --cpus') offer=(-W '') ;;
	'esq connect --memory') offer=(-W '') ;;
	'esq connect --disk-size') offer=(-W '') ;;
	'esq connect --accel') offer=(-W 'auto kvm hvf tcg tcg-single tcg-multi') ;;
	'esq connect --boot-timeout') offer=(-W '') ;;
	'esq connect --mount-rw') offer=(-d) ;;
	'esq connect --mount-ro') offer=(-d) ;;
	'esq connect --mount-cow') offer=(-d) ;;
	'esq connect --cow-owner') offer=(-W '') ;;
	'esq connect --mount' | 'esq connect -v') offer=(-d) ;;
	'esq connect --hide') offer=(-W '') ;;
	'esq connect --guest-only') offer=(-W '') ;;
	'esq connect --cache-dir') offer=(-d) ;;
	'esq connect --index-url') offer=(-W '') ;;
	'esq connect --wheel-dir') offer=(-d) ;;
	'esq connect --config') offer=(-f) ;;
	'esq serve --port') offer=(-W '') ;;
	'esq serve --write-setup') offer=(-d) ;;
	'esq serve --image') offer=(-d) ;;
	'esq serve --packages') offer=(-W '') ;;
	'esq serve --run') offer=(-f) ;;
	'esq serve --mirror') offer=(-W '') ;;
	'esq serve --mirror-key') offer=(-f) ;;
	'esq serve --base-version') offer=(-W '') ;;
	'esq serve --allow') offer=(-W 'npm pypi apk apt cargo go github anthropic openai') ;;
	'esq serve --proxy-config') offer=(-f) ;;
	'esq serve --upstream-proxy') offer=(-W '') ;;
	'esq serve --upstream-ca') offer=(-f) ;;
	'esq serve --network') offer=(-W 'none mounts-only full') ;;
	'esq serve --publish' | 'esq serve -p') offer=(-W '') ;;
	'esq serve --guest-port' | 'esq serve -g') offer=(-W '') ;;
	'esq serve --cpus') offer=(-W '') ;;
	'esq serve --memory') offer=(-W '') ;;
	'esq serve --disk-size') offer=(-W '') ;;
	'esq serve --accel') offer=(-W 'auto kvm hvf tcg tcg-single tcg-multi') ;;
	'esq serve --boot-timeout') offer=(-W '') ;;
	'esq serve --mount-rw') offer=(-d) ;;
	'esq serve --mount-ro') offer=(-d) ;;
	'esq serve --mount-cow') offer=(-d) ;;
	'esq serve --cow-owner') offer=(-W '') ;;
	'esq serve --mount' | 'esq serve -v') offer=(-d) ;;
	'esq serve --hide') offer=(-W '') ;;
	'esq serve --guest-only') offer=(-W '') ;;
	'esq serve --cache-dir') offer=(-d) ;;
	'esq serve --index-url') offer=(-W '') ;;
	'esq serve --wheel-dir') offer=(-d) ;;
	'esq serve --max-processes') offer=(-W '') ;;
	'esq serve --save' | 'esq serve -o') offer=(-d) ;;
	'esq serve --config') offer=(-f) ;;
	'esq mcp --image') offer=(-d) ;;
	'esq mcp --packages') offer=(-W '') ;;
	'esq mcp --run') offer=(-f) ;;
	'esq mcp --mirror') offer=(-W '') ;;
	'esq mcp --mirror-key') offer=(-f) ;;
	'esq mcp --base-version') offer=(-W '') ;;
	'esq mcp --allow') offer=(-W 'npm pypi apk apt cargo go github anthropic openai') ;;
	'esq mcp --proxy-config') offer=(-f) ;;
	'esq mcp --upstream-proxy') offer=(-W '') ;;
	'esq mcp --upstream-ca') offer=(-f) ;;
	'esq mcp --network') offer=(-W 'none mounts-only full') ;;
	'esq mcp --publish' | 'esq mcp -p') offer=(-W '') ;;
	'esq mcp --guest-port' | 'esq mcp -g') offer=(-W '') ;;
	'esq mcp --cpus') offer=(-W '') ;;
	'esq mcp --memory') offer=(-W '') ;;
	'esq mcp --disk-size') offer=(-W '') ;;
	'esq mcp --accel') offer=(-W 'auto kvm hvf tcg tcg-single tcg-multi') ;;
	'esq mcp --boot-timeout') offer=(-W '') ;;
	'esq mcp --mount-rw') offer=(-d) ;;
	'esq mcp --mount-ro') offer=(-d) ;;
	'esq mcp --mount-cow') offer=(-d) ;;
	'esq mcp --cow-owner') offer=(-W '') ;;
	'esq mcp --mount' | 'esq mcp -v') offer=(-d) ;;
	'esq mcp --hide') offer=(-W '') ;;
	'esq mcp --guest-only') offer=(-W '') ;;
	'esq mcp --cache-dir') offer=(-d) ;;
	'esq mcp --index-url') offer=(-W '') ;;
	'esq mcp --wheel-dir') offer=(-d) ;;
	'esq mcp --config') offer=(-f) ;;
	'esq run --agent') offer=(-W 'pi claude codex') ;;
	'esq run --os') offer=(-W 'debian ubuntu alpine') ;;
	'esq run --install-timeout') offer=(-W '') ;;
	'esq run --name') offer=(-W '') ;;
	'esq run --project-path') offer=(-d) ;;
	'esq run --run-user') offer=(-W '') ;;
	'esq run --env' | 'esq run -e') offer=(-W '') ;;
	'esq run --auth-host-port') offer=(-W '') ;;
	'esq run --auth-guest-port') offer=(-W '') ;;
	'esq run --image') offer=(-d) ;;
	'esq run --packages') offer=(-W '') ;;
	'esq run --run') offer=(-f) ;;
	'esq run --mirror') offer=(-W '') ;;
	'esq run --mirror-key') offer=(-f) ;;
	'esq run --base-version') offer=(-W '') ;;
	'esq run --allow') offer=(-W 'npm pypi apk apt cargo go github anthropic openai') ;;
	'esq run --proxy-config') offer=(-f) ;;
	'esq run --upstream-proxy') offer=(-W '') ;;
	'esq run --upstream-ca') offer=(-f) ;;
	'esq run --network') offer=(-W 'none mounts-only full') ;;
	'esq run --publish' | 'esq run -p') offer=(-W '') ;;
	'esq run --guest-port' | 'esq run -g') offer=(-W '') ;;
	'esq run --cpus') offer=(-W '') ;;
	'esq run --memory') offer=(-W '') ;;
	'esq run --disk-size') offer=(-W '') ;;
	'esq run --accel') offer=(-W 'auto kvm hvf tcg tcg-single tcg-multi') ;;
	'esq run --boot-timeout') offer=(-W '') ;;
	'esq run --mount-rw') offer=(-d) ;;
	'esq run --mount-ro') offer=(-d) ;;
	'esq run --mount-cow') offer=(-d) ;;
	'esq run --cow-owner') offer=(-W '') ;;
	'esq run --mount' | 'esq run -v') offer=(-d) ;;
	'esq run --hide') offer=(-W '') ;;
	'esq run --guest-only') offer=(-W '') ;;
	'esq run --cache-dir') offer=(-d) ;;
	'esq run --index-url') offer=(-W '') ;;
	'esq run --wheel-dir') offer=(-d) ;;
	'esq run --max-processes') offer=(-W '') ;;
	'esq run --config') offer=(-f) ;;
	'esq shell --project-path') offer=(-d) ;;
	'esq shell --run-user') offer=(-W '') ;;
	'esq shell --env' | 'esq shell -e') offer=(-W '') ;;
	'esq shell --auth-host-port') offer=(-W '') ;;
	'esq shell --auth-guest-port') offer=(-W '') ;;
	'esq shell --mount-rw') offer=(-d) ;;
	'esq shell --mount-ro') offer=(-d) ;;
	'esq shell --mount-cow') offer=(-d) ;;
	'esq shell --cow-owner') offer=(-W '') ;;
	'esq shell --mount' | 'esq shell -v') offer=(-d) ;;
	'esq shell --config') offer=(-f) ;;
	'esq create --agent') offer=(-W 'pi claude codex') ;;
	'esq create --os') offer=(-W 'debian ubuntu alpine') ;;
	'esq create --install-timeout') offer=(-W '') ;;
	'esq create --name') offer=(-W '') ;;
	'esq create --project-path') offer=(-d) ;;
	'esq create --run-user') offer=(-W '') ;;
	'esq create --env' | 'esq create -e') offer=(-W '') ;;
	'esq create --auth-host-port') offer=(-W '') ;;
	'esq create --auth-guest-port') offer=(-W '') ;;
	'esq create --image') offer=(-d) ;;
	'esq create --packages') offer=(-W '') ;;
	'esq create --run') offer=(-f) ;;
	'esq create --mirror') offer=(-W '') ;;
	'esq create --mirror-key') offer=(-f) ;;
	'esq create --base-version') offer=(-W '') ;;
	'esq create --allow') offer=(-W 'npm pypi apk apt cargo go github anthropic openai') ;;
	'esq create --proxy-config') offer=(-f) ;;
	'esq create --upstream-proxy') offer=(-W '') ;;
	'esq create --upstream-ca') offer=(-f) ;;
	'esq create --network') offer=(-W 'none mounts-only full') ;;
	'esq create --publish' | 'esq create -p') offer=(-W '') ;;
	'esq create --guest-port' | 'esq create -g') offer=(-W '') ;;
	'esq create --cpus') offer=(-W '') ;;
	'esq create --memory') offer=(-W '') ;;
	'esq create --disk-size') offer=(-W '') ;;
	'esq create --accel') offer=(-W 'auto kvm hvf tcg tcg-single tcg-multi') ;;
	'esq create --boot-timeout') offer=(-W '') ;;
	'esq create --mount-rw') offer=(-d) ;;
	'esq create --mount-ro') offer=(-d) ;;
	'esq create --mount-cow') offer=(-d) ;;
	'esq create --cow-owner') offer=(-W '') ;;
	'esq create --mount' | 'esq create -v') offer=(-d) ;;
	'esq create --hide') offer=(-W '') ;;
	'esq create --guest-only') offer=(-W '') ;;
	'esq create --cache-dir') offer=(-d) ;;
	'esq create --index-url') offer=(-W '') ;;
	'esq create --wheel-dir') offer=(-d) ;;
	'esq create --max-processes') offer=(-W '') ;;
	'esq create --config') offer=(-f) ;;
	'esq start --from') offer=(-W '') ;;
	'esq start --config') offer=(-f) ;;
	'esq stop --port') offer=(-W '') ;;
	'esq stop --config') offer=(-f) ;;
	'esq rm --config') offer=(-f) ;;
	'esq recreate --agent') offer=(-W 'pi claude codex') ;;
	'esq recreate --os') offer=(-W 'debian ubuntu alpine') ;;
	'esq recreate --install-timeout') offer=(-W '') ;;
	'esq recreate --name') offer=(-W '') ;;
	'esq recreate --project-path') offer=(-d) ;;
	'esq recreate --run-user') offer=(-W '') ;;
	'esq recreate --env' | 'esq recreate -e') offer=(-W '') ;;
	'esq recreate --auth-host-port') offer=(-W '') ;;
	'esq recreate --auth-guest-port') offer=(-W '') ;;
	'esq recreate --image') offer=(-d) ;;
	'esq recreate --packages') offer=(-W '') ;;
	'esq recreate --run') offer=(-f) ;;
	'esq recreate --mirror') offer=(-W '') ;;
	'esq recreate --mirror-key') offer=(-f) ;;
	'esq recreate --base-version') offer=(-W '') ;;
	'esq recreate --allow') offer=(-W 'npm pypi apk apt cargo go github anthropic openai') ;;
	'esq recreate --proxy-config') offer=(-f) ;;
	'esq recreate --upstream-proxy') offer=(-W '') ;;
	'esq recreate --upstream-ca') offer=(-f) ;;
	'esq recreate --network') offer=(-W 'none mounts-only full') ;;
	'esq recreate --publish' | 'esq recreate -p') offer=(-W '') ;;
	'esq recreate --guest-port' | 'esq recreate -g') offer=(-W '') ;;
	'esq recreate --cpus') offer=(-W '') ;;
	'esq recreate --memory') offer=(-W '') ;;
	'esq recreate --disk-size') offer=(-W '') ;;
	'esq recreate --accel') offer=(-W 'auto kvm hvf tcg tcg-single tcg-multi') ;;
	'esq recreate --boot-timeout') offer=(-W '') ;;
	'esq recreate --mount-rw') offer=(-d) ;;
	'esq recreate --mount-ro') offer=(-d) ;;
	'esq recreate --mount-cow') offer=(-d) ;;
	'esq recreate --cow-owner') offer=(-W '') ;;
	'esq recreate --mount' | 'esq recreate -v') offer=(-d) ;;
	'esq recreate --hide') offer=(-W '') ;;
	'esq recreate --guest-only') offer=(-W '') ;;
	'esq recreate --cache-dir') offer=(-d) ;;
	'esq recreate --index-url') offer=(-W '') ;;
	'esq recreate --wheel-dir') offer=(-d) ;;
	'esq recreate --max-processes') offer=(-W '') ;;
	'esq recreate --config') offer=(-f) ;;
	'esq ls --config') offer=(-f) ;;
	'esq inspect --config') offer=(-f) ;;
	'esq logs --config') offer=(-f) ;;
	'esq save --config') offer=(-f) ;;
	'esq checkpoint --delete' | 'esq checkpoint -d') offer=(-W '') ;;
	'esq checkpoint --config') offer=(-f) ;;
	'esq revert --config') offer=(-f) ;;
	'esq fork --from') offer=(-W '') ;;
	'esq fork --count' | 'esq fork -n') offer=(-W '') ;;
	'esq fork --config') offer=(-f) ;;
	'esq image --config') offer=(-f) ;;
	'esq image prepare --allow') offer=(-W 'npm pypi apk apt cargo go github anthropic openai') ;;
	'esq image prepare --upstream-proxy') offer=(-W '') ;;
	'esq image prepare --upstream-ca') offer=(-f) ;;
	'esq image prepare --image') offer=(-d) ;;
	'esq image prepare --packages') offer=(-W '') ;;
	'esq image prepare --run') offer=(-f) ;;
	'esq image prepare --mirror') offer=(-W '') ;;
	'esq image prepare --mirror-key') offer=(-f) ;;
	'esq image prepare --base-version') offer=(-W '') ;;
	'esq image prepare --cpus') offer=(-W '') ;;
	'esq image prepare --memory') offer=(-W '') ;;
	'esq image prepare --disk-size') offer=(-W '') ;;
	'esq image prepare --accel') offer=(-W 'auto kvm hvf tcg tcg-single tcg-multi') ;;
	'esq image prepare --boot-timeout') offer=(-W '') ;;
	'esq image prepare --cache-dir') offer=(-d) ;;
	'esq image prepare --index-url') offer=(-W '') ;;
	'esq image prepare --wheel-dir') offer=(-d) ;;
	'esq image prepare --config') offer=(-f) ;;
	'esq image ls --cache-dir') offer=(-d) ;;
	'esq image ls --index-url') offer=(-W '') ;;
	'esq image ls --wheel-dir') offer=(-d) ;;
	'esq image ls --config') offer=(-f) ;;
	'esq image inspect --cache-dir') offer=(-d) ;;
	'esq image inspect --index-url') offer=(-W '') ;;
	'esq image inspect --wheel-dir') offer=(-d) ;;
	'esq image inspect --config') offer=(-f) ;;
	'esq image rm --cache-dir') offer=(-d) ;;
	'esq image rm --index-url') offer=(-W '') ;;
	'esq image rm --wheel-dir') offer=(-d) ;;
	'esq image rm --config') offer=(-f) ;;
	'esq image gc --days') offer=(-W '') ;;
	'esq image gc --cache-dir') offer=(-d) ;;
	'esq image gc --index-url') offer=(-W '') ;;
	'esq image gc --wheel-dir') offer=(-d) ;;
	'esq image gc --config') offer=(-f) ;;
	'esq image import --name') offer=(-W '') ;;
	'esq image import --cpus') offer=(-W '') ;;
	'esq image import --memory') offer=(-W '') ;;
	'esq image import --disk-size') offer=(-W '') ;;
	'esq image import --accel') offer=(-W 'auto kvm hvf tcg tcg-single tcg-multi') ;;
	'esq image import --boot-timeout') offer=(-W '') ;;
	'esq image import --cache-dir') offer=(-d) ;;
	'esq image import --index-url') offer=(-W '') ;;
	'esq image import --wheel-dir') offer=(-d) ;;
	'esq image import --config') offer=(-f) ;;
	'esq image export --base-version') offer=(-W '') ;;
	'esq image export --cache-dir') offer=(-d) ;;
	'esq image export --index-url') offer=(-W '') ;;
	'esq image export --wheel-dir') offer=(-d) ;;
	'esq image export --config') offer=(-f) ;;
	'esq image build-debian --name') offer=(-W '') ;;
	'esq image build-debian --packages') offer=(-W '') ;;
	'esq image build-debian --mirror') offer=(-W '') ;;
	'esq image build-debian --upstream-proxy') offer=(-W '') ;;
	'esq image build-debian --upstream-ca') offer=(-f) ;;
	'esq image build-debian --cpus') offer=(-W '') ;;
	'esq image build-debian --memory') offer=(-W '') ;;
	'esq image build-debian --disk-size') offer=(-W '') ;;
	'esq image build-debian --accel') offer=(-W 'auto kvm hvf tcg tcg-single tcg-multi') ;;
	'esq image build-debian --boot-timeout') offer=(-W '') ;;
	'esq image build-debian --cache-dir') offer=(-d) ;;
	'esq image build-debian --index-url') offer=(-W '') ;;
	'esq image build-debian --wheel-dir') offer=(-d) ;;
	'esq image build-debian --config') offer=(-f) ;;
	'esq doctor --accel') offer=(-W 'auto kvm hvf tcg tcg-single tcg-multi') ;;
	'esq doctor --cache-dir') offer=(-d) ;;
	'esq doctor --index-url') offer=(-W '') ;;
	'esq doctor --wheel-dir') offer=(-d) ;;
	'esq doctor --config') offer=(-f) ;;
	'esq network --config') offer=(-f) ;;
	'esq network status --host-port') offer=(-W '') ;;
	'esq network status --config') offer=(-f) ;;
	'esq network log --config') offer=(-f) ;;
	'esq network allow --config') offer=(-f) ;;
	'esq network forward --name') offer=(-W '') ;;
	'esq network forward --config') offer=(-f) ;;
	'esq network auth-port --host-port') offer=(-W '') ;;
	'esq network auth-port --guest-port') offer=(-W '') ;;
	'esq network auth-port --config') offer=(-f) ;;
	'esq network close-auth-port --config') offer=(-f) ;;
	'esq user --config') offer=(-f) ;;
	'esq user add --config') offer=(-f) ;;
	'esq user rm --config') offer=(-f) ;;
	'esq user ls --config') offer=(-f) ;;
	'esq mount --hide') offer=(-W '') ;;
	'esq mount --guest-only') offer=(-W '') ;;
	'esq mount --config') offer=(-f) ;;
	'esq unmount --config') offer=(-f) ;;
	'esq cp --config') offer=(-f) ;;
	'esq shell-prefix --config') offer=(-f) ;;
	'esq completion --config') offer=(-f) ;;
	'esq help --config') offer=(-f) ;;
	*) return 1 ;;
	esac
}

_esq() {
	local typed=${COMP_WORDS[COMP_CWORD]} path=esq option='' options offer word i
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
		fi
	done
	_esq_command "$path"
	if [[ $option ]]; then
		_esq_value "$path $option"
		typed=${typed#=}
	elif [[ $typed == -* ]]; then
		offer=(-W "$options")
	fi
	[[ ${offer[0]} == -W ]] || compopt -o filenames 2>/dev/null
	while IFS= read -r word; do
		COMPREPLY+=("$word")
	done < <(compgen "${offer[@]}" -- "$typed")
}

complete -F _esq esq
