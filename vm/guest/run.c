#include "vm/guest/run.h"

#include "util/clock.h"
#include "util/os.h"
#include "util/text.h"

#define TASK_TIMEOUT_MS 120000
#define TASK_MAX_OUTPUT (16 * MIB)

static bool keep_output(const struct run_io *io, const struct process_event *event, struct err *err)
{
	struct buf *out = event->type == PROCESS_STDOUT ? io->out : io->errors;

	if (out)
		buf_add(out, event->data, event->len);
	return !io->on_output || io->on_output(event, io->context, err);
}

static bool wait_or_give_up(struct process *process, unsigned wants, const struct run_io *io,
			    struct err *err)
{
	struct pollfd fds[2 + PROCESS_POLL_FDS] = {
		{ io->hangup_fd ? *io->hangup_fd : -1, os_poll_hangup },
		{ io->cancel_fd ? *io->cancel_fd : -1, POLLIN },
	};
	int64_t deadline = process_poll_setup(process, wants, fds + 2);

	if (io->deadline && now_ms() >= io->deadline)
		return err_set(err, ERR_TIMEOUT, "the guest did not finish in time");
	if (io->deadline)
		deadline = MIN(deadline, io->deadline);
	if (os_poll(fds, ARRAY_SIZE(fds), ms_until(deadline)) <= 0)
		return true;
	if (fds[0].revents)
		return err_set(err, ERR_FAILED, "the client closed its side of the connection");
	return !fds[1].revents ||
	       err_set(err, ERR_CONFLICT, "the sandbox is reverting or stopping");
}

bool process_wait(struct process *process, unsigned wants, const int *hangup_fd, struct err *err)
{
	return wait_or_give_up(process, wants, &(struct run_io){ .hangup_fd = hangup_fd }, err);
}

bool process_run(struct process *process, const struct run_io *io, struct process_result *result,
		 struct err *err)
{
	AUTO(process_free) struct process *owned = process;
	unsigned wants = WANT_OUTPUT | WANT_STDIN_ROOM;
	struct process_event event;
	size_t written = 0;

	if (!owned)
		return false;
	do {
		if (written < io->input_len)
			written += process_write(owned, (const char *)io->input + written,
						 io->input_len - written);
		if (written == io->input_len && (wants & WANT_STDIN_ROOM)) {
			if (io->input_len)
				process_end_stdin(owned);
			wants = WANT_OUTPUT;
		}
		while (process_next(owned, wants, &event)) {
			if (event.type == PROCESS_EXITED) {
				*result = event.result;
				return true;
			}
			if (event.type == PROCESS_FAILED) {
				*err = *event.error;
				if (io->failure)
					*io->failure = event.failure;
				return false;
			}
			if ((event.type == PROCESS_STDOUT || event.type == PROCESS_STDERR) &&
			    !keep_output(io, &event, err))
				return false;
		}
	} while (wait_or_give_up(owned, wants, io, err));
	return false;
}

struct process_spec task_spec(const char *const *argv, bool has_input)
{
	return (struct process_spec){
		.argv = argv,
		.cwd = "/",
		.pipe_stdin = has_input,
		.timeout_ms = TASK_TIMEOUT_MS,
		.max_output = TASK_MAX_OUTPUT,
		.task = true,
	};
}

bool task_run(struct process *task, const void *input, size_t input_len, struct buf *output,
	      struct err *err)
{
	return task_run_with(task, (struct run_io){ input, input_len, output }, err);
}

bool task_run_with(struct process *task, struct run_io io, struct err *err)
{
	AUTO(buf_release) struct buf errors = { 0 };
	struct process_result result;

	io.errors = &errors;
	if (!process_run(task, &io, &result, err))
		return false;
	if (result.exit_code == 0)
		return true;
	if (result.timed_out)
		return err_set(err, ERR_TIMEOUT, "the guest did not finish in time");
	if (result.output_limit_exceeded)
		return err_set(err, ERR_FAILED, "the guest sent too much output");
	if (!errors.len)
		return err_set(err, ERR_FAILED, "the guest's agent failed (status %d, signal %d)",
			       result.exit_code, result.signal);
	return err_set(err, ERR_FAILED, "%.*s", (int)MIN(strcspn(errors.data, "\n"), 500),
		       errors.data);
}
