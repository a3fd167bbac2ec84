/* The guest's memory inside a QEMU process that has mapped a file privately for it. */
#ifndef ESQ_VM_QEMU_GUEST_MEMORY_H
#define ESQ_VM_QEMU_GUEST_MEMORY_H

#include <sys/types.h>

#include "image/memory.h"

struct guest_memory {
	pid_t pid;
	uintptr_t address;
	size_t pages;
};

/* Fails where the system does not let us into the process. */
bool guest_memory_find(struct guest_memory *memory, pid_t qemu, int file, size_t pages,
		       struct err *err);

/* Sets marks[page] for each page that was written since the file was mapped. */
bool guest_memory_mark_written(const struct guest_memory *memory, bool *marks, struct err *err);

/* The context is a struct guest_memory. */
memory_source_fn guest_memory_read;

bool guest_memory_write(const struct guest_memory *memory, size_t page, size_t count,
			const char *data, struct err *err);

enum guest_copy {
	COPY_FROM_GUEST,
	COPY_TO_GUEST
};

/* Copies len bytes, 2 MiB at most, from `at` on in an area that consists of the listed pages. */
bool guest_memory_copy(const struct guest_memory *memory, enum guest_copy way, const size_t *pages,
		       size_t at, void *data, size_t len);

/* On Linux. Between these no such copy is under way, which could slip past a new protection. */
void guest_memory_hold_copies(void);
void guest_memory_allow_copies(void);

/* How much of the host's memory a QEMU has for itself alone; 0 if that is not known. */
uint64_t guest_memory_private_bytes(pid_t qemu);

#endif
