#include "vm/merge.h"

#include "image/qcow2.h"
#include "util/os.h"
#include "util/text.h"
#include "vm/qemu.h"

static bool wait_for_job(struct qmp *qmp, struct err *err)
{
	for (;; qmp_wait_for_change(qmp)) {
		AUTO(cJSON_Delete) cJSON *jobs = qmp_query(qmp, "query-jobs", NULL, -1, err);
		const cJSON *job = cJSON_GetArrayItem(jobs, 0);
		const char *status = json_string(json_get(job, "status"));
		const char *failure = json_string(json_get(job, "error"));

		if (!jobs)
			return false;
		if (failure || !status)
			return err_set(err, ERR_FAILED, "%s",
				       failure ? failure : "QEMU lost the job");
		if (streq(status, "concluded"))
			return true;
	}
}

/* Streaming copies into the top layer whatever lies between it and the base. */
static bool stream(struct qmp *qmp, size_t top, size_t base, const char *backing_name,
		   struct err *err)
{
	AUTO(free) char *top_node = xasprintf("layer%zu", top);
	AUTO(free) char *base_node = xasprintf("layer%zu", base);
	cJSON *arguments = cJSON_CreateObject();

	json_add_string(arguments, "job-id", "merge");
	json_add_string(arguments, "device", top_node);
	json_add_string(arguments, "base-node", base_node);
	json_add_string(arguments, "backing-file", backing_name);
	json_add_bool(arguments, "auto-dismiss", false);
	if (!qmp_call(qmp, "block-stream", arguments, err) || !wait_for_job(qmp, err))
		return false;

	/* Closing the node would write out its tables too, but would not report a failure. */
	AUTO(free) char *flush = xasprintf("qemu-io %s flush", top_node);

	arguments = cJSON_CreateObject();
	json_add_string(arguments, "command-line", flush);

	AUTO(cJSON_Delete) cJSON *said =
		qmp_query(qmp, "human-monitor-command", arguments, -1, err);

	if (json_string(said) && *json_string(said))
		return err_set(err, ERR_FAILED, "%s", json_string(said));
	return said != NULL;
}

bool merge_layers(const struct qemu_install *qemu, const struct fdlist *layers, size_t kept,
		  const char *backing_name, int out, struct err *err)
{
	AUTO(qemu_command_release) struct qemu_command command = { 0 };
	AUTO(free) int *fds = xcalloc(layers->count + 1, sizeof(*fds));
	uint64_t size;

	if (!qcow2_inspect(layers->fds[layers->count - 1], &size, err) ||
	    !qcow2_create(out, size, err))
		return false;
	memcpy(fds, layers->fds, layers->count * sizeof(*fds));
	fds[layers->count] = out;
	strlist_add_all(&command.args, STRINGS("-machine", "none", "-accel", "tcg"));
	qemu_command_add_layers(&command, "layer", &(struct fdlist){ fds, layers->count + 1 },
				false);

	AUTO(qemu_free) struct qemu *process = qemu_start(qemu, &command, err);

	if (!process)
		return false;
	if (!stream(qemu_qmp(process), layers->count, kept - 1, backing_name, err)) {
		qemu_explain(process, err);
		return err_wrap(err, "cannot merge the disk's layers");
	}
	return os_sync(out) || err_sys(err, errno, "cannot write the merged disk layer");
}
