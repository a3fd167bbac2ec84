/* The facts that differ between guest CPUs. */
#ifndef ESQ_IMAGE_ARCH_H
#define ESQ_IMAGE_ARCH_H

#include <stdbool.h>
#include <stdint.h>

/* A kind of screen. */
struct display {
	const char *device, *options; /* QEMU's */
	const char *driver; /* Linux's module */
};

struct arch {
	const char *name; /* as uname and QEMU spell it: x86_64, aarch64 */
	const char *image_name; /* as image files and Debian do: amd64, arm64 */
	const char *save_name; /* as a Quicksand manifest does: x86_64, arm64 */
	const char *qemu_package; /* Debian's */
	const char *cross_packages; /* Debian's, to compile for it on the other CPU */
	const char *const *loaders; /* the file names of glibc's and musl's; ends with NULL */
	const char *machine; /* QEMU's machine type, before its version */
	const char *machine_options;
	const char *emulated_cpu, *hardware_cpu; /* MODEL,-FEATURE,... */
	const char *kernel_line; /* the console, and what only this CPU needs */
	const char *emulated_kernel_line, *hardware_kernel_line; /* more of it, by accelerator */
	int first_safe_multi_tcg; /* the QEMU version from which each vCPU may have a thread */
	const struct display *displays[2]; /* the better first */
	bool has_apic;

	/* Where in its memory file, of that size, a machine keeps an address. May be past the end.
	 */
	uint64_t (*ram_offset)(uint64_t address, uint64_t ram_bytes);
	uint64_t (*ram_address)(uint64_t offset, uint64_t ram_bytes); /* the reverse */
};

#define ARCH_NAMES "arm64 x86_64"

const struct arch *arch_host(void);

/* There are two. */
const struct arch *arch_other(const struct arch *arch);

/* By any of its names; NULL if unknown. */
const struct arch *arch_find(const char *name);

/* The CPU whose dynamic loader has that file name, or NULL. */
const struct arch *arch_of_loader(const char *name);

#endif
