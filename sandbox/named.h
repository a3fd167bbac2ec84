/* Named sandboxes: directories in the state folder that outlast their owners. */
#ifndef ESQ_SANDBOX_NAMED_H
#define ESQ_SANDBOX_NAMED_H

#include "sandbox/owner.h"
#include "sandbox/spec_file.h"

/* The name is also the guest's host name, so it is a DNS label in lower case. */
bool named_check_name(const char *name, struct err *err);

bool named_exists(const char *name);

/* The sandbox's directory, which the caller frees. ERR_NOT_FOUND suggests the nearest name. */
char *named_find(const char *name, struct err *err);

/* The directories of all of them, by name. */
bool named_list(struct strlist *dirs, struct err *err);

/*
 * Blocks until no other process is making or removing a sandbox of that name, and keeps them out
 * until the result is closed. A process holds one at a time. It is -1 where no lock can be had, as
 * on a full disk, and the caller then goes on without.
 */
int named_take_turn(const char *name);

/*
 * An empty directory for a new one; ERR_CONFLICT if the name is taken. The sandbox exists once its
 * spec is written. Sweeps away the directories that never got so far.
 */
struct owner *named_claim_new(const char *name, struct err *err);

/* How many such directories there are. With remove, they go. */
size_t named_leftovers(bool remove);

/* ERR_CONFLICT while it runs. */
struct owner *named_claim_stopped(const char *dir, struct err *err);

bool named_remove(const struct owner *owner, struct err *err);

/* Where the proxy keeps its CA in any owner's directory. The caller frees it. */
char *named_ca_file(const char *dir);

#endif
