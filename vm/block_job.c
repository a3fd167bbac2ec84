#include "vm/block_job.h"

#include "util/text.h"

#define JOB_ID "copy"

static bool wait_for_job(struct qmp *qmp, struct err *err)
{
	for (;; qmp_wait_for_change(qmp)) {
		AUTO(cJSON_Delete) cJSON *jobs = qmp_query(qmp, "query-jobs", NULL, -1, err);
		const cJSON *job = cJSON_GetArrayItem(jobs, 0);
		const char *status = json_string(json_get(job, "status"));
		const char *failure = json_string(json_get(job, "error"));

		if (!jobs)
			return false;
		if (!status)
			return err_set(err, ERR_FAILED, "QEMU lost the job");
		if (!streq(status, "concluded"))
			continue;
		if (!qmp_call(qmp, "job-dismiss", qmp_argument("id", JOB_ID), err))
			return false;
		return !failure || err_set(err, ERR_FAILED, "%s", failure);
	}
}

static bool run_job(struct qmp *qmp, const char *command, cJSON *arguments, struct err *err)
{
	json_add_string(arguments, "job-id", JOB_ID);
	json_add_bool(arguments, "auto-dismiss", false);
	return qmp_call(qmp, command, arguments, err) && wait_for_job(qmp, err);
}

bool block_stream(struct qmp *qmp, const char *top, const char *base, struct err *err)
{
	cJSON *arguments = qmp_argument("device", top);

	json_add_string(arguments, "base-node", base);

	/* Or the header would name a descriptor of this process. */
	json_add_string(arguments, "backing-file", "");
	return run_job(qmp, "block-stream", arguments, err);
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
