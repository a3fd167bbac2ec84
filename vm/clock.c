/*
 * An emulated x86 guest keeps time by the host's cycle counter, at the rate that it measured when
 * it booted. On another CPU its clock would run fast or slow.
 */
#include "image/portable/portable.h"
#include "util/report.h"
#include "util/text.h"
#include "vm/guest/guest_process.h"
#include "vm/vm_private.h"

void vm_steady_clock(struct vm *vm, const cJSON *machine)
{
	const char *origin = json_string(json_get(machine, PORTABLE_ORIGIN));
	struct err failure;

	if (!origin || !accel_is_emulated(vm->hardware.accel) || !vm->hardware.arch->has_apic ||
	    streq(origin, portable_origin().text))
		return;

	const struct process_spec task = task_spec(STRINGS("steady-clock"), false);

	if (!task_run(guest_process_start(vm->machine->link, &task, NULL, &failure), NULL, 0, NULL,
		      &failure))
		report_warning(
			"the guest comes from another CPU, so its clock may run fast or slow "
			"until it is restarted: %s",
			failure.message);
}
