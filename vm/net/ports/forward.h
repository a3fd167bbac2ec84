/* One forwarded port, with a thread for each of its connections. */
#ifndef ESQ_VM_NET_PORTS_FORWARD_H
#define ESQ_VM_NET_PORTS_FORWARD_H

#include "vm/net/ports/spec.h"

#define FORWARD_CONNECTION_LIMIT 128

struct forward;
struct vm;

/*
 * Takes the host's port, if it is the host that listens. Connections wait for forward_attach. A
 * private port hangs up on the machine's other users.
 */
struct forward *forward_open(const struct port_spec *spec, bool is_private, struct err *err);

/* Call it again after each restore. The sandbox must take calls until forward_close. */
bool forward_attach(struct forward *forward, struct vm *vm, struct err *err);

/* Ends its connections and waits for their threads. The guest must no longer reach it. */
void forward_close(struct forward *forward);

/* When a client on the host was last connected (util/clock.h), or 0. */
int64_t forward_last_client(struct forward *forward);

const struct port_spec *forward_spec(const struct forward *forward);

#endif
