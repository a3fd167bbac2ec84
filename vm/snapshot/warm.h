/*
 * The cache of freshly booted VMs, from which a start takes no boot. A snapshot of an image is made
 * from one of its kernel, which has not yet read the disk and so can go on with any.
 */
#ifndef ESQ_VM_SNAPSHOT_WARM_H
#define ESQ_VM_SNAPSHOT_WARM_H

#include "vm/qemu/machine.h"

/* Everything that a warm snapshot depends on. */
struct warm_spec {
	const struct store *store;
	const struct qemu_install *qemu;
	const struct image *image;
	const struct hardware *hardware;
	uint64_t disk_bytes;
	int64_t boot_timeout_ms;
	bool *kernel_failed; /* set if a failure came before any program of the image ran */
	bool kernel_only;
	bool proxy; /* the guest is made ready for it, and an own init's services get the variables
		     */
};

/* In an image's snapshot: the qcow2 layer that the boot wrote over the image. */
#define WARM_LAYER "disk.qcow2"

/* Restores a machine from the snapshot in dir. */
typedef bool warm_restore_fn(const char *dir, void *context, struct err *err);

/*
 * Finds the snapshot or makes it, and calls restore. One that fails to load twice is made anew,
 * once, and stays until the new one is whole.
 */
bool warm_use(const struct warm_spec *spec, warm_restore_fn *restore, void *context,
	      struct err *err);

/* Adds to an error that the image did not boot, and what may help. Returns false. */
bool explain_failed_boot(const struct image *image, struct err *err);

#endif
