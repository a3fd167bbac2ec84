/* Writing a machine's memory and device state into a snapshot's directory. */
#ifndef ESQ_VM_SNAPSHOT_CAPTURE_H
#define ESQ_VM_SNAPSHOT_CAPTURE_H

#include "vm/qemu/machine.h"

/* An earlier snapshot, whose files the new one may share. Zero is none. */
struct capture_reference {
	const char *dir;
	bool of_this_machine; /* the machine was restored from it, or it was the last to be kept */
};

struct capture;

/* Does what can be done while the guest runs. For a machine whose memory is mapped privately. */
struct capture *capture_begin(struct machine *machine, const struct arch *arch,
			      const struct capture_reference *reference, const char *dir,
			      struct err *err);

/* Does the rest, once the machine is paused. Syncs nothing. */
bool capture_finish(struct capture *capture, struct err *err);

/* Accepts NULL. */
void capture_free(struct capture *capture);
DEFINE_AUTO(capture_free, struct capture *)

/* Call once its snapshot is stored. Returns whether that is a reference of_this_machine. */
bool capture_note_kept(const struct capture *capture);

#endif
