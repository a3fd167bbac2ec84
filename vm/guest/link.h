/*
 * The host's end of the mux. A thread of its own carries it, and each stream appears to the rest of
 * the program as a unix socket. Any thread may call.
 */
#ifndef ESQ_VM_GUEST_LINK_H
#define ESQ_VM_GUEST_LINK_H

#include "util/buf.h"
#include "util/err.h"

struct link;

struct link_events {
	/* Both run on the link's thread and must not block. The first takes the socket. */
	void (*accepted)(uint16_t guest_port, int socket, void *context);
	void (*lost)(void *context);
	void *context;
};

struct guest_facts {
	bool has_bash;
	bool own_init; /* PID 1 is the image's */
	int direct_error; /* the errno that keeps the guest from carrying direct connections */
};

struct greeting {
	const char *host_name; /* NULL leaves it */
	bool leave_disk, own_init, no_file_server, kept_disk, direct; /* see mux/protocol.h */
};

/* Takes port. events may be NULL. */
struct link *link_start(int port, const struct link_events *events, struct err *err);

/* Closes every stream. Accepts NULL. */
void link_free(struct link *link);

/* The same for one that is parked, but returns its port, on which another can start. */
int link_leave_port(struct link *link);

/* Starts an epoch, in which the guest has fresh randomness and the right time. Blocks. */
bool link_hello(struct link *link, const struct greeting *greeting, int64_t deadline,
		struct guest_facts *facts, struct err *err);

/*
 * Opens count streams, three at most, to the service that the record names, and gives a
 * non-blocking socket for each. request, which may be NULL, is sent on the first.
 */
bool link_open(struct link *link, const struct buf *service, const struct buf *request,
	       int *sockets, size_t count, struct err *err);

/* For one of those: makes the guest's writes fail, as SHUT_RD would on Linux alone. */
void link_stop_reading(struct link *link, int socket);

/* Blocks until both directions rest between frames, as a snapshot needs. Streams just wait. */
bool link_park(struct link *link, int64_t deadline, struct err *err);
void link_resume(struct link *link);
/* Like now_ms, but it stands still while the link is parked, as the guest's own clock then does. */
int64_t link_now(const struct link *link);

/* Gives the guest up, so that whatever waits for it fails soon. */
void link_cut(struct link *link);

/* False, with the reason, once the guest is lost. */
bool link_check(struct link *link, struct err *err);

#endif
