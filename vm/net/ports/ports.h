/* A sandbox's forwarded ports. Any thread may call, except to create, attach and free. */
#ifndef ESQ_VM_NET_PORTS_PORTS_H
#define ESQ_VM_NET_PORTS_PORTS_H

#include "util/json.h"
#include "vm/net/ports/spec.h"

#define PORTS_LIMIT 64

struct ports;
struct vm;

/* Takes the host's ports at once. Each list of specs ends with NULL and may be NULL. */
struct ports *ports_create(const char *const *published, const char *const *guest_ports,
			   struct err *err);

/* Call it again after each restore. */
bool ports_attach(struct ports *ports, struct vm *vm, struct err *err);

/* Accepts NULL. Call it once no guest can connect, and before the sandbox stops taking calls. */
void ports_free(struct ports *ports);

/* Why a port was published, to find it by. */
struct port_use {
	bool is_auth; /* for the user's own browser, after a sign-in; a second replaces the first */
	const void *holder; /* whose leaving will close it, or NULL */
};

/* Publishes a port of an attached sandbox, and appends its description to array. */
bool ports_publish(struct ports *ports, const struct port_spec *spec, struct port_use use,
		   cJSON *array, struct err *err);

/* The same for a port like those that ports_create takes; and all such that are still open. */
bool ports_publish_lasting(struct ports *ports, const char *text, struct err *err);
void ports_list_lasting(struct ports *ports, struct strlist *texts);

/* Each closes the published ports that match, and returns how many they were. */
size_t ports_close_used(struct ports *ports, struct port_use use);
size_t ports_close_at(struct ports *ports, uint16_t host_port);

/* When a client was last connected to a published port (util/clock.h), or 0. */
int64_t ports_last_client(struct ports *ports);

void ports_describe(struct ports *ports, cJSON *array);

#endif
