/* The kernel and the initramfs, which QEMU opens several times and reads from the start. */
#ifndef ESQ_VM_QEMU_BOOT_FILE_H
#define ESQ_VM_QEMU_BOOT_FILE_H

#include "vm/qemu/qemu.h"

/* Zero is none. */
struct boot_files {
	struct strlist copies;
};

/*
 * Adds an option that names the file. On macOS, opening /dev/fd/N goes on from the descriptor's
 * position, so there QEMU gets a copy with a name, which lasts until boot_files_remove.
 */
bool boot_files_add(struct boot_files *files, struct qemu_command *command, const char *option,
		    int fd, struct err *err);

void boot_files_remove(struct boot_files *files);
#define auto_boot_files_remove boot_files_remove

#endif
