/* A base image in the making, and the VM that writes its disk. */
#ifndef ESQ_VM_BUILD_IMPORT_DISK_H
#define ESQ_VM_BUILD_IMPORT_DISK_H

#include "image/rootfs.h"
#include "vm/vm.h"

/* Where that VM mounts the new disk. */
#define IMPORT_ROOT "/mnt/import"
#define IMPORT_MODULES_ROOM (512 * MIB)

struct draft {
	const struct store *store;
	const struct vm_options *options;
	char *disk; /* the qcow2 file to make */
	char *scratch; /* an empty folder, which is removed afterwards */
	struct strlist env;
	char *user, *workdir; /* as in struct image, except that root may be named */
	char *distribution; /* may stay NULL */
	struct image *helper; /* what the VM ran, and whose kernel the image gets */
};

struct draft_plan {
	const char *name, *label;
	enum {
		TAKEN_REFUSE,
		TAKEN_REPLACE,
		TAKEN_KEEP
	} when_taken;

	/* Ends with one of the two calls below. */
	bool (*fill)(struct draft *draft, void *context, struct err *err);
	void *context;
	bool own_init;
};

/* Makes the image, whole or not at all. Returns its directory, which the caller frees. */
char *draft_publish(const struct store *store, const struct vm_options *options,
		    const struct draft_plan *plan, struct err *err);

/* More work on the new disk while it is mounted. */
struct import_step {
	bool (*run)(struct vm *vm, void *context, struct err *err);
	void *context;
	struct network_options network;
	uint64_t room_bytes;
	uint64_t disk_bytes; /* the size that was asked for, in place of that room, or 0 */
};

/* Makes the disk of a surveyed root file system and the kernel's modules. step may be NULL. */
bool import_disk_make(struct draft *draft, const struct rootfs *rootfs,
		      const struct import_step *step, struct err *err);

/* Adds the modules to a disk that exists, with IMPORT_MODULES_ROOM after its file system. */
bool import_disk_adopt(struct draft *draft, struct err *err);

#endif
