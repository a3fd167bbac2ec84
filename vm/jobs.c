#include "vm/jobs.h"

#include "util/clock.h"
#include "util/text.h"
#include "vm/guest/result.h"
#include "vm/guest/run.h"
#include "vm/guest/spawn_record.h"

/* Ended jobs that a client is still reading stay in the table past its limit. */
#define LIST_LIMIT (2 * (JOBS_RUNNING_MAX + JOBS_ENDED_MAX + JOBS_SEEN_MAX))
#define WORDS_SHOWN (JOB_WORDS_MAX / 4)
#define ENTRY_MAX (RECORD_MAX_TO_HOST + JOB_TAG_MAX + JOB_NOTE_MAX)

/* The owner's main thread waits this long, and a stop or a revert with it. */
#define IDLE_LOOK_MS 2000

/* SCRIPT in serve/web/static/assets/shell.js. */
#define BROWSER_SHELL "exec \"$0\" -l # browser shell"

/* Only a running job needs its note, and the guest is not trusted to leave the others out. */
static cJSON *describe_job(const struct record *record, unsigned *notes_left)
{
	AUTO(free) char *id = record_string(record, TAG_JOB);
	AUTO(free) char *tag = record_string(record, TAG_JOB_TAG);
	AUTO(free) char *note = record_string(record, TAG_JOB_NOTE);
	AUTO(strlist_release) struct strlist words = { 0 };
	uint64_t flags = record_number(record, TAG_FLAGS);
	uint64_t pid = record_number(record, TAG_PID);
	bool running = !record_find(record, TAG_DURATION_MS, &(struct field){ 0 });
	struct process_result result = { 0 };
	cJSON *job = cJSON_CreateObject();

	record_strings(record, TAG_ARG, &words);
	while (words.count > WORDS_SHOWN)
		strlist_remove(&words, words.count - 1);
	json_add_string(job, "id", job_id_is_valid(id) ? id : "");
	json_add_strings(job, "command", strlist_vector(&words));
	json_add_string(job, "startedAt",
			format_time((int64_t)(record_number(record, TAG_TIME_NS) / NS_PER_S)).text);
	json_add_bool(job, "stdin", flags & (SPAWN_PIPE_STDIN | SPAWN_TTY));
	json_add_bool(job, "tty", flags & SPAWN_TTY);
	json_add_bool(job, "running", running);
	if (pid)
		json_add_int(job, "pid", (int64_t)MIN(pid, INT32_MAX));
	if (tag)
		json_add_string(job, "tag", tag);
	if (note && running && *notes_left) {
		json_add_string(job, "note", note);
		--*notes_left;
	}
	if (!running) {
		spawn_read_result(record, true, &result);
		process_result_to_json(job, &result);
		json_add_int(job, "endedMsAgo",
			     (int64_t)MIN(record_number(record, TAG_ENDED_MS_AGO),
					  (uint64_t)JSON_MAX_INT));
	}
	return job;
}

static cJSON *list_jobs(struct vm *vm, int64_t deadline, struct err *err)
{
	AUTO(buf_release) struct buf records = { 0 };
	struct process_spec spec = task_spec(NULL, false);
	struct record record;

	spec.action = JOB_LIST;
	if (!task_run_with(vm_spawn(vm, &spec, err),
			   (struct run_io){ .out = &records, .deadline = deadline }, err))
		return NULL;

	cJSON *jobs = cJSON_CreateArray();
	unsigned notes_left = JOBS_RUNNING_MAX;

	for (int count = 0; count < LIST_LIMIT; count++) {
		if (record_parse(buf_str(&records), records.len, ENTRY_MAX, &record) != PARSE_OK)
			break;
		cJSON_InsertItemInArray(jobs, 0, describe_job(&record, &notes_left));
		buf_consume(&records, RECORD_HEADER_SIZE + record.size);
	}
	return jobs;
}

cJSON *vm_list_jobs(struct vm *vm, struct err *err)
{
	return list_jobs(vm, 0, err);
}

int64_t vm_ms_without_jobs(struct vm *vm)
{
	struct err failure = { 0 };
	AUTO(cJSON_Delete) cJSON *jobs = list_jobs(vm, now_ms() + IDLE_LOOK_MS, &failure);
	int64_t least = INT64_MAX;
	const cJSON *job;

	/* A job may be why the guest does not answer. An older agent has none. */
	if (!jobs && failure.kind != ERR_CONFLICT)
		return 0;
	cJSON_ArrayForEach(job, jobs) {
		const char *script = json_string(cJSON_GetArrayItem(json_get(job, "command"), 2));
		int64_t ago = 0;

		if (script && streq(script, BROWSER_SHELL))
			continue;
		json_int(json_get(job, "endedMsAgo"), 0, JSON_MAX_INT, &ago);
		least = MIN(least, ago);
	}
	return least;
}
