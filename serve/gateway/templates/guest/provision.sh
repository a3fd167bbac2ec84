# shellcheck shell=sh
# Gives any image what the SDKs count on. It follows packages.sh and add_user.sh, and $1 is the user.

# The SDKs' ready checks use the last three.
install_missing bash:bash sudo:sudo curl:curl ss:iproute2 pgrep:procps ||
	echo "going on without${missing-}; the operator's \`esq gateway --allow\` lets a build install them"
if [ ! -x /bin/bash ]; then
	echo "the image has no /bin/bash, with which the SDKs run every command"
	exit 1
fi

mkdir -p /etc/sudoers.d /etc/profile.d /code /usr/local/bin /usr/local/lib
grep -qs "^$1 " /etc/sudoers.d/templates ||
	echo "$1 ALL=(ALL:ALL) NOPASSWD:SETENV: ALL" >>/etc/sudoers.d/templates

find /code /usr/local -type d -exec chmod a+rwx {} +

# Commands run in a login shell, and /etc/profile would drop the image's PATH.
if [ -f /etc/profile ] && [ ! -e /etc/profile.d/00-keep-path.sh ]; then
	# shellcheck disable=SC2016 # for the login shell
	sed -i '1i given_path=$PATH' /etc/profile
	# shellcheck disable=SC2016
	echo 'PATH=${given_path:-$PATH}; unset given_path' >/etc/profile.d/00-keep-path.sh
fi
