#include "serve/client/jobs.h"

#include "serve/client/streams.h"
#include "util/report.h"
#include "util/text.h"
#include "vm/guest/run.h"

char *client_start_job(const struct client *client, const struct process_spec *spec,
		       enum process_failure *failure, struct err *err)
{
	AUTO(buf_release) struct buf line = { 0 };
	struct process_spec bounded = *spec;
	struct process_result result;

	bounded.max_output = JOB_ID_LENGTH + 1;
	if (!process_run(client_spawn(client, &bounded, err),
			 &(struct run_io){ .out = &line, .failure = failure }, &result, err))
		return NULL;
	buf_truncate(&line, MIN(line.len, JOB_ID_LENGTH));
	if (job_id_is_valid(buf_str(&line)))
		return buf_detach(&line);
	report_warning(
		"the command runs with no id, input, output or timeout, since the guest goes "
		"on from an older checkpoint; stop the sandbox and start it again for those");
	return xstrdup("");
}

cJSON *client_list_jobs(const struct client *client, struct err *err)
{
	AUTO(cJSON_Delete) cJSON *reply = client_request(client, "GET", "/esq/v1/jobs", NULL, err);

	return reply ? cJSON_DetachItemFromObjectCaseSensitive(reply, "jobs") : NULL;
}

cJSON *client_find_job(const struct client *client, const char *id, struct err *err)
{
	AUTO(cJSON_Delete) cJSON *jobs = client_list_jobs(client, err);
	cJSON *job;

	cJSON_ArrayForEach(job, jobs)
		if (id ? streq(json_string(json_get(job, "id")), id) : !job->next)
			return cJSON_DetachItemViaPointer(jobs, job);
	if (jobs && id) {
		explain_missing_job(id, err);
	} else if (jobs) {
		err_set(err, ERR_NOT_FOUND, "the sandbox has no jobs");
		err_hint(err, "start one with: esq exec -d -- COMMAND");
	}
	return NULL;
}
