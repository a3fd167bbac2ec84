/* One guest connection, from its first request to its last. */
#ifndef ESQ_VM_NET_PROXY_SESSION_H
#define ESQ_VM_NET_PROXY_SESSION_H

#include <stdatomic.h>

#include "vm/net/proxy/upstream.h"

struct session {
	struct proxy *proxy;
	struct upstreams *upstreams;
	int64_t connect_ms, idle_ms;
	struct guest_dialer guest;
	int fd;
	atomic_bool cancelled; /* to end the session, set this and shut fd down */
	atomic_bool is_within_guest; /* it leads back to a server there, so no limit counts it */
	_Atomic int64_t idle_since; /* 0 unless it has served a request and waits for another */
};

/* Blocks until the connection is over. Leaves fd open. */
void session_serve(struct session *session);

#endif
