/* Making named sandboxes that go on from another's checkpoint. */
#ifndef ESQ_SANDBOX_FORK_H
#define ESQ_SANDBOX_FORK_H

#include "sandbox/owner.h"
#include "sandbox/spec.h"
#include "vm/vm.h"

#define FORKS_MAX 100

struct fork_request {
	const struct owner *parent; /* its lock, which the caller holds */
	const char *parent_name; /* NULL if it has none */
	struct vm *running; /* NULL if the parent is stopped */
	const char *tag; /* NULL for the running parent as it is now */
	const struct strlist *names;
};

/*
 * Returns {"forks": [...], "warnings": [...]} once all of them run. A name that is taken stops it
 * before it makes any.
 */
cJSON *fork_sandbox(const struct fork_request *request, struct err *err);

/* For the ready_forks of an owner, which then keeps a VM ready after each fork of a checkpoint. */
struct stock *fork_stock_new(void);

/* Gives an empty folder the pinned image, the CA and the checkpoint, and a disk that is at it. */
bool copy_checkpoint(const char *home, const char *tag, const char *to_home, struct err *err);

/*
 * Makes a named sandbox that goes on from a checkpoint in home, or boots from its disk. It has the
 * checkpoint too. After a failure there is no sandbox.
 */
bool create_from_checkpoint(const char *name, const struct sandbox_spec *spec, const char *home,
			    const char *tag, bool disk_only, struct err *err);

#endif
