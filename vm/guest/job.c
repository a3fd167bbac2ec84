#include "vm/guest/job.h"

#include "util/clock.h"
#include "util/report.h"
#include "util/text.h"

#define KEPT_OUTPUT (256 * KIB)
#define SCRIPT_TIMEOUT_MS (3600 * INT64_C(1000))
#define MAX_LINE (4 * KIB)
/* A VM's disk can be larger than its image's but never smaller, so the image's stays modest. */
#define ROOM_BYTES (6 * (uint64_t)GIB)

struct vm_options job_vm_options(const struct vm_options *user, const struct image *image)
{
	struct vm_options options = VM_OPTIONS_DEFAULT;

	options.store = user->store;
	options.image = image->dir;
	options.cpus = user->cpus;
	options.memory_mib = MAX(options.memory_mib, user->memory_mib);
	options.accel = user->accel;
	options.init = INIT_ESQ;
	options.boot_timeout_ms = user->boot_timeout_ms;
	return options;
}

uint64_t job_roomy_disk_mib(const struct image *image)
{
	uint64_t size = image->disk_bytes;

	return ((size < ROOM_BYTES ? size + ROOM_BYTES : size) + MIB - 1) / MIB;
}

struct network_options job_network(const struct vm_options *user, const char *const *mirrors)
{
	return (struct network_options){
		.proxy = true,
		.mirrors = mirrors,
		.upstream_proxy = user->network.upstream_proxy,
		.upstream_ca = user->network.upstream_ca,
	};
}

bool job_start(struct job *job, struct vm *vm, struct process_spec spec, struct err *err)
{
	spec.pipe_stdin = true;
	spec.merge_stderr = true;
	job->process = vm_spawn(vm, &spec, err);
	return job->process;
}

void job_release(struct job *job)
{
	process_free(job->process);
	buf_release(&job->output);
}

static void show_lines(struct job *job)
{
	const char *end = buf_str(&job->output) + job->output.len;

	while (job->unshown) {
		const char *line = end - job->unshown;
		size_t len = 0;

		while (len < MIN(job->unshown, MAX_LINE) && line[len] != '\n' && line[len] != '\r')
			len++;
		if (len == job->unshown && !job->ended)
			return;
		if (len && job->show)
			report_note("  %.*s", (int)len, line);
		job->unshown -= len + (len < job->unshown && len < MAX_LINE);
	}
}

static bool take_event(struct job *job, const struct process_event *event, struct err *err)
{
	if (event->type == PROCESS_FAILED) {
		*err = *event->error;
		return err_wrap(err, "cannot %s", job->action);
	}
	if (event->type == PROCESS_EXITED) {
		job->ended = true;
		job->result = event->result;
	} else if (event->type == PROCESS_STDOUT || event->type == PROCESS_STDERR) {
		buf_add(&job->output, event->data, event->len);
		job->unshown += event->len;
	}
	show_lines(job);
	if (job->output.len > KEPT_OUTPUT)
		buf_consume(&job->output, job->output.len - KEPT_OUTPUT);
	return true;
}

/* Takes one event, or else waits until something may have changed. */
static bool step(struct job *job, unsigned wants, struct err *err)
{
	struct process_event event;

	if (process_next(job->process, wants, &event))
		return take_event(job, &event, err);
	return process_wait(job->process, wants, NULL, err);
}

static bool explain_end(const struct job *job, struct err *err)
{
	if (job->result.timed_out)
		err_set(err, ERR_TIMEOUT, "cannot %s: it took too long", job->action);
	else if (job->result.signal)
		err_set(err, ERR_FAILED, "cannot %s: signal %d ended it", job->action,
			job->result.signal);
	else
		err_set(err, ERR_FAILED, "cannot %s: it ended with status %d", job->action,
			job->result.exit_code);
	/* Lines that were shown stand right above the error already. */
	return !job->show && err_detail(err, buf_str(&job->output), job->output.len);
}

bool job_write(struct job *job, const void *data, size_t len, struct err *err)
{
	for (size_t done = 0; done < len;) {
		if (job->ended)
			return explain_end(job, err);

		size_t taken = process_write(job->process, (const char *)data + done, len - done);

		done += taken;
		if (!taken && !step(job, WANT_OUTPUT | WANT_STDIN_ROOM, err))
			return false;
	}
	return true;
}

bool job_finish(struct job *job, struct err *err)
{
	if (!job->ended)
		process_end_stdin(job->process);
	while (!job->ended)
		if (!step(job, WANT_OUTPUT, err))
			return false;
	return job->result.exit_code == 0 || explain_end(job, err);
}

bool job_run_script(struct job *job, struct vm *vm, const char *script, const char *const *args,
		    const struct buf *input, struct err *err)
{
	AUTO(strlist_release) struct strlist argv = { 0 };
	AUTO(free) char *path = xasprintf("PATH=%s:/usr/local/sbin:/usr/sbin:/usr/bin:/sbin:/bin",
					  strlist_get_env(vm_info(vm)->env, "PATH"));

	strlist_add_all(&argv, STRINGS("/bin/sh", "-ec", script, "sh"));
	strlist_add_all(&argv, args);

	const struct process_spec spec = {
		.argv = strlist_vector(&argv),
		.env = STRINGS(path, "DEBIAN_FRONTEND=noninteractive"),
		.as_root = true,
		.timeout_ms = job->timeout_ms ? job->timeout_ms : SCRIPT_TIMEOUT_MS,
	};

	return job_start(job, vm, spec, err) &&
	       (!input || job_write(job, buf_str(input), input->len, err)) && job_finish(job, err);
}

bool job_run_quietly(struct vm *vm, const char *action, const char *script, const char *const *args,
		     struct err *err)
{
	AUTO(job_release) struct job job = { .action = action };

	return job_run_script(&job, vm, script, args, NULL, err);
}
