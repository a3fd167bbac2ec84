#include "vm/qemu/stop_watch.h"

#include "util/json.h"
#include "util/text.h"

#define MAX_LINE (64 * KIB)
#define ASK_STATUS "{\"execute\":\"query-status\"}"

/* A QEMU that does not read its monitor is not waited for. */
static void ask(struct stop_watch *watch, const char *commands)
{
	if (write(watch->socket, commands, strlen(commands)) != (ssize_t)strlen(commands))
		close_fd(&watch->socket);
}

static char *describe(const struct stop_watch *watch, const char *status)
{
	if (streq(status, "internal-error"))
		return xstrdup("an internal error");
	if (streq(status, "io-error"))
		return xasprintf("an I/O error (%.200s)",
				 watch->disk_error ? watch->disk_error : "no reason given");
	if (word_is_listed(status, "guest-panicked watchdog"))
		return xasprintf("the state '%s'", status);
	return NULL;
}

static char *take_message(struct stop_watch *watch, const cJSON *message)
{
	const char *event = json_string(json_get(message, "event"));
	const char *status = json_string(json_get(json_get(message, "return"), "status"));

	/* No event is sent before the negotiation, and the VM may have stopped by then. */
	if (json_get(message, "QMP"))
		ask(watch, "{\"execute\":\"qmp_capabilities\"}" ASK_STATUS);
	if (event && streq(event, "STOP"))
		ask(watch, ASK_STATUS);
	if (event && streq(event, "BLOCK_IO_ERROR")) {
		free(watch->disk_error);
		watch->disk_error = json_dup_string(json_get(json_get(message, "data"), "reason"));
	}
	return status ? describe(watch, status) : NULL;
}

char *stop_watch_read(struct stop_watch *watch)
{
	ssize_t count = read(watch->socket, buf_reserve(&watch->in, 4 * KIB), 4 * KIB);
	char *why = NULL;

	if (count <= 0) {
		if (!will_retry(count))
			close_fd(&watch->socket);
		return NULL;
	}
	buf_commit(&watch->in, (size_t)count);
	for (const char *end; !why && (end = memchr(watch->in.data, '\n', watch->in.len));) {
		size_t len = (size_t)(end - watch->in.data);
		AUTO(cJSON_Delete) cJSON *message =
			json_parse(watch->in.data, len, &(struct err){ 0 });

		buf_consume(&watch->in, len + 1);
		why = take_message(watch, message);
	}
	if (watch->in.len > MAX_LINE)
		close_fd(&watch->socket);
	return why;
}

void stop_watch_release(struct stop_watch *watch)
{
	close_fd(&watch->socket);
	buf_release(&watch->in);
	free(take_ptr(&watch->disk_error));
}
