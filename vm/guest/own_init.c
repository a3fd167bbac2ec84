#include "vm/guest/own_init.h"

#include <inttypes.h>

#include "util/clock.h"
#include "util/report.h"
#include "util/text.h"
#include "vm/guest/guest_process.h"
#include "vm/guest/run.h"

/* Shares of the boot's time limit. */
#define UP_DIVISOR 2
#define QUIET_DIVISOR 5
#define STOP_DIVISOR 2

/* A client waits ten minutes for a stop. */
#define MAX_STOP_GRACE_MS 300000
#define STOP_BY_FORCE_MS 60000

bool own_init_start(struct machine *machine, const struct init_start *start, struct err *err)
{
	AUTO(strlist_release) struct strlist argv = { 0 };
	AUTO(buf_release) struct buf lateness = { 0 };
	int64_t up_ms = start->boot_timeout_ms / UP_DIVISOR, began = now_ms();

	strlist_add(&argv, "init-start");
	strlist_printf(&argv, "%" PRId64, up_ms);
	strlist_printf(&argv, "%" PRId64,
		       start->until_quiet ? start->boot_timeout_ms / QUIET_DIVISOR : 0);
	strlist_add_all(&argv, strlist_vector(start->variables));

	struct process_spec task = task_spec(strlist_vector(&argv), false);

	task.timeout_ms += start->boot_timeout_ms;
	if (!task_run(guest_process_start(machine->link, &task, NULL, err), NULL, 0, &lateness,
		      err)) {
		if (!link_check(machine->link, &(struct err){ 0 }))
			qemu_explain(machine->qemu, err);
		err->kind = ERR_CONFLICT;
		err_wrap(err, "cannot start the image's own init");
		return err_hint(err, "--init esq runs the image without it");
	}
	if (lateness.len)
		report_warning("the image's init is still starting services after %.0f s, and goes "
			       "on meanwhile; a longer --boot-timeout waits longer",
			       (double)up_ms / 1000);
	report_debug("the image's init took %d ms", (int)(now_ms() - began));
	return true;
}

bool own_init_await(struct machine *machine, int64_t boot_timeout_ms, struct err *err)
{
	AUTO(free) char *up_ms = xasprintf("%" PRId64, boot_timeout_ms / UP_DIVISOR);
	struct process_spec task = task_spec(STRINGS("init-await", up_ms), false);

	task.timeout_ms += boot_timeout_ms;
	return task_run(guest_process_start(machine->link, &task, NULL, err), NULL, 0, NULL, err);
}

bool own_init_add_variables(struct machine *machine, const struct strlist *variables,
			    struct err *err)
{
	AUTO(strlist_release) struct strlist argv = { 0 };

	strlist_add(&argv, "init-variables");
	strlist_add_all(&argv, strlist_vector(variables));

	const struct process_spec task = task_spec(strlist_vector(&argv), false);

	return task_run(guest_process_start(machine->link, &task, NULL, err), NULL, 0, NULL, err) ||
	       err_wrap(err, "cannot pass the policy's variables to the image's init");
}

/* An init may kill the task on its way down, and that is no failure. */
static bool has_forced_the_stop(struct process **task)
{
	struct process_event event;

	while (*task && process_next(*task, WANT_OUTPUT, &event)) {
		if (event.type != PROCESS_EXITED && event.type != PROCESS_FAILED)
			continue;

		bool forced = event.type == PROCESS_EXITED && event.result.exit_code == 0;

		process_free(take_ptr(task));
		return forced;
	}
	return false;
}

static bool wait_for_stop(struct qmp *qmp, struct process **task, int64_t deadline, struct err *err)
{
	for (; !has_forced_the_stop(task); qmp_wait_for_change(qmp)) {
		AUTO(cJSON_Delete) cJSON *status = qmp_query(qmp, "query-status", NULL, -1, err);

		if (!status)
			return false;
		if (!cJSON_IsTrue(json_get(status, "running")))
			return true;
		if (!ms_until(deadline))
			return err_set(err, ERR_TIMEOUT, "its init did not power off");
	}
	return true;
}

bool own_init_stop(struct machine *machine, int64_t boot_timeout_ms, struct err *err)
{
	struct qmp *qmp = qemu_qmp(machine->qemu);
	int64_t grace_ms = MIN(boot_timeout_ms / STOP_DIVISOR, MAX_STOP_GRACE_MS);
	AUTO(free) char *grace = xasprintf("%" PRId64, grace_ms);
	struct process_spec spec = task_spec(STRINGS("init-stop", grace), false);
	int64_t began = now_ms();

	spec.timeout_ms += grace_ms;

	/* QEMU would exit when the guest powers off, and could not report a failed write. */
	if (!qmp_call(qmp, "set-action", qmp_argument("shutdown", "pause"), err))
		return false;

	AUTO(process_free) struct process *task =
		guest_process_start(machine->link, &spec, NULL, err);

	if (!task || !wait_for_stop(qmp, &task, began + grace_ms + STOP_BY_FORCE_MS, err))
		return false;
	if (now_ms() - began >= grace_ms)
		report_warning(
			"the image's init had not stopped its services after %.0f s, so they "
			"were killed",
			(double)grace_ms / 1000);
	return qmp_call(qmp, "stop", NULL, err) && machine_flush_disk(machine, err);
}
