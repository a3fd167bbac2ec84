#include "vm/qemu/qmp.h"

#include <poll.h>
#include <string.h>
#include <sys/socket.h>

#include "util/clock.h"
#include "util/files.h"
#include "util/os.h"

#define REPLY_TIMEOUT_MS 60000
#define CHANGE_WAIT_MS 20
#define MAX_MESSAGE (4 * MIB)

static cJSON *read_message(struct qmp *qmp, int64_t deadline, struct err *err)
{
	const char *end;

	while (!(end = memchr(buf_str(&qmp->in), '\n', qmp->in.len))) {
		if (qmp->in.len > MAX_MESSAGE || !wait_fd(qmp->socket, POLLIN, deadline)) {
			err_set(err, ERR_TIMEOUT, "QEMU does not answer");
			return NULL;
		}

		ssize_t count = read(qmp->socket, buf_reserve(&qmp->in, 4 * KIB), 4 * KIB);

		if (count <= 0) {
			err_set(err, ERR_FAILED, "QEMU has gone");
			return NULL;
		}
		buf_commit(&qmp->in, (size_t)count);
	}

	size_t len = (size_t)(end - qmp->in.data);
	cJSON *message = json_parse(qmp->in.data, len, err);

	buf_consume(&qmp->in, len + 1);
	if (!message)
		err_wrap(err, "cannot understand QEMU");
	return message;
}

/* Passes over the greeting and events. */
static cJSON *read_reply(struct qmp *qmp, const char *command, struct err *err)
{
	int64_t deadline = now_ms() + REPLY_TIMEOUT_MS;

	for (;;) {
		AUTO(cJSON_Delete) cJSON *message = read_message(qmp, deadline, err);
		const char *refusal = json_string(json_get(json_get(message, "error"), "desc"));

		if (!message) {
			/* A late reply would be taken for the next command's. */
			os_cut_socket(qmp->socket);
			return NULL;
		}
		if (json_get(message, "return"))
			return cJSON_DetachItemFromObjectCaseSensitive(message, "return");
		if (refusal) {
			err_set(err, ERR_FAILED, "QEMU refused %s: %s", command, refusal);
			return NULL;
		}
	}
}

static bool send_with_fd(int socket, struct buf *text, int fd)
{
	union {
		struct cmsghdr header;
		char space[CMSG_SPACE(sizeof(int))];
	} control = { 0 };
	struct iovec first_byte = { text->data, 1 };
	struct msghdr message = {
		.msg_iov = &first_byte,
		.msg_iovlen = 1,
		.msg_control = &control,
		.msg_controllen = sizeof(control),
	};

	control.header.cmsg_len = CMSG_LEN(sizeof(int));
	control.header.cmsg_level = SOL_SOCKET;
	control.header.cmsg_type = SCM_RIGHTS;
	memcpy(CMSG_DATA(&control.header), &fd, sizeof(fd));
	return sendmsg(socket, &message, 0) == 1 &&
	       write_all(socket, text->data + 1, text->len - 1);
}

static cJSON *exchange(struct qmp *qmp, const char *command, cJSON *arguments, int fd,
		       struct err *err)
{
	AUTO(cJSON_Delete) cJSON *request = cJSON_CreateObject();
	AUTO(buf_release) struct buf text = { 0 };

	json_add_string(request, "execute", command);
	if (arguments)
		json_add(request, "arguments", arguments);
	json_print(&text, request);
	if (fd >= 0 ? !send_with_fd(qmp->socket, &text, fd)
		    : !write_all(qmp->socket, text.data, text.len)) {
		err_set(err, ERR_FAILED, "QEMU has gone");
		return NULL;
	}
	return read_reply(qmp, command, err);
}

cJSON *qmp_query(struct qmp *qmp, const char *command, cJSON *arguments, int fd, struct err *err)
{
	if (!qmp->negotiated) {
		AUTO(cJSON_Delete) cJSON *reply = exchange(qmp, "qmp_capabilities", NULL, -1, err);

		if (!reply) {
			cJSON_Delete(arguments);
			return NULL;
		}
		qmp->negotiated = true;
	}
	return exchange(qmp, command, arguments, fd, err);
}

cJSON *qmp_argument(const char *key, const char *value)
{
	cJSON *arguments = cJSON_CreateObject();

	json_add_string(arguments, key, value);
	return arguments;
}

bool qmp_call(struct qmp *qmp, const char *command, cJSON *arguments, struct err *err)
{
	AUTO(cJSON_Delete) cJSON *result = qmp_query(qmp, command, arguments, -1, err);

	return result != NULL;
}

void qmp_wait_for_change(struct qmp *qmp)
{
	if (!qmp->in.len)
		wait_fd(qmp->socket, POLLIN, now_ms() + CHANGE_WAIT_MS);
}

void qmp_close(struct qmp *qmp)
{
	close_fd(&qmp->socket);
	buf_release(&qmp->in);
}
