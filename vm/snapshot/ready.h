/*
 * A ready VM: a machine that was restored ahead of need, has run a command so that QEMU has its
 * code translated, and is paused. It has had no mount, no network and no name of its own.
 */
#ifndef ESQ_VM_SNAPSHOT_READY_H
#define ESQ_VM_SNAPSHOT_READY_H

#include "vm/snapshot/live_disk.h"

/* What one is made from. It owns only the image's layers and the source. */
struct ready_plan {
	struct machine_spec machine;
	struct hardware hardware;
	struct live_disk image;
	char *source; /* the tag of a checkpoint in home, or else the path of a warm snapshot */
	const char *home; /* NULL for a throwaway disk, */
	const char *cache; /* which is made here */
	const char *ca; /* the certificate of the proxy that it will have, or NULL */
	const char *rehearsal; /* a script for /bin/sh that changes nothing, or NULL */
};

void ready_plan_release(struct ready_plan *plan);
#define auto_ready_plan_release ready_plan_release

struct ready_vm {
	char *source;
	char *disk_name; /* of its disk's directory in home, which may move meanwhile; or NULL */
	const char *home;
	struct hardware hardware;
	struct live_disk disk;
	struct machine *machine;
};

struct ready_vm *ready_vm_make(const struct ready_plan *plan, struct err *err);

/*
 * Wakes one that is from that source, and makes its disk that of home. Accepts NULL. After a
 * failure nothing has changed, but that the spec's events may have told of a lost guest.
 */
bool ready_vm_wake(struct ready_vm *ready, const char *source, const struct machine_spec *spec,
		   const char *home);

/* Then moves its parts into empty places. */
void ready_vm_hand_over(struct ready_vm *ready, struct live_disk *disk, struct machine **machine);

/* Accepts NULL. */
void ready_vm_free(struct ready_vm *ready);
DEFINE_AUTO(ready_vm_free, struct ready_vm *)

/* In an owner's directory, for `esq ls`: what its ready VM is for. The caller frees what is read.
 */
void ready_note_write(const char *dir, const char *purpose);
char *ready_note_read(const char *dir);
void ready_note_remove(const char *dir);

#endif
