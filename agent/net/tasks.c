#include "agent/net/tasks.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <net/if.h>
#include <net/route.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/sendfile.h>
#include <sys/stat.h>

#include "agent/modules.h"
#include "mux/guest_network.h"
#include "util/strlist.h"

#define NIC "eth0"
#define RESOLVER_FILE "/etc/resolv.conf"

/* Through a rename, since a restored program may be reading the old file. head may be -1. */
static bool put_file(const char *path, int head, const char *text)
{
	AUTO(free) char *temporary = xasprintf("%s.esq", path);
	AUTO(close) int fd = open(temporary, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0644);

	while (head >= 0 && sendfile(fd, head, NULL, MIB) > 0)
		continue;
	if (fd >= 0 && dprintf(fd, head >= 0 ? "\n%s" : "%s", text) >= 0 &&
	    rename(temporary, path) == 0)
		return true;
	perror(path);
	return false;
}

static int open_system_roots(void)
{
	const char *const *path = STRINGS("/etc/ssl/certs/ca-certificates.crt",
					  "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/cert.pem");
	int fd = -1;

	for (; fd < 0 && *path; path++)
		fd = open(*path, O_RDONLY | O_CLOEXEC);
	return fd;
}

int trust_ca_task(int argc, char **argv)
{
	AUTO(close) int roots = open_system_roots();

	mkdir(GUEST_PROXY_DIR, 0755);
	return !(argc == 2 && put_file(GUEST_CA, -1, argv[1]) &&
		 put_file(GUEST_CA_BUNDLE, roots, argv[1]) &&
		 put_file(GUEST_APT_CONFIG, -1,
			  "Acquire::https::CaInfo \"" GUEST_CA_BUNDLE "\";\n") &&
		 put_file(GUEST_WGET_CONFIG, -1, "ca_certificate = " GUEST_CA_BUNDLE "\n"));
}

static struct sockaddr address(const char *dotted)
{
	struct sockaddr_in ip = { .sin_family = AF_INET };
	struct sockaddr generic;

	inet_pton(AF_INET, dotted, &ip.sin_addr);
	memcpy(&generic, &ip, sizeof(generic));
	return generic;
}

/* These are the fixed addresses of QEMU's user-mode network. */
static bool configure_nic(void)
{
	AUTO(close) int fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	struct ifreq own = { .ifr_name = NIC, .ifr_addr = address("10.0.2.15") };
	struct ifreq mask = { .ifr_name = NIC, .ifr_netmask = address("255.255.255.0") };
	struct ifreq flags = { .ifr_name = NIC, .ifr_flags = IFF_UP | IFF_MULTICAST };
	struct rtentry route = {
		.rt_dst = address("0.0.0.0"),
		.rt_genmask = address("0.0.0.0"),
		.rt_gateway = address("10.0.2.2"),
		.rt_flags = RTF_UP | RTF_GATEWAY,
	};

	return ioctl(fd, SIOCSIFADDR, &own) == 0 && ioctl(fd, SIOCSIFNETMASK, &mask) == 0 &&
	       ioctl(fd, SIOCSIFFLAGS, &flags) == 0 &&
	       (ioctl(fd, SIOCADDRT, &route) == 0 || errno == EEXIST);
}

int raise_nic_task(int argc, char **argv)
{
	(void)argc;
	(void)argv;
	/* The image's initrd may not have held the driver. */
	if (!if_nametoindex(NIC))
		module_load("virtio_net");
	if (!if_nametoindex(NIC)) {
		fputs("the image has no virtio_net module\n", stderr);
		return 1;
	}
	if (!configure_nic()) {
		perror("cannot configure " NIC);
		return 1;
	}
	return !put_file(RESOLVER_FILE, -1, "nameserver 10.0.2.3\n");
}
