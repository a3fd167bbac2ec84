#include "serve/codex/processes.h"

#include "serve/codex/job.h"
#include "util/clock.h"
#include "util/text.h"

#define MAX_RETAINED_BYTES (8 * MIB)

/* Answers, now or later; or returns false with a fault in params. */
typedef bool method_fn(struct codex_processes *processes, const cJSON *id, struct params *params);

static struct codex_job *find_job(const struct codex_processes *processes, struct params *params)
{
	const char *id = params_name(params, "processId", CODEX_MAX_NAME);

	for (size_t i = 0; i < processes->count; i++)
		if (streq(processes->jobs[i]->id, id) && !processes->jobs[i]->stillborn)
			return processes->jobs[i];
	return NULL;
}

static void forget_job(struct codex_processes *processes, size_t index)
{
	codex_job_free(processes->jobs[index]);
	processes->count--;
	for (size_t i = index; i < processes->count; i++)
		processes->jobs[i] = processes->jobs[i + 1];
}

static bool is_spent(const struct codex_job *job)
{
	return !job->process && !job->waiting;
}

static bool make_room(struct codex_processes *processes, struct err *err)
{
	for (size_t i = 0; processes->count == CODEX_MAX_JOBS && i < CODEX_MAX_JOBS; i++)
		if (is_spent(processes->jobs[i]))
			forget_job(processes, i);
	return processes->count < CODEX_MAX_JOBS ||
	       err_set(err, ERR_BUSY, "this connection runs %d processes already", CODEX_MAX_JOBS);
}

static bool start_method(struct codex_processes *processes, const cJSON *id, struct params *params)
{
	AUTO(codex_start_release) struct codex_start start = { 0 };
	struct process *process = NULL;

	if (!codex_start_parse(&start, params, vm_info(processes->vm)->env))
		return false;
	if (start.spec.tty && !processes->allow_terminals)
		return params_fault(params, "tty", "be false, unless esq is given --codex-pty");
	if (find_job(processes, params))
		return params_fault(params, "processId", "not be one that is in use");
	if (make_room(processes, params->err))
		process = vm_spawn(processes->vm, &start.spec, params->err);
	if (process)
		processes->jobs[processes->count++] =
			codex_job_new(processes->ws, id, &start, process);
	else
		rpc_refuse(processes->ws, id, RPC_FAILED, params->err);
	return true;
}

static bool read_method(struct codex_processes *processes, const cJSON *id, struct params *params)
{
	struct codex_job *job = find_job(processes, params);

	return job ? codex_job_read(job, id, params)
		   : params_fault(params, "processId", "be one of this connection's processes");
}

static bool write_method(struct codex_processes *processes, const cJSON *id, struct params *params)
{
	struct codex_job *job = find_job(processes, params);

	if (job)
		return codex_job_write(job, id, params);
	if (!params->failed)
		reply_write_status(processes->ws, id, "unknownProcess");
	return !params->failed;
}

static bool signal_method(struct codex_processes *processes, const cJSON *id, struct params *params)
{
	const struct codex_job *job = find_job(processes, params);
	const char *signal = json_string(params_get(params, "signal"));

	if (params->failed || !signal || !streq(signal, "interrupt"))
		return params_fault(params, "signal", "be \"interrupt\"");
	if (job && job->process)
		process_signal(job->process, GUEST_SIGINT);
	rpc_reply(processes->ws, id, cJSON_CreateObject());
	return true;
}

static bool terminate_method(struct codex_processes *processes, const cJSON *id,
			     struct params *params)
{
	const struct codex_job *job = find_job(processes, params);
	bool running = job && job->process;

	if (params->failed)
		return false;
	if (running)
		process_signal(job->process, GUEST_SIGKILL);

	cJSON *result = cJSON_CreateObject();

	json_add_bool(result, "running", running);
	rpc_reply(processes->ws, id, result);
	return true;
}

bool codex_processes_call(struct codex_processes *processes, const char *name,
			  const struct rpc_request *request)
{
	static const struct {
		const char *name;
		method_fn *run;
	} methods[] = {
		{ "start", start_method },         { "read", read_method },
		{ "write", write_method },         { "signal", signal_method },
		{ "terminate", terminate_method },
	};
	struct err err = { 0 };

	for (size_t i = 0; i < ARRAY_SIZE(methods); i++) {
		if (!streq(methods[i].name, name))
			continue;
		if (!methods[i].run(processes, request->id,
				    &(struct params){ request->params, &err }))
			rpc_refuse(processes->ws, request->id, RPC_BAD_PARAMS, &err);
		return true;
	}
	return false;
}

/* False once the connection's histories fit their limit. */
static bool drop_excess_chunk(const struct codex_processes *processes)
{
	struct history *oldest = NULL;
	size_t bytes = 0;

	for (size_t i = 0; i < processes->count; i++) {
		struct history *history = &processes->jobs[i]->history;

		bytes += history->bytes;
		if (history->oldest &&
		    (!oldest || history->oldest->arrival < oldest->oldest->arrival))
			oldest = history;
	}
	if (!oldest || bytes <= MAX_RETAINED_BYTES)
		return false;
	history_drop_oldest(oldest);
	return true;
}

void codex_processes_run(struct codex_processes *processes)
{
	/* Starting at another one each time, or a slow client would only ever hear the first. */
	size_t first = processes->turns++;

	processes->more = false;
	for (size_t i = 0; i < processes->count; i++)
		processes->more |= codex_job_run(processes->jobs[(first + i) % processes->count],
						 &processes->arrivals);
	for (size_t i = processes->count; i-- > 0;)
		if (processes->jobs[i]->stillborn && is_spent(processes->jobs[i]))
			forget_job(processes, i);
	while (drop_excess_chunk(processes))
		;
}

int64_t codex_processes_poll_setup(struct codex_processes *processes, struct pollfd *fds,
				   size_t *count)
{
	int64_t deadline = NO_DEADLINE;

	if (processes->more)
		return 0;
	for (size_t i = 0; i < processes->count; i++) {
		int64_t due = codex_job_poll_setup(processes->jobs[i], fds + *count);

		deadline = MIN(deadline, due);
		*count += processes->jobs[i]->process ? PROCESS_POLL_FDS : 0;
	}
	return deadline;
}

void codex_processes_release(struct codex_processes *processes)
{
	while (processes->count)
		forget_job(processes, processes->count - 1);
}
