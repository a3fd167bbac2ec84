#include "vm/qemu/block_job.h"

#include "util/text.h"

#define JOB_ID "copy"

/* A job that mirrors is "ready" once it has caught up, and would then go on for ever. */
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
		if (streq(status, "ready") &&
		    !qmp_call(qmp, "block-job-cancel", qmp_argument("device", JOB_ID), err))
			return false;
		if (streq(status, "concluded"))
			return qmp_call(qmp, "job-dismiss", qmp_argument("id", JOB_ID), err);
	}
}

static bool run_job(struct qmp *qmp, const char *command, cJSON *arguments, struct err *err)
{
	json_add_string(arguments, "job-id", JOB_ID);
	json_add_bool(arguments, "auto-dismiss", false);
	return qmp_call(qmp, command, arguments, err) && wait_for_job(qmp, err);
}

/* Unlike block-stream, this takes no time for the parts of the disk that no layer has. */
bool block_commit(struct qmp *qmp, const char *top, const char *base, struct err *err)
{
	cJSON *arguments = qmp_argument("device", top);

	json_add_string(arguments, "base-node", base);
	return run_job(qmp, "block-commit", arguments, err) && block_flush(qmp, base, err);
}

bool block_compress(struct qmp *qmp, const char *layer, const char *target, struct err *err)
{
	cJSON *arguments = qmp_argument("device", layer);

	json_add_string(arguments, "target", target);
	json_add_string(arguments, "sync", "top");
	json_add_bool(arguments, "compress", true);
	return run_job(qmp, "blockdev-backup", arguments, err) && block_flush(qmp, target, err);
}

bool block_flush(struct qmp *qmp, const char *node, struct err *err)
{
	AUTO(free) char *line = xasprintf("qemu-io %s flush", node);
	AUTO(cJSON_Delete) cJSON *said = qmp_query(qmp, "human-monitor-command",
						   qmp_argument("command-line", line), -1, err);

	if (json_string(said) && *json_string(said))
		return err_set(err, ERR_FAILED, "%s", json_string(said));
	return said != NULL;
}
