/* The virtual hardware of a VM. A snapshot loads only into the hardware that made it. */
#ifndef ESQ_VM_QEMU_HARDWARE_H
#define ESQ_VM_QEMU_HARDWARE_H

#include "util/json.h"
#include "vm/qemu/accel.h"

struct hardware {
	const struct arch *arch;
	enum accel accel; /* as accel_choose settled it */
	int machine_version; /* of QEMU's machine type: major * 100 + minor */
	unsigned cpus;
	unsigned memory_mib;
	bool nic;
	bool nic_leads_nowhere; /* a checkpoint has the card, but the sandbox may not use one */
	bool vapic; /* QEMU's kvmvapic device, which only old checkpoints have */
	const struct display *display; /* or NULL */
	char cpu_model[256]; /* MODEL,-FEATURE,... of a checkpoint; empty for that of a new VM */
};

static inline bool hardware_is_online(const struct hardware *hardware)
{
	return hardware->nic && !hardware->nic_leads_nowhere;
}

const char *hardware_cpu_model(const struct hardware *hardware);

/* Whether a checkpoint that does not say so has that device. */
bool hardware_implies_vapic(const struct hardware *hardware);

/* A checkpoint's "machine" (docs/formats.md). host_cpu is the one that it needs, or NULL. */
cJSON *hardware_describe(const struct hardware *hardware, int qemu_version, const char *host_cpu);

/*
 * Turns the hardware that a sandbox has now into that of the description. ERR_CONFLICT if memory
 * from that machine cannot run in this sandbox, or on this host.
 */
bool hardware_adopt(struct hardware *hardware, const cJSON *machine, struct err *err);

#endif
