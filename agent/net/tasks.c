#include "agent/net/tasks.h"

#include <arpa/inet.h>
#include <net/if.h>
#include <net/route.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>

#include "agent/modules.h"
#include "agent/small_files.h"

#define NIC "eth0"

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

	AUTO(buf_release) struct buf resolver = { 0 };

	buf_add_str(&resolver, "nameserver 10.0.2.3\n");
	if (replace_file(RESOLVER_FILE, &resolver, 0644))
		return 0;
	perror(RESOLVER_FILE);
	return 1;
}
