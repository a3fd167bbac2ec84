/* POST /exec: one command, with its output in the reply. */
#include "serve/api/exec_request.h"
#include "serve/api/routes.h"
#include "util/clock.h"
#include "util/files.h"
#include "vm/guest/result.h"
#include "vm/guest/run.h"

static bool reply_result(struct request *request, const struct buf *out, const struct buf *errors,
			 const struct process_result *result)
{
	cJSON *reply = cJSON_CreateObject();

	json_add_bytes(reply, "stdout", buf_str(out), out->len);
	json_add_bytes(reply, "stderr", buf_str(errors), errors->len);
	process_result_to_json(reply, result);
	return reply_json(request, reply);
}

static bool run_to_end(struct request *request, const struct exec_request *exec, struct err *err)
{
	AUTO(buf_release) struct buf out = { 0 };
	AUTO(buf_release) struct buf errors = { 0 };
	const struct run_io io = {
		.input = exec->input.data,
		.input_len = exec->input.len,
		.out = &out,
		.errors = &errors,
		.hangup_fd = &request->socket,
		.cancel_fd = &request->lease.revoked_fd,
	};
	struct process_result result;

	if (process_run(exec_request_spawn(exec, request->lease.vm, err), &io, &result, err))
		return reply_result(request, &out, &errors, &result);
	if (err->kind == ERR_CONFLICT && wait_fd(request->lease.revoked_fd, POLLIN, now_ms()))
		server_revocation(request->server, err);
	return false;
}

bool route_exec(struct request *request, struct err *err)
{
	AUTO(cJSON_Delete) cJSON *body = request_json(request, err);
	AUTO(exec_request_release) struct exec_request exec = { 0 };

	if (!body || !exec_request_parse(&exec, body, EXEC_BUFFERED, err))
		return false;
	if (run_to_end(request, &exec, err))
		return true;
	if (err->kind != ERR_BUSY)
		request->reply.status = 500;
	return false;
}
