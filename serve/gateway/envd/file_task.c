#include "serve/gateway/envd/file_task.h"

#include <sys/socket.h>

#include "serve/gateway/call.h"
#include "util/clock.h"
#include "util/files.h"
#include "util/os.h"

#define STALL_MS 300000
#define MAX_REPLY (16 * MIB)

struct file_task *file_task_start(struct request *request, struct file_order call, struct err *err)
{
	const struct call *context = call_of(request);
	AUTO(file_task_free) struct file_task *task = xcalloc(1, sizeof(*task));

	task->request = request;
	task->deadline = NO_DEADLINE;
	task->socket = client_upgrade(context->client, "/esq/v1/envd-files", &task->received, err);
	if (task->socket < 0)
		return NULL;
	set_nonblocking(task->socket);
	if (!call.user || !*call.user)
		call.user = context->record.user;
	call.workdir = context->record.workdir;
	file_order_encode(&task->unsent, &call);
	return take_ptr(&task);
}

void file_task_free(struct file_task *task)
{
	if (!task)
		return;
	close_fd(&task->socket);
	buf_release(&task->unsent);
	buf_release(&task->received);
	file_answer_release(&task->answer);
	free(task);
}

static bool wait_for(const struct file_task *task, short events, int64_t until, struct err *err)
{
	struct pollfd fds[] = { { task->socket, events },
				{ task->request->socket, os_poll_hangup } };

	os_poll(fds, ARRAY_SIZE(fds), ms_until(MIN(until, task->deadline)));
	if (fds[1].revents)
		return err_set(err, ERR_INTERRUPTED, "the client has left");
	return now_ms() < task->deadline || err_set(err, ERR_TIMEOUT, "the call's time is up");
}

static bool explain_stall(struct err *err)
{
	return err_set(err, ERR_TIMEOUT, "the guest has not gone on with the file call for %d s",
		       STALL_MS / 1000);
}

/* *refused tells that the task has ended, so that its answer will say why. */
static bool flush(struct file_task *task, bool *refused, struct err *err)
{
	int64_t stall_at = now_ms() + STALL_MS;

	while (task->unsent.len) {
		ssize_t sent =
			send(task->socket, task->unsent.data, task->unsent.len, MSG_NOSIGNAL);

		*refused = sent < 0 && !will_retry(sent);
		if (sent >= 0 || *refused)
			buf_consume(&task->unsent, *refused ? task->unsent.len : (size_t)sent);
		else if (now_ms() >= stall_at)
			return explain_stall(err);
		else if (!wait_for(task, POLLOUT, stall_at, err))
			return false;
	}
	return true;
}

bool file_task_send(struct file_task *task, const struct file_order *order, struct err *err)
{
	bool refused = false;

	file_order_encode(&task->unsent, order);
	if (task->unsent.len >= ENVD_DATA_SIZE && !flush(task, &refused, err))
		return false;
	return !refused || (file_task_next(task, err) && file_answer_refuse(err));
}

/* The SDKs know an unknown user and a lost sandbox by these. Returns false. */
static bool choose_status(const struct file_task *task, const struct err *err)
{
	if (err->code == ERR_FORBIDDEN || err->code == ERR_GUEST_LOST)
		task->request->reply.status = err->code == ERR_FORBIDDEN ? 401 : 502;
	return false;
}

bool file_task_next_until(struct file_task *task, int64_t until, struct err *err)
{
	struct buf *received = &task->received;
	bool refused;

	if (task->answer.size)
		buf_consume(received, task->answer.size);
	file_answer_release(&task->answer);
	if (!flush(task, &refused, err))
		return false;
	for (;;) {
		enum parse parsed =
			file_answer_decode(&task->answer, received->data, received->len, err);

		if (parsed != PARSE_MORE)
			return parsed == PARSE_OK || choose_status(task, err);
		if (!wait_for(task, POLLIN, until, err))
			return false;

		ssize_t got = recv(task->socket, buf_reserve(received, ENVD_DATA_SIZE),
				   ENVD_DATA_SIZE, 0);

		if (got > 0)
			buf_commit(received, (size_t)got);
		else if (!will_retry(got))
			break;
		else if (now_ms() >= until)
			return true;
	}
	err_set(err, ERR_GUEST_LOST,
		"the file call was cut short: the sandbox has paused or "
		"ended, or has killed the process that served it");
	return choose_status(task, err);
}

bool file_task_next(struct file_task *task, struct err *err)
{
	return file_task_next_until(task, now_ms() + STALL_MS, err) &&
	       (task->answer.type || explain_stall(err));
}

bool file_task_reply(struct file_task *task, struct request *request, enum envd_record type,
		     const char *before, const char *after, struct err *err)
{
	AUTO(buf_release) struct buf text = { 0 };
	bool is_list = strchr(before, '[');
	size_t count = 0;

	buf_add_str(&text, before);
	for (;; count++) {
		if (!file_task_next(task, err))
			return false;
		if (task->answer.type == ENVD_DONE)
			break;
		if (task->answer.type != type || (count && !is_list))
			return file_answer_refuse(err);
		if (count)
			buf_add_byte(&text, ',');
		json_print(&text, task->answer.value);
		if (text.len > MAX_REPLY) {
			err_set(err, ERR_INVALID, "the answer would take over %zu MiB",
				MAX_REPLY / MIB);
			return err_hint(err, "ask about fewer files, as with a smaller depth");
		}
	}
	if (!count && !is_list && type != ENVD_DONE)
		return file_answer_refuse(err);
	buf_add_str(&text, after);
	buf_swap(&request->reply.body, &text);
	reply_header(request, "Content-Type", "application/json");
	return true;
}
