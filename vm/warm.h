/* The cache of freshly booted VMs, from which a start takes no boot. */
#ifndef ESQ_VM_WARM_H
#define ESQ_VM_WARM_H

#include "vm/machine.h"

/* Everything that a warm snapshot depends on. */
struct warm_spec {
	const struct store *store;
	const struct qemu_install *qemu;
	const struct image *image;
	const struct hardware *hardware;
	uint64_t disk_bytes;
	int64_t boot_timeout_ms;
};

struct warm {
	char *dir;
	char *layer; /* the qcow2 layer that the boot wrote over the image */
	bool just_built;
	int hold;
};

/* Finds the snapshot, or boots the image to make it. */
struct warm *warm_open(const struct warm_spec *spec, struct err *err);

/* Removes a snapshot that did not load, so that the next warm_open makes it anew. */
bool warm_discard(const struct warm *warm, struct err *err);

void warm_close(struct warm *warm);
DEFINE_AUTO(warm_close, struct warm *)

#endif
