/* GET /files: one file's content, as it comes from the guest. */
#include <ctype.h>

#include "serve/gateway/call.h"
#include "serve/gateway/envd/file_task.h"
#include "serve/gateway/envd/files.h"
#include "util/files.h"

static void free_task(void *task)
{
	file_task_free(task);
}

/* A file that shrinks or fails cuts the connection, so that no client takes it for whole. */
static ssize_t read_content(struct request *request, char *data, size_t max)
{
	struct file_task *task = call_of(request)->state;
	struct file_answer *answer = &task->answer;

	while (!answer->len) {
		if (!file_task_next(task, &(struct err){ 0 }))
			return -1;
		if (answer->type != ENVD_DATA)
			return answer->type == ENVD_DONE && request->reply.stream_length < 0 ? 0
											     : -1;
	}

	size_t len = MIN(max, answer->len);

	memcpy(data, answer->data, len);
	answer->data += len;
	answer->len -= len;
	return (ssize_t)len;
}

/* A browser must save the guest's file, and never run it as a page of the gateway's. */
static void add_disposition(struct request *request, const char *name)
{
	AUTO(buf_release) struct buf value = { 0 };

	buf_add_str(&value, "attachment; filename*=UTF-8''");
	for (const unsigned char *at = (const unsigned char *)name; *at; at++)
		if ((*at < 128 && isalnum(*at)) || strchr(".-_", *at))
			buf_add_byte(&value, *at);
		else
			buf_printf(&value, "%%%02X", *at);
	reply_header(request, "Content-Disposition", value.data);
}

bool route_download(struct request *request, struct err *err)
{
	const struct file_order order = {
		ENVD_READ,
		.user = strlist_get_env(&request->query, "username"),
		.path = strlist_get_env(&request->query, "path"),
	};

	if (!order.path || !*order.path)
		return err_set(err, ERR_INVALID, "name the file with ?path=");

	struct file_task *task = file_task_start(request, order, err);

	call_of(request)->state = task;
	call_of(request)->free_state = free_task;
	if (!task || !file_task_next(task, err))
		return false;
	if (task->answer.type != ENVD_STARTED)
		return file_answer_refuse(err);
	add_disposition(request, path_name(order.path));
	return reply_stream(request, "application/octet-stream", task->answer.file_size,
			    read_content);
}
