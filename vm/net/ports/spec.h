/* A forwarded port as people write it. No I/O. */
#ifndef ESQ_VM_NET_PORTS_SPEC_H
#define ESQ_VM_NET_PORTS_SPEC_H

#include "util/err.h"
#include "vm/net/proxy/origin.h"

/* The guest's end is always its loopback. */
struct port_spec {
	bool from_guest; /* else the host listens */
	char host[HOST_NAME_LIMIT + 1]; /* an address; or from the guest, also a name */
	uint16_t host_port; /* to listen on, 0 is any */
	uint16_t guest_port;
};

/* PORT, HOST:GUEST or BIND:HOST:GUEST. */
bool port_spec_publish(const char *text, struct port_spec *spec, struct err *err);

/* PORT, GUEST:PORT or GUEST:HOST:PORT. */
bool port_spec_guest(const char *text, struct port_spec *spec, struct err *err);

/* The host's end as HOST:PORT, for the caller to free. */
char *port_spec_host_end(const struct port_spec *spec);

#endif
