/* What the files that implement vm/net/proxy/proxy.h share. */
#ifndef ESQ_VM_NET_PROXY_PROXY_PRIVATE_H
#define ESQ_VM_NET_PROXY_PROXY_PRIVATE_H

#include <sys/socket.h>

#include "util/os.h"
#include "vm/net/proxy/proxy.h"
#include "vm/net/proxy/session.h"

/* Cancelled connections no longer count against the limit, but take a moment to end. */
#define SLOT_COUNT (2 * PROXY_CONNECTION_LIMIT)

struct slot {
	enum {
		SLOT_FREE,
		SLOT_RUNNING,
		SLOT_DONE, /* its thread is still to be joined */
	} state;
	pthread_t thread;
	struct session session;
};

struct proxy {
	struct proxy_config config;
	struct upstreams *upstreams;
	struct event_log *events;

	pthread_mutex_t ca_lock;
	struct ca *ca;

	pthread_mutex_t edit_lock; /* taken before lock */
	struct strlist grants;

	pthread_mutex_t lock; /* never held while blocking */
	struct policy *policy;
	struct guest_dialer guest;
	struct slot slots[SLOT_COUNT];
};

static inline void slot_cancel(struct slot *slot)
{
	if (slot->state != SLOT_RUNNING)
		return;
	slot->session.cancelled = true;
	os_cut_socket(slot->session.fd);
}

#endif
