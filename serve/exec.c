/* POST /exec: one command, with its output in the reply. */
#include "serve/exec_request.h"
#include "serve/routes.h"
#include "util/clock.h"
#include "util/os.h"

static void feed_input(struct process *process, struct buf *input)
{
	if (!input->len)
		return;
	buf_consume(input, process_write(process, input->data, input->len));
	if (!input->len)
		process_end_stdin(process);
}

static bool await_process(struct request *request, struct process *process, unsigned wants,
			  struct err *err)
{
	struct pollfd fds[2 + PROCESS_POLL_FDS] = {
		{ request->socket, os_poll_hangup },
		{ request->lease.revoked_fd, POLLIN },
	};

	poll(fds, ARRAY_SIZE(fds), ms_until(process_poll_setup(process, wants, fds + 2)));
	if (fds[0].revents)
		return err_set(err, ERR_FAILED, "the client closed its side of the connection");
	return !fds[1].revents || server_revocation(request->server, err);
}

static bool reply_result(struct request *request, const struct buf *out, const struct buf *errors,
			 const struct process_result *result)
{
	cJSON *reply = cJSON_CreateObject();

	json_add_bytes(reply, "stdout", buf_str(out), out->len);
	json_add_bytes(reply, "stderr", buf_str(errors), errors->len);
	exec_result_to_json(reply, result);
	return reply_json(request, reply);
}

static bool run_to_end(struct request *request, struct process *process, struct buf *input,
		       struct err *err)
{
	AUTO(buf_release) struct buf out = { 0 };
	AUTO(buf_release) struct buf errors = { 0 };
	struct process_event event;

	do {
		feed_input(process, input);
		while (process_next(process, WANT_OUTPUT, &event)) {
			if (event.type == PROCESS_STDOUT || event.type == PROCESS_STDERR)
				buf_add(event.type == PROCESS_STDOUT ? &out : &errors, event.data,
					event.len);
			if (event.type == PROCESS_EXITED)
				return reply_result(request, &out, &errors, &event.result);
			if (event.type == PROCESS_FAILED) {
				*err = *event.error;
				return false;
			}
		}
	} while (await_process(request, process, WANT_OUTPUT | (input->len ? WANT_STDIN_ROOM : 0),
			       err));
	return false;
}

bool route_exec(struct request *request, struct err *err)
{
	AUTO(cJSON_Delete) cJSON *body = request_json(request, err);
	AUTO(exec_request_release) struct exec_request exec = { 0 };

	if (!body || !exec_request_parse(&exec, body, EXEC_BUFFERED, err))
		return false;

	AUTO(process_free) struct process *process =
		exec_request_spawn(&exec, request->lease.sandbox, err);

	if (process && run_to_end(request, process, &exec.input, err))
		return true;
	if (err->kind != ERR_BUSY)
		request->reply.status = 500;
	return false;
}
