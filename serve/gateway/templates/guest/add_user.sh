# shellcheck shell=sh
# Adds the user $1 unless the image has it. A new one may use sudo with no password.

if ! id -u "$1" >/dev/null 2>&1; then
	if command -v useradd >/dev/null; then
		group=-U
		! grep -q "^$1:" /etc/group || group="-g$1"
		useradd --create-home --shell /bin/bash "$group" "$1"
	else
		adduser -D -s /bin/bash "$1"
	fi
	chown "$1:" "/home/$1"
	mkdir -p /etc/sudoers.d
	printf 'Defaults:%s !fqdn\n%s ALL=(ALL:ALL) NOPASSWD:SETENV: ALL\n' "$1" "$1" \
		>>/etc/sudoers.d/templates
fi
