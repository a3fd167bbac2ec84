/* What a user can ask of a new VM. Strings are borrowed and must outlive the sandbox. */
#ifndef ESQ_VM_OPTIONS_H
#define ESQ_VM_OPTIONS_H

#include "image/recipe.h"
#include "vm/mounts/options.h"
#include "vm/net/network.h"

enum accel {
	ACCEL_AUTO,
	ACCEL_KVM,
	ACCEL_HVF,
	ACCEL_TCG,
	ACCEL_TCG_SINGLE,
	ACCEL_TCG_MULTI,
};

struct extra_disks; /* vm/qemu/machine.h */
struct owner_needs; /* vm/qemu/confine.h */
struct ready_vm; /* vm/snapshot/ready.h */

struct vm_options {
	struct store_options store;
	struct network_options network;
	const char *image; /* NULL for the default */
	/* Such as prepare_choose, which heeds the next two. NULL opens the image as it is. */
	struct image *(*make_image)(const struct store *store, const struct vm_options *options,
				    struct err *err);
	struct recipe_options recipe; /* what to install over it */
	bool default_packages; /* git and ripgrep, if neither these nor the directory name an image
				*/
	unsigned cpus;
	unsigned memory_mib;
	uint64_t disk_mib; /* 0 for the default */
	enum accel accel;
	bool is_imported; /* its kernel and CPU are a stranger's choice */
	enum init_choice init;
	bool display; /* a screen, a keyboard and a pointer */
	int64_t boot_timeout_ms; /* 0 for the default */
	const struct extra_disks *extra_disks; /* or NULL */
	struct mount_options mounts;
	const char *home; /* a directory for the disk and checkpoints; NULL for a throwaway VM */
	const char *name; /* makes it a named sandbox: that host name, and a disk that is kept */
	const char *checkpoint; /* one in home to start from */
	const char *const *env; /* for every command: NAME=VALUE, or NAME for our value; or NULL */
	const char
		*cwd; /* where commands start, absolute; NULL for the first mount or the image's */
	bool keeps_background_jobs; /* else they are killed when their command ends */
	unsigned max_processes; /* how many commands may run at once */
	struct ready_vm *ready; /* borrowed for the start, which uses it up if it fits; or NULL */

	/* Only fill the cache, and note here what a start then needs. Only vm_stop may follow. */
	struct owner_needs *needs;
};

#define VM_OPTIONS_DEFAULT \
	((struct vm_options){ .cpus = 2, .memory_mib = 1024, .max_processes = 16 })

#endif
