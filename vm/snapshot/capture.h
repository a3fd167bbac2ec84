/* Writing a paused machine's memory and device state into a snapshot's directory. */
#ifndef ESQ_VM_SNAPSHOT_CAPTURE_H
#define ESQ_VM_SNAPSHOT_CAPTURE_H

#include "vm/qemu/machine.h"

/* An earlier snapshot, whose files the new one may share. Zero is none. */
struct capture_reference {
	const char *dir;
	bool of_this_machine; /* the machine was restored from it, or wrote it */
};

/* For a machine whose memory is mapped privately. Syncs nothing. */
bool capture_machine(struct machine *machine, const struct capture_reference *reference,
		     const char *dir, struct err *err);

#endif
