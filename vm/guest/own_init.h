/* A guest that runs the image's own init, with the agent beside it. See docs/init.md. */
#ifndef ESQ_VM_GUEST_OWN_INIT_H
#define ESQ_VM_GUEST_OWN_INIT_H

#include "vm/qemu/machine.h"

struct init_start {
	const struct strlist *variables; /* for its services */
	int64_t boot_timeout_ms;
	bool until_quiet; /* also wait for what its services do next, such as drawing a desktop */
};

/* For a machine that was greeted with own_init. A slow init is a warning, a failed one
 * ERR_CONFLICT. */
bool own_init_start(struct machine *machine, const struct init_start *start, struct err *err);

/* Fails if the init is still booting after a further wait. */
bool own_init_await(struct machine *machine, int64_t boot_timeout_ms, struct err *err);

/* For the services that start from now on. */
bool own_init_add_variables(struct machine *machine, const struct strlist *variables,
			    struct err *err);

/* Has the init shut the guest down, or does so by force in the end. Leaves the machine paused. */
bool own_init_stop(struct machine *machine, int64_t boot_timeout_ms, struct err *err);

#endif
