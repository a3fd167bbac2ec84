/* One running sandbox, as its owner holds it. Any thread may call, except to start and stop. */
#ifndef ESQ_VM_VM_H
#define ESQ_VM_VM_H

#include "image/image.h"
#include "vm/guest/run.h"
#include "vm/options.h"

struct vm;

/* Fixed for the sandbox's life. */
struct vm_info {
	const char *name; /* NULL unless it is a named sandbox */
	const struct store *store;
	const struct image *image;
	struct network *network;
	const char *accelerator; /* kvm, hvf or tcg */
	const char *shell; /* /bin/bash, or /bin/sh if the image has no bash */
	const char *warm_dir; /* the warm snapshot that it began as, or NULL */
	const char *default_cwd;
	const struct strlist *env; /* what every command gets */
};

/* Finds what is wrong with the mounts or the network, with no VM. */
bool vm_check_options(const struct vm_options *options, struct err *err);

/* Blocks until the guest takes commands. Downloads and boots only what is not cached. */
struct vm *vm_start(const struct vm_options *options, struct err *err);

/*
 * Does the slow part of that ahead of need (vm/snapshot/ready.h), for the options of a later
 * vm_start. Those may differ in their grants, defaults and name. The rehearsal may be NULL.
 */
struct ready_vm *vm_make_ready(const struct vm_options *options, const char *rehearsal,
			       struct err *err);

/* Ends QEMU at once. Free every process first. Accepts NULL. */
void vm_stop(struct vm *vm);
DEFINE_AUTO(vm_stop, struct vm *)

/* Ends the guest's programs and closes its disk cleanly. Only saving and vm_stop may follow.
 */
bool vm_shut_down(struct vm *vm, struct err *err);

/* The same, and writes all that differs from the base image to a new qcow2 layer at path. */
bool vm_finish(struct vm *vm, const char *path, struct err *err);
/* The same, but the new file holds the whole disk. */
bool vm_finish_whole(struct vm *vm, const char *path, struct err *err);

const struct vm_info *vm_info(const struct vm *vm);

/* Becomes readable for good when the guest is lost; vm_failure then says why. */
int vm_failure_fd(const struct vm *vm);
void vm_failure(struct vm *vm, struct err *err);

/* Blocks until the agent answers or the guest is lost. False if it hangs, and does neither. */
bool vm_ping(struct vm *vm, struct err *err);

/* The same, and a guest that hangs is lost from then on. */
bool vm_ping_or_give_up(struct vm *vm, struct err *err);

/*
 * Starts a command without waiting for the guest. Past max_processes it waits its turn. A
 * command counts until its last event is taken or it is freed.
 */
struct process *vm_spawn(struct vm *vm, const struct process_spec *spec, struct err *err);
unsigned vm_active_processes(struct vm *vm);

/* Runs a command to its end. True whatever its status, which is in *result. */
bool vm_run(struct vm *vm, const struct process_spec *spec, const struct run_io *io,
	    struct process_result *result, struct err *err);

/*
 * Runs one of the agent's tasks, with a time and an output limit. A status other than 0 is a
 * failure, with the task's stderr as the message. output may be NULL.
 */
bool vm_task(struct vm *vm, const char *const *argv, const void *input, size_t input_len,
	     struct buf *output, struct err *err);

/* Has the guest's programs trust that certificate, in place of any earlier one of ours. */
bool vm_trust_ca(struct vm *vm, const char *certificate, struct err *err);

/* For vm/mounts/mounts.h. Never NULL; it lasts until the sandbox stops or reverts. */
struct mounts *vm_mounts(struct vm *vm);

/* Returns once the guest sees all that the host has written. Starting a command or task does it. */
bool vm_sync_mounts(struct vm *vm, struct err *err);

/* A non-blocking socket to a port of the guest's loopback, or -1. It just ends if none listens. */
int vm_connect(struct vm *vm, uint16_t port, struct err *err);

/* The same for any IPv4 address, where 0 is the usual one. A byte comes first if one listens. */
int vm_connect_if_served(struct vm *vm, uint32_t address, uint16_t port, struct err *err);

/* Owns the socket. It is called on the thread that carries the mux, so it must not block. */
typedef void vm_accept_fn(int socket, void *context);

/*
 * Listens on a port of the guest's loopback until the sandbox stops or reverts, and hands each
 * connection over as a unix socket. Returns once the port is open.
 */
bool vm_listen(struct vm *vm, uint16_t port, vm_accept_fn *accept, void *context, struct err *err);

#endif
