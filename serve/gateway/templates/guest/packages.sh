# shellcheck shell=sh
# Goes before a script that installs packages.

# Each argument is COMMAND:PACKAGE, with Debian's name for the package. Fails if it cannot get one.
install_missing() {
	missing=
	for pair in "$@"; do
		command -v "${pair%:*}" >/dev/null || missing="$missing ${pair#*:}"
	done
	[ -n "$missing" ] || return 0
	echo "installing$missing"
	# shellcheck disable=SC2046,SC2086 # lists of words
	if command -v apt-get >/dev/null; then
		apt-get -q -o APT::Update::Error-Mode=any -o Acquire::Retries=0 update &&
			DEBIAN_FRONTEND=noninteractive apt-get -qy -o Dpkg::Use-Pty=0 \
				-o Dpkg::Options::=--force-unsafe-io --no-install-recommends install $missing
	elif command -v apk >/dev/null; then
		apk add --no-cache $(echo "$missing" | sed s/python3-pip/py3-pip/)
	elif command -v dnf >/dev/null; then
		dnf -y install $(echo "$missing" | sed 's/iproute2/iproute/; s/procps/procps-ng/')
	else
		return 1
	fi
}
