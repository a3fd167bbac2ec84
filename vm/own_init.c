#include "vm/own_init.h"

#include <inttypes.h>

#include "util/clock.h"
#include "util/report.h"
#include "util/text.h"
#include "vm/guest_process.h"
#include "vm/run.h"

/* Shares of the boot's time limit. */
#define UP_DIVISOR 2
#define QUIET_DIVISOR 5

#define STOP_GRACE_S 30
#define STOP_BY_FORCE_S 30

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

static bool wait_for_stop(struct qmp *qmp, struct process **task, struct err *err)
{
	int64_t deadline = now_ms() + (int64_t)(STOP_GRACE_S + STOP_BY_FORCE_S) * 1000;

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

bool own_init_stop(struct machine *machine, struct err *err)
{
	struct qmp *qmp = qemu_qmp(machine->qemu);
	AUTO(free) char *grace_ms = xasprintf("%d", STOP_GRACE_S * 1000);
	const struct process_spec spec = task_spec(STRINGS("init-stop", grace_ms), false);
	int64_t began = now_ms();

	/* QEMU would exit when the guest powers off, and could not report a failed write. */
	if (!qmp_call(qmp, "set-action", qmp_argument("shutdown", "pause"), err))
		return false;

	AUTO(process_free) struct process *task =
		guest_process_start(machine->link, &spec, NULL, err);

	if (!task || !wait_for_stop(qmp, &task, err))
		return false;
	if (now_ms() - began >= (int64_t)STOP_GRACE_S * 1000)
		report_warning("the image's init had not stopped its services after %d s, so they "
			       "were killed",
			       STOP_GRACE_S);
	return qmp_call(qmp, "stop", NULL, err) && machine_flush_disk(machine, err);
}
