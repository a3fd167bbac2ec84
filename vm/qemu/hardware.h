/* The virtual hardware of a VM. A snapshot loads only into the hardware that made it. */
#ifndef ESQ_VM_QEMU_HARDWARE_H
#define ESQ_VM_QEMU_HARDWARE_H

#include "vm/qemu/accel.h"

struct hardware {
	const struct arch *arch;
	enum accel accel; /* as accel_choose settled it */
	int machine_version; /* of QEMU's machine type: major * 100 + minor */
	unsigned cpus;
	unsigned memory_mib;
	bool nic;
	const struct display *display; /* or NULL */
	const char *const *args; /* if a checkpoint set them, what qemu_args_add_hardware gives */
};

#endif
