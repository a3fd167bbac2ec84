/* The client's end of /esq/v1/process, as a struct process. */
#include "serve/api/process_wire.h"
#include "serve/api/session.h"
#include "serve/client/streams.h"
#include "util/clock.h"
#include "util/report.h"
#include "util/text.h"
#include "vm/guest/result.h"

/* Credit bounds what is held, so the socket is always read and no stream blocks another. */
struct output {
	struct buf held; /* arrived while it was not wanted */
	size_t lent; /* the part of that which the last event points to */
	size_t owed;
	bool closed;
};

struct remote {
	struct process base;
	int socket;
	struct websocket *ws;
	size_t input_credit;
	bool input_closed;
	struct output outputs[WIRE_STREAMS];
	bool ending; /* `last` has arrived, and follows the held output */
	bool ended;
	struct process_event last;
	struct err error;
};

static bool is_wanted(enum wire_stream stream, unsigned wants)
{
	return wants & (stream == WIRE_STDOUT ? WANT_STDOUT : WANT_STDERR);
}

static bool output_event(struct remote *remote, enum wire_stream stream, const char *data,
			 size_t len, struct process_event *event)
{
	*event = (struct process_event){
		.type = stream == WIRE_STDOUT ? PROCESS_STDOUT : PROCESS_STDERR,
		.data = data,
		.len = len,
	};
	wire_give_credit(remote->ws, stream, &remote->outputs[stream].owed, len);
	websocket_flush(remote->ws);
	return true;
}

static bool next_held(struct remote *remote, unsigned wants, struct process_event *event)
{
	for (enum wire_stream stream = WIRE_STDOUT; stream < WIRE_STREAMS; stream++) {
		struct output *output = &remote->outputs[stream];

		if (output->held.len)
			buf_consume(&output->held,
				    output->closed ? output->held.len : output->lent);
		output->lent =
			is_wanted(stream, wants) ? MIN(output->held.len, PROCESS_CHUNK_MAX) : 0;
		if (output->lent)
			return output_event(remote, stream, output->held.data, output->lent, event);
	}
	return false;
}

static bool take_data(struct remote *remote, const struct websocket_message *frame, unsigned wants,
		      struct process_event *event)
{
	if (frame->len < 2 || (frame->data[0] != WIRE_STDOUT && frame->data[0] != WIRE_STDERR))
		return false;

	enum wire_stream stream = frame->data[0] == WIRE_STDOUT ? WIRE_STDOUT : WIRE_STDERR;
	struct output *output = &remote->outputs[stream];
	size_t len = frame->len - 1;

	if (output->closed)
		wire_give_credit(remote->ws, stream, &output->owed, len);
	else if (is_wanted(stream, wants))
		return output_event(remote, stream, frame->data + 1, len, event);
	else
		buf_add(&output->held, frame->data + 1, len);
	return false;
}

static void note_exit(struct remote *remote, const cJSON *message)
{
	remote->ending = true;
	remote->last.type = PROCESS_EXITED;
	process_result_parse(&remote->last.result, message);
}

static void note_failure(struct remote *remote, enum process_failure failure)
{
	remote->ending = true;
	remote->last.type = PROCESS_FAILED;
	remote->last.failure = failure;
	remote->last.error = &remote->error;
}

/* Unknown types are skipped, since the owner may be a newer esq. */
static bool take_text(struct remote *remote, const struct websocket_message *frame,
		      struct process_event *event)
{
	AUTO(cJSON_Delete) cJSON *message = json_parse(frame->data, frame->len, &(struct err){ 0 });
	const char *type = json_string(json_get(message, "type"));
	int64_t bytes, pid = 0;

	if (!type)
		return false;
	if (streq(type, "started")) {
		json_int(json_get(message, "pid"), 1, INT32_MAX, &pid);
		*event = (struct process_event){
			.type = PROCESS_STARTED,
			.job_pid = (int)pid,
			.job_has_tty = cJSON_IsTrue(json_get(message, "tty")),
		};
		return true;
	}
	if (streq(type, "stdin_closed") && !remote->input_closed) {
		remote->input_closed = true;
		*event = (struct process_event){ .type = PROCESS_STDIN_CLOSED };
		return true;
	}
	/* Not in a script, where it would mix with the command's own errors. */
	if (streq(type, "queued") && isatty(STDERR_FILENO))
		report_note("waiting for another command to end, as --max-processes requires");
	if (streq(type, "credit") && json_int(json_get(message, "bytes"), 0, WIRE_WINDOW, &bytes))
		remote->input_credit += (size_t)bytes;
	else if (streq(type, "exit"))
		note_exit(remote, message);
	else if (streq(type, "error"))
		note_failure(remote, wire_failure_parse(message, &remote->error));
	return false;
}

static bool remote_next(struct process *process, unsigned wants, struct process_event *event)
{
	struct remote *remote = (struct remote *)process;
	struct websocket_message frame;

	if (next_held(remote, wants, event))
		return true;
	while (!remote->ending && websocket_next(remote->ws, &frame))
		if (frame.binary ? take_data(remote, &frame, wants, event)
				 : take_text(remote, &frame, event))
			return true;
	if (!remote->ending && websocket_ended(remote->ws)) {
		err_set(&remote->error, ERR_INTERRUPTED, "the sandbox ended while the command ran");
		note_failure(remote, FAILED_BACKEND);
	}
	if (!remote->ending || remote->ended || remote->outputs[WIRE_STDOUT].held.len ||
	    remote->outputs[WIRE_STDERR].held.len)
		return false;
	remote->ended = true;
	*event = remote->last;
	return true;
}

static bool swallows_input(const struct remote *remote)
{
	return remote->input_closed || remote->ending;
}

static int64_t remote_poll_setup(struct process *process, unsigned wants, struct pollfd *fds)
{
	struct remote *remote = (struct remote *)process;
	int64_t deadline = NO_DEADLINE;

	for (int i = 0; i < PROCESS_POLL_FDS; i++)
		fds[i] = (struct pollfd){ .fd = -1 };
	if (!remote->ending)
		deadline = websocket_poll_setup(remote->ws, true, fds);
	if ((wants & WANT_STDIN_ROOM) && (remote->input_credit || swallows_input(remote)))
		return 0;
	for (enum wire_stream stream = WIRE_STDOUT; stream < WIRE_STREAMS; stream++) {
		const struct output *output = &remote->outputs[stream];

		if (output->held.len && (output->closed || is_wanted(stream, wants)))
			return 0;
	}
	return deadline;
}

static size_t remote_write(struct process *process, const void *data, size_t len)
{
	struct remote *remote = (struct remote *)process;

	if (swallows_input(remote))
		return len;
	len = MIN(len, remote->input_credit);
	if (len)
		wire_send_data(remote->ws, WIRE_STDIN, data, len);
	websocket_flush(remote->ws);
	remote->input_credit -= len;
	return len;
}

static void send_now(struct process *process, cJSON *message)
{
	struct remote *remote = (struct remote *)process;

	message_send(remote->ws, message);
	websocket_flush(remote->ws);
}

static void remote_end_stdin(struct process *process)
{
	((struct remote *)process)->input_closed = true;
	send_now(process, message_new("stdin_eof"));
}

static void remote_close_output(struct process *process, enum process_event_type which)
{
	enum wire_stream stream = which == PROCESS_STDOUT ? WIRE_STDOUT : WIRE_STDERR;
	struct remote *remote = (struct remote *)process;
	cJSON *message = message_new("close");

	remote->outputs[stream].closed = true;
	json_add_int(message, "stream", stream);
	send_now(process, message);
}

static void remote_signal(struct process *process, enum guest_signal signal)
{
	cJSON *message = message_new("signal");

	json_add_int(message, "signal", signal);
	send_now(process, message);
}

static void remote_resize(struct process *process, unsigned rows, unsigned columns)
{
	cJSON *message = message_new("resize");

	json_add_int(message, "rows", rows);
	json_add_int(message, "columns", columns);
	send_now(process, message);
}

/* The owner kills the command when its client hangs up. */
static void remote_free(struct process *process)
{
	struct remote *remote = (struct remote *)process;

	websocket_free(remote->ws);
	close(remote->socket);
	for (int stream = 0; stream < WIRE_STREAMS; stream++)
		buf_release(&remote->outputs[stream].held);
	free(remote);
}

struct websocket *client_websocket(const struct client *client, const char *path,
				   size_t max_message, int *socket, struct err *err)
{
	AUTO(buf_release) struct buf rest = { 0 };

	*socket = client_upgrade(client, path, &rest, err);
	return *socket < 0
		       ? NULL
		       : websocket_new(*socket, WEBSOCKET_CLIENT, max_message, rest.data, rest.len);
}

struct process *client_spawn(const struct client *client, const struct process_spec *spec,
			     struct err *err)
{
	static const struct process_ops ops = {
		.poll_setup = remote_poll_setup,
		.next = remote_next,
		.write = remote_write,
		.end_stdin = remote_end_stdin,
		.close_output = remote_close_output,
		.signal = remote_signal,
		.resize = remote_resize,
		.free = remote_free,
	};
	int socket;
	struct websocket *ws =
		client_websocket(client, PROCESS_ROUTE, PROCESS_CHUNK_MAX + 1, &socket, err);

	if (!ws)
		return NULL;

	struct remote *remote = xcalloc(1, sizeof(*remote));
	cJSON *start = message_new("start");

	remote->base.ops = &ops;
	remote->socket = socket;
	remote->ws = ws;
	remote->input_credit = WIRE_WINDOW;
	remote->input_closed = !process_takes_input(spec);
	wire_spec_to_json(start, spec);
	json_add_bool(start, "flowControl", true);
	send_now(&remote->base, start);
	return &remote->base;
}
