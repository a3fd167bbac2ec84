/* The hardware of a desktop: a screen, a keyboard and a pointer. */
#ifndef ESQ_VM_DESKTOP_DISPLAY_H
#define ESQ_VM_DESKTOP_DISPLAY_H

#include "vm/qemu/machine.h"

/* The first of the CPU's screens that this QEMU has. Runs QEMU to ask. */
const struct display *display_choose(const struct qemu_install *qemu, const struct arch *arch,
				     struct err *err);

/* Takes three PCI slots. */
void display_add_args(struct strlist *args, const struct display *display, int first_slot);

/* Has the guest load its drivers, unless it has. */
bool display_raise(struct machine *machine, const struct display *display, struct err *err);

/* video_memory.c: completes the file that machine_save_devices has written, of that size. */
bool display_save_memory(struct machine *machine, int state, off_t size, struct err *err);

#endif
