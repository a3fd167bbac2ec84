# shellcheck shell=sh
# What the template `base` has beyond what every template does. It follows packages.sh.

install_missing sudo:sudo adduser:adduser curl:curl ss:iproute2 pgrep:procps git:git \
	python3:python3 pip:python3-pip
command -v python >/dev/null || ln -s "$(command -v python3)" /usr/local/bin/python

# A sandbox is thrown away, so pip may install beside the system's packages.
rm -f /usr/lib/python3*/EXTERNALLY-MANAGED
