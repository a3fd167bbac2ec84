/*
 * A paused sandbox is a stopped one with a checkpoint of its last moment. Its next start, by
 * whatever command, goes on from there, and then deletes the checkpoint.
 */
#ifndef ESQ_SANDBOX_PAUSE_H
#define ESQ_SANDBOX_PAUSE_H

#include "sandbox/client.h"
#include "vm/vm.h"

/* Blocks until a named sandbox's owner has ended. */
bool pause_sandbox(const struct client *client, struct err *err);

bool pause_has_memory(const char *home);

/* Makes the next start of a stopped sandbox a boot from its disk. */
bool pause_drop_memory(const struct client *client, struct err *err);

/* The rest is for the holder of the lock. After this one succeeds, the process must end. */
bool pause_capture(struct vm *vm, const char *home, struct err *err);

/* The checkpoint to go on from, or NULL. The caller frees it. */
char *pause_tag(const char *home);

/* Deletes the checkpoint, through the VM unless that is NULL. */
bool pause_forget(struct vm *vm, const char *home, struct err *err);

#endif
