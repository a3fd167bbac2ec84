/* A running sandbox's checkpoints and saves. Any thread may call; the calls take turns. */
#ifndef ESQ_VM_HISTORY_H
#define ESQ_VM_HISTORY_H

#include "image/checkpoint.h"
#include "image/pin.h"
#include "vm/vm.h"

/* All but vm_save_at_end need a sandbox with a home. */

/* Captures memory, processes, mounts and disk. Commands just wait meanwhile. */
bool vm_checkpoint(struct vm *vm, const char *tag, struct err *err);

/* The same, but after a success the guest stands still. Then end the process, or call vm_go_on. */
bool vm_halt_at_checkpoint(struct vm *vm, const char *tag, struct err *err);
void vm_go_on(struct vm *vm);

bool vm_delete_checkpoint(struct vm *vm, const char *tag, struct err *err);

/* Runs work while no checkpoint is taken or deleted. */
bool vm_with_history(struct vm *vm, bool (*work)(void *context, struct err *err), void *context,
		     struct err *err);

/*
 * Loads the checkpoint into a new machine, beside the old one and its commands. After a failure
 * nothing has changed. After a success there is no way back: the disk is the checkpoint's, and the
 * other calls here fail.
 */
bool vm_prepare_revert(struct vm *vm, const char *tag, struct err *err);

/* Puts that machine in place of the old. Free every process first, and make no other call. */
bool vm_finish_revert(struct vm *vm, struct err *err);

/*
 * Has a VM restored in the background for a revert to that checkpoint, in place of any other.
 * Without may_begin, only if the sandbox has kept one before.
 */
void vm_keep_ready(struct vm *vm, const char *tag, bool may_begin);

/* Writes the disk as a save, at a target from save_target, while the VM keeps running. */
bool vm_save(struct vm *vm, const char *target, bool compress, struct err *err);

/* Adds the paths of layers that hold all that the guest has written, and that never change. */
bool vm_freeze_disk(struct vm *vm, struct strlist *layers, struct err *err);

/* Shuts the guest down first. Only vm_stop may follow. */
bool vm_save_at_end(struct vm *vm, const char *target, bool compress, struct err *err);

/* Saves a named sandbox that is stopped. */
bool save_stopped_sandbox(const struct store *store, const char *home, const char *target,
			  bool compress, struct err *err);

#endif
