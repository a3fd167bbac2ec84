/*
 * Changes to what a sandbox's guest may reach. Each is judged, takes effect in the VM if one runs,
 * and is written to the spec, so that no restart, revert or fork can undo it.
 *
 * It is for the holder of the sandbox's lock: the owner, which passes its VM, or a command that has
 * claimed a stopped sandbox, which passes NULL. Any thread may call; the calls take turns.
 */
#ifndef ESQ_SANDBOX_GRANTS_H
#define ESQ_SANDBOX_GRANTS_H

#include "sandbox/spec.h"
#include "vm/vm.h"

struct grants;

/* Reads the spec, and brings it up to date with its policy file if that can be read. */
struct grants *grants_open(const char *home, struct err *err);
void grants_close(struct grants *grants);
DEFINE_AUTO(grants_close, struct grants *)

/* A copy of the spec as it is now. With a VM, also its edits of the policy that were not stored. */
struct sandbox_spec grants_copy_spec(struct grants *grants, struct vm *vm);

/* Fails for a gateway's sandbox, whose owner cannot reach the host's files. */
bool grants_check_host_files(struct grants *grants, struct err *err);

/* The mount may be NULL. The patterns apply to every mount. */
bool grants_mount(struct grants *grants, struct vm *vm, const struct mount_spec *mount,
		  const char *const *hide, const char *const *guest_only, struct err *err);

/* which is a name, a guest path or a host path. */
bool grants_unmount(struct grants *grants, struct vm *vm, const char *which, struct err *err);

/* These take origins and presets, with commas between. A VM must have a proxy. */
bool grants_allow(struct grants *grants, struct vm *vm, const char *words, struct err *err);
bool grants_deny(struct grants *grants, struct vm *vm, const char *words, struct err *err);

/* Whether the user has taken that origin away. */
bool grants_is_denied(struct grants *grants, const char *origin);

/* As vm_replace_policy. It is stored only if the client is trusted. */
bool grants_replace_policy(struct grants *grants, struct vm *vm, const cJSON *document,
			   bool trusted, struct err *err);

/* Closes a port of the host that a running VM publishes. */
bool grants_unpublish(struct grants *grants, struct vm *vm, uint16_t host_port, struct err *err);

/*
 * Unsets the fields that reset names by their keys, and then takes each that is set in wanted: a
 * list gains its items, and any other field is replaced. With a VM, one that only a stopped sandbox
 * can change is ERR_RUNNING, and nothing is changed.
 */
bool grants_update(struct grants *grants, struct vm *vm, const struct sandbox_spec *wanted,
		   const struct strlist *reset, struct err *err);

#endif
