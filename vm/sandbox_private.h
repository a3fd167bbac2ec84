/* What the files that implement vm/sandbox.h share. */
#ifndef ESQ_VM_SANDBOX_PRIVATE_H
#define ESQ_VM_SANDBOX_PRIVATE_H

#include "util/thread.h"
#include "vm/machine.h"
#include "vm/mounts/mounts.h"
#include "vm/sandbox.h"

struct guest_listener {
	struct guest_listener *next;
	uint16_t port;
	int stream; /* the guest listens for as long as this is open */
	sandbox_accept_fn *accept;
	void *context;
};

struct sandbox {
	struct vm_options options; /* with the defaults filled in */
	struct sandbox_info info;
	struct strlist env;
	struct store store;
	struct image *image;
	struct qemu_install *qemu;
	struct network *network;
	struct hardware hardware;
	struct fdlist disk; /* the image's layers, then ours */
	struct link_events events;
	int failed[2];

	/* Held for reading to use the machine, and for writing to replace it. */
	pthread_rwlock_t machine_lock;
	struct machine *machine;
	struct mounts *mounts;

	struct monitor monitor; /* guards the rest */
	unsigned active_processes;
	struct guest_listener *listeners;
};

/* sandbox_boot.c: gives the sandbox its disk and a machine that runs the image. */
bool sandbox_boot(struct sandbox *sandbox, struct err *err);

/* sandbox_listen.c */
void sandbox_accept(uint16_t guest_port, int socket, void *sandbox);
void sandbox_drop_listeners(struct sandbox *sandbox);

#endif
