/*
 * What a sandbox's guest may reach: its mounts, its policy and its ports. Each change is judged
 * before it takes effect, and recorded in the sandbox's home, so that no checkpoint or restart
 * can undo it. Any thread may call; the calls take turns.
 */
#ifndef ESQ_VM_GRANTS_H
#define ESQ_VM_GRANTS_H

#include "vm/mounts/spec.h"
#include "vm/sandbox.h"

/* As mounts_add and mounts_remove. */
bool sandbox_mount(struct sandbox *sandbox, struct mount_spec *spec, const char *const *hide,
		   const char *const *guest_only, struct err *err);
bool sandbox_unmount(struct sandbox *sandbox, const char *which, struct err *err);

/* As proxy_replace_policy. The sandbox must have a proxy. */
bool sandbox_replace_policy(struct sandbox *sandbox, const cJSON *document, bool trusted,
			    struct err *err);

/* Call after any other change to the policy or the ports. */
bool sandbox_record_grants(struct sandbox *sandbox, struct err *err);

/* Gives a fork what its parent has now, or if running is NULL what it had when it stopped. */
bool grants_bequeath(struct sandbox *running, const char *home, const char *to_home,
		     struct err *err);

/* Has a stopped sandbox's next start give no more than one from a checkpoint does. */
bool grants_hold_for_next_start(const char *home, struct err *err);

/* Has its next boot take these real paths, and the policy if that is set, as its options give them.
 */
bool grants_give_again(const char *home, const struct strlist *folders, bool policy,
		       struct err *err);

#endif
