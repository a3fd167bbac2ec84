/* A running VM: its QEMU process and the link to its agent. */
#ifndef ESQ_VM_MACHINE_H
#define ESQ_VM_MACHINE_H

#include "image/image.h"
#include "vm/hardware.h"
#include "vm/link.h"
#include "vm/qemu.h"

/* The machine keeps copies of the descriptors that it needs. */
struct machine_spec {
	const struct qemu_install *qemu;
	const struct hardware *hardware;
	const struct fdlist *disk; /* qcow2 layers, lowest first; the last is written */
	const struct fdlist *scratch_disk; /* a second disk, or NULL */
	bool durable; /* the guest's syncs reach the host's disk */
	const char *host_name;
	const struct link_events *events;
	int64_t deadline; /* for the guest's first answer */
};

struct machine {
	struct qemu *qemu;
	struct link *link;
	struct guest_facts facts;
	int files_port; /* the host's end of PORT_FILES */
	int state_file, state_file_in_qemu; /* where QEMU writes its device state */
};

/* The kernel modules that a boot loads. Ends with NULL. */
extern const char *const machine_modules[];

/* Boots the image's kernel. The guest's memory is the empty file `memory`, and stays in it. */
struct machine *machine_boot(const struct machine_spec *spec, const struct image *image, int memory,
			     struct err *err);

/* Goes on from a snapshot. `memory` is mapped privately and never written. */
struct machine *machine_restore(const struct machine_spec *spec, int memory,
				const struct buf *state, struct err *err);

/* Parks the link, stops the CPUs and writes out QEMU's disk caches; and the reverse. */
bool machine_pause(struct machine *machine, struct err *err);
bool machine_resume(struct machine *machine, struct err *err);

/* Appends the state of a paused machine's CPUs and devices: everything but memory and disks. */
bool machine_save_state(struct machine *machine, struct buf *state, struct err *err);

/* Ends QEMU at once. Accepts NULL. */
void machine_free(struct machine *machine);
DEFINE_AUTO(machine_free, struct machine *)

#endif
