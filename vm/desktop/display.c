#include "vm/desktop/display.h"

#include "util/child.h"
#include "util/text.h"
#include "vm/guest/guest_process.h"
#include "vm/guest/run.h"

/* QEMU's status is 0 even if it has no such device. */
static bool qemu_has(const struct qemu_install *qemu, const struct display *display)
{
	AUTO(free) char *question = xasprintf("%s,help", display->device);
	AUTO(buf_release) struct buf answer = { 0 };

	return child_run(STRINGS(qemu->program, "-device", question), strlist_vector(&qemu->env),
			 &answer, &(struct err){ 0 }) &&
	       strstr(buf_str(&answer), "xres=");
}

const struct display *display_choose(const struct qemu_install *qemu, const struct arch *arch,
				     struct err *err)
{
	for (size_t i = 0; i < ARRAY_SIZE(arch->displays); i++)
		if (qemu_has(qemu, arch->displays[i]))
			return arch->displays[i];
	err_set(err, ERR_NOT_FOUND, "%s has no display device: neither %s nor %s", qemu->program,
		arch->displays[0]->device, arch->displays[1]->device);
	err_hint(err, "install QEMU's display modules (Debian: qemu-system-common; Fedora: "
		      "qemu-device-display-virtio-gpu-pci), or set ESQ_QEMU to another build");
	return NULL;
}

void display_add_args(struct strlist *args, const struct display *display, int first_slot)
{
	strlist_add(args, "-device");
	strlist_printf(args, "%s,addr=%x,xres=1280,yres=800,%s", display->device, first_slot,
		       display->options);
	strlist_add(args, "-device");
	strlist_printf(args, "virtio-keyboard-pci,addr=%x", first_slot + 1);
	strlist_add(args, "-device");
	strlist_printf(args, "virtio-tablet-pci,addr=%x", first_slot + 2);
}

bool display_raise(struct machine *machine, const struct display *display, struct err *err)
{
	const struct process_spec task =
		task_spec(STRINGS("raise-display", display->driver), false);

	return task_run(guest_process_start(machine->link, &task, NULL, err), NULL, 0, NULL, err) ||
	       err_wrap(err, "cannot set up the display");
}
