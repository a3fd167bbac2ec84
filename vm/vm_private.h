/* What the files that implement vm/vm.h share. */
#ifndef ESQ_VM_VM_PRIVATE_H
#define ESQ_VM_VM_PRIVATE_H

#include "image/checkpoint.h"
#include "util/thread.h"
#include "vm/mounts/mounts.h"
#include "vm/queue.h"
#include "vm/snapshot/ready.h"
#include "vm/vm.h"

struct guest_listener {
	struct guest_listener *next;
	uint16_t port;
	int stream; /* the guest listens for as long as this is open */
	vm_accept_fn *accept;
	void *context;
};

/* What will replace the sandbox's parts once all of it runs. */
struct successor {
	struct vm *vm;
	struct checkpoint *checkpoint;
	struct hardware hardware;
	struct live_disk disk;
	struct machine *machine;
	struct mounts *mounts;
};

struct vm {
	struct vm_options options; /* with the defaults filled in */
	struct vm_info info;
	struct strlist env;
	struct store store;
	struct image *image;
	struct qemu_install *qemu;
	struct network *network;
	bool has_proxy;
	struct hardware hardware;
	char *default_cwd;
	struct link_events events;
	int failed[2];
	bool kernel_failed; /* vm_boot failed before any program of the image ran */
	bool only_prepares; /* vm_boot is to fill the cache and start no machine */
	bool init_waits; /* the first machine came from no snapshot in which an init ran */

	/* Held to pause the machine, talk to its QEMU, or touch the next four or the checkpoints.
	 */
	pthread_mutex_t history_lock;
	struct live_disk disk;
	char *warm_dir; /* the snapshot that the sandbox began as, or NULL */
	int warm_lock; /* keeps that in the cache, for the first checkpoint to share; or -1 */
	char *reference; /* the checkpoint that the machine last loaded or wrote, or NULL */
	struct stock *ready_reverts; /* NULL until the first is wanted */
	pthread_t *old_machine_thread; /* a thread that ends the machine before this one, or NULL */

	struct giver *giver; /* give_back.c's thread, or NULL */

	/* Held to change what the guest may reach. Taken after history_lock. */
	pthread_mutex_t grants_lock;

	/* Set, under both locks, between the two steps of a revert. */
	struct successor *successor;

	/* Held for reading to use the machine, and for writing to replace it. */
	pthread_rwlock_t machine_lock;
	struct machine *machine;
	struct mounts *mounts;

	struct monitor monitor; /* guards the rest */
	struct queue queue;
	struct guest_listener *listeners;
};

/* spawn.c: call before the first command. */
void vm_open_queue(struct vm *vm);

/* grants.c: gives a new sandbox its mounts and network. */
bool vm_open_grants(struct vm *vm, struct err *err);

/* boot.c: gives the sandbox its disk and a machine that runs the image. */
bool vm_boot(struct vm *vm, struct err *err);

/* defaults.c: the step after that. */
bool vm_choose_defaults(struct vm *vm, struct err *err);

/* attach.c: the last step. */
bool vm_attach(struct vm *vm, struct err *err);

struct machine_spec vm_machine_spec(struct vm *vm, int64_t timeout_ms);

/* ready.c: fills an empty plan for a checkpoint's tag or a warm snapshot, as the sandbox is now. */
bool vm_plan_ready(struct vm *vm, const char *source, struct ready_plan *plan, struct err *err);

/* state.c: raises the failure flag, and lowers one that an earlier machine raised. */
void vm_note_loss(void *context);
void vm_forget_failure(struct vm *vm);

/* revert.c: gives the sandbox a checkpoint's disk, machine and mounts, for any it has. */
bool vm_load_checkpoint(struct vm *vm, const char *tag, struct err *err);
void vm_await_old_machine(struct vm *vm);

/* False between the two steps of a revert, when the machine and the disk do not belong together. */
bool vm_check_current(const struct vm *vm, struct err *err);

/* mount_access.c: call for each new machine. */
void vm_speed_up_mounts(struct vm *vm);

/* reads.c: call before the mounts are served, and while they are parked for a checkpoint.
 */
bool vm_load_reads(const struct vm *vm, struct mounts *mounts, struct err *err);
bool vm_save_reads(const struct vm *vm, const char *checkpoint, struct err *err);

/* clock.c: for a guest that has just gone on from a checkpoint of that machine. */
void vm_steady_clock(struct vm *vm, const cJSON *machine);

/* give_back.c: its thread uses the machine, so stop it before that is replaced or shut down. */
void vm_start_giving_back(struct vm *vm);
void vm_stop_giving_back(struct vm *vm);

/* listen.c */
void vm_accept(uint16_t guest_port, int socket, void *context);
void vm_drop_listeners(struct vm *vm);

#endif
