/*
 * Changing what a running guest may reach. Each change is judged before it takes effect, by the
 * function that judges a start. Any thread may call; the calls take turns.
 */
#ifndef ESQ_VM_GRANTS_H
#define ESQ_VM_GRANTS_H

#include "vm/mounts/spec.h"
#include "vm/vm.h"

/* As mounts_add and mounts_remove. If spec is NULL or mounted already, only adds the patterns. */
bool vm_mount(struct vm *vm, const struct mount_spec *spec, const char *const *hide,
	      const char *const *guest_only, struct err *err);
bool vm_unmount(struct vm *vm, const char *which, struct err *err);

/* As proxy_replace_policy. The sandbox must have a proxy. */
bool vm_replace_policy(struct vm *vm, const cJSON *document, bool trusted, struct err *err);

#endif
