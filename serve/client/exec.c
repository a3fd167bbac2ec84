#include "serve/client/exec.h"

#include "sandbox/errors.h"
#include "serve/api/exec_request.h"
#include "serve/api/params.h"
#include "serve/api/session.h"
#include "util/clock.h"
#include "util/text.h"
#include "vm/guest/result.h"

#define MAX_MESSAGE (256 * KIB)

/* How long after its time limit, or a cancel, a command's result may still come. */
#define LATE_RESULT_MS 60000
#define CANCEL_WAIT_MS 5000

struct exec_client {
	struct process base;
	int socket;
	struct websocket *ws;
	int64_t timeout_ms, give_up_at;
	int64_t chunks_sent;
	bool awaiting_ack, input_closed, ended;
	struct buf output;
	struct err error;
};

static struct exec_client *from_base(struct process *base)
{
	return (struct exec_client *)base;
}

/* The server interleaves the two streams, so neither can be held back alone. */
static bool takes_messages(const struct exec_client *exec, unsigned wants)
{
	return !exec->ended && (wants & WANT_OUTPUT) == WANT_OUTPUT;
}

static bool fail(struct exec_client *exec, const char *why, struct process_event *event)
{
	if (why)
		err_set(&exec->error, ERR_FAILED, "%s", why);
	exec->ended = true;
	*event = (struct process_event){ .type = PROCESS_FAILED, .error = &exec->error };
	return true;
}

static bool take_output(struct exec_client *exec, const char *type, const cJSON *message,
			struct process_event *event)
{
	const char *data = json_string(json_get(message, "data"));

	buf_release(&exec->output);
	if (!data || !base64_decode(&exec->output, data, strlen(data)))
		return fail(exec, "the server sent output that is not base64", event);
	*event = (struct process_event){
		.type = streq(type, "stdout") ? PROCESS_STDOUT : PROCESS_STDERR,
		.data = exec->output.data,
		.len = exec->output.len,
	};
	return event->len > 0;
}

static bool take_ack(struct exec_client *exec, const cJSON *message, struct process_event *event)
{
	int64_t expected = exec->chunks_sent - 1, id;

	if (!exec->awaiting_ack || !json_int(json_get(message, "id"), expected, expected, &id))
		return fail(exec, "the server acknowledged input that was not sent", event);
	exec->awaiting_ack = false;
	return false;
}

/* False if the message makes no event. */
static bool take_message(struct exec_client *exec, const struct websocket_message *raw,
			 struct process_event *event)
{
	AUTO(cJSON_Delete) cJSON *message = json_parse(raw->data, raw->len, &exec->error);
	const char *type = json_string(json_get(message, "type"));

	if (raw->binary || !type)
		return fail(exec, "the server sent something other than a JSON message", event);
	if (streq(type, "stdout") || streq(type, "stderr"))
		return take_output(exec, type, message, event);
	if (streq(type, "stdin_ack"))
		return take_ack(exec, message, event);
	if (streq(type, "error")) {
		error_from_json(&exec->error, ERR_FAILED, message);
		return fail(exec, NULL, event);
	}
	*event = (struct process_event){ .type = PROCESS_STARTED };
	if (streq(type, "stdin_closed")) {
		event->type = PROCESS_STDIN_CLOSED;
		exec->input_closed = true;
	} else if (streq(type, "exit") && process_result_parse(&event->result, message)) {
		event->type = PROCESS_EXITED;
		exec->ended = true;
	} else if (streq(type, "started")) {
		/* Only from now on, since the command may have waited its turn. */
		exec->give_up_at =
			MIN(exec->give_up_at, now_ms() + exec->timeout_ms + LATE_RESULT_MS);
	} else {
		return fail(exec, "the server sent a message that the protocol does not have",
			    event);
	}
	return true;
}

static bool exec_next(struct process *process, unsigned wants, struct process_event *event)
{
	struct exec_client *exec = from_base(process);
	struct websocket_message raw;

	if (!takes_messages(exec, wants))
		return false;
	while (websocket_next(exec->ws, &raw))
		if (take_message(exec, &raw, event))
			return true;
	if (websocket_ended(exec->ws))
		return fail(exec, "the connection ended before the command did", event);
	return now_ms() >= exec->give_up_at && fail(exec, "the server stopped answering", event);
}

static int64_t exec_poll_setup(struct process *process, unsigned wants, struct pollfd *fds)
{
	struct exec_client *exec = from_base(process);

	for (int i = 0; i < PROCESS_POLL_FDS; i++)
		fds[i] = (struct pollfd){ .fd = -1 };
	if ((wants & WANT_STDIN_ROOM) && (!exec->awaiting_ack || exec->input_closed))
		return 0;
	if (!takes_messages(exec, wants))
		return NO_DEADLINE;

	int64_t deadline = websocket_poll_setup(exec->ws, true, fds);

	return MIN(deadline, exec->give_up_at);
}

static void send_now(struct exec_client *exec, cJSON *message)
{
	message_send(exec->ws, message);
	websocket_flush(exec->ws);
}

static size_t exec_write(struct process *process, const void *data, size_t len)
{
	struct exec_client *exec = from_base(process);

	if (exec->input_closed || exec->awaiting_ack)
		return exec->input_closed ? len : 0;

	cJSON *message = message_new("stdin");

	len = MIN(len, EXEC_MAX_STDIN);
	json_add_int(message, "id", exec->chunks_sent++);
	json_add_base64(message, "data", data, len);
	send_now(exec, message);
	exec->awaiting_ack = true;
	return len;
}

static void exec_end_stdin(struct process *process)
{
	struct exec_client *exec = from_base(process);

	if (!exec->input_closed)
		send_now(exec, message_new("stdin_eof"));
	exec->input_closed = true;
}

static void exec_cancel(struct process *process, enum guest_signal signal)
{
	struct exec_client *exec = from_base(process);
	int64_t soon = now_ms() + CANCEL_WAIT_MS;

	(void)signal;
	send_now(exec, message_new("cancel"));
	exec->give_up_at = MIN(exec->give_up_at, soon);
}

static void exec_close_output(struct process *process, enum process_event_type stream)
{
	(void)stream;
	exec_cancel(process, GUEST_SIGPIPE);
}

static void exec_free(struct process *process)
{
	struct exec_client *exec = from_base(process);

	websocket_free(exec->ws);
	close(exec->socket);
	buf_release(&exec->output);
	free(exec);
}

static cJSON *start_message(const char *command, const struct process_spec *spec)
{
	cJSON *start = message_new("start");
	cJSON *env = spec->env && *spec->env ? json_add_object(start, "env") : NULL;

	for (const char *const *each = spec->env; each && *each; each++) {
		AUTO(free) char *name = xstrndup(*each, strcspn(*each, "="));

		json_add_string(env, name, *each + strlen(name) + 1);
	}
	json_add_string(start, "command", command);
	json_add_string(start, "cwd", spec->cwd);
	json_add_bool(start, "stdin", spec->pipe_stdin);
	json_add_int(start, "timeoutMs", spec->timeout_ms);
	if (spec->max_output)
		json_add_int(start, "maxOutputBytes", (int64_t)spec->max_output);
	return start;
}

struct process *client_exec(const struct client *client, const char *command,
			    const struct process_spec *spec, struct err *err)
{
	/* With no terminal there is nothing to resize. */
	static const struct process_ops ops = {
		.poll_setup = exec_poll_setup,
		.next = exec_next,
		.write = exec_write,
		.end_stdin = exec_end_stdin,
		.close_output = exec_close_output,
		.signal = exec_cancel,
		.free = exec_free,
	};
	int socket;

	if (!utf8_valid(command, strlen(command)) || !utf8_valid(spec->cwd, strlen(spec->cwd))) {
		err_set(err, ERR_INVALID, "the command and its directory must be UTF-8");
		return NULL;
	}

	struct websocket *ws = client_websocket(client, "/exec/ws", MAX_MESSAGE, &socket, err);

	if (!ws)
		return NULL;

	struct exec_client *exec = xcalloc(1, sizeof(*exec));

	exec->base.ops = &ops;
	exec->socket = socket;
	exec->ws = ws;
	exec->timeout_ms = spec->timeout_ms;
	exec->give_up_at = NO_DEADLINE;
	exec->input_closed = !spec->pipe_stdin;
	send_now(exec, start_message(command, spec));
	return &exec->base;
}
