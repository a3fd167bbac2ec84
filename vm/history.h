/* A running sandbox's checkpoints and saves. Any thread may call; the calls take turns. */
#ifndef ESQ_VM_HISTORY_H
#define ESQ_VM_HISTORY_H

#include "image/checkpoint.h"
#include "image/pin.h"
#include "vm/vm.h"

/* All but sandbox_save_at_end need a sandbox with a home. */

/* Captures memory, processes, mounts and disk. Commands just wait meanwhile. */
bool sandbox_checkpoint(struct sandbox *sandbox, const char *tag, struct err *err);

bool sandbox_delete_checkpoint(struct sandbox *sandbox, const char *tag, struct err *err);

/* Runs work while no checkpoint is taken or deleted. */
bool sandbox_with_history(struct sandbox *sandbox, bool (*work)(void *context, struct err *err),
			  void *context, struct err *err);

/*
 * Loads the checkpoint into a new machine, beside the old one and its commands. After a failure
 * nothing has changed. After a success there is no way back: the disk is the checkpoint's, and the
 * other calls here fail.
 */
bool sandbox_prepare_revert(struct sandbox *sandbox, const char *tag, struct err *err);

/* Puts that machine in place of the old. Free every process first, and make no other call. */
bool sandbox_finish_revert(struct sandbox *sandbox, struct err *err);

/* Writes the disk as a save, at a target from save_target, while the VM keeps running. */
bool sandbox_save(struct sandbox *sandbox, const char *target, bool compress, struct err *err);

/* Shuts the guest down first. Only sandbox_stop may follow. */
bool sandbox_save_at_end(struct sandbox *sandbox, const char *target, bool compress,
			 struct err *err);

/* Saves a named sandbox that is stopped. */
bool save_stopped_sandbox(const struct store *store, const char *home, const char *target,
			  bool compress, struct err *err);

#endif
