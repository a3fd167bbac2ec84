/* What a Debian gets, whether it comes from the mirror or from another base image. */
#ifndef ESQ_VM_BUILD_DEBIAN_SETUP_H
#define ESQ_VM_BUILD_DEBIAN_SETUP_H

#define DEBIAN_TOOLS \
	"curl,git,less,nodejs,npm,openssh-client,procps,python3-venv,python3-pip,ripgrep"
#define DEBIAN_ALWAYS "ca-certificates mount passwd sudo tzdata"
#define DEBIAN_DOCKER "docker.io docker-cli iproute2 kmod procps rootlesskit slirp4netns uidmap"
#define DEBIAN_ADD_AGENT \
	"useradd --create-home --shell /bin/bash agent\n" \
	"printf 'Defaults:agent !fqdn\\nagent ALL=(ALL) NOPASSWD:SETENV: ALL\\n' " \
	">/etc/sudoers.d/agent\n"

/* The script that stands in for `docker`. */
extern const char debian_docker_wrapper[];

#endif
