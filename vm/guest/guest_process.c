#include "vm/guest/guest_process.h"

#include <string.h>
#include <sys/socket.h>

#include "mux/protocol.h"
#include "mux/record.h"
#include "util/clock.h"
#include "util/files.h"
#include "util/text.h"
#include "vm/guest/spawn_record.h"

/* The agent enforces time limits. This much later, the host stops believing that it will. */
#define KILL_GRACE_MS 8000

/* A pipe, a stream's credit and a socket hold far less, unless root has widened the pipe. */
#define MAX_OUTPUT_AFTER_EXIT (64 * MIB)

enum {
	CONTROL,
	STDIO,
	ERRORS
};

struct output {
	bool open; /* false once we have closed it, or met its end */
	bool abandoned; /* we closed it, so its bytes are not awaited */
	uint64_t taken, total; /* the total is known once the command has exited */
};

struct guest_process {
	struct process base;
	struct process_owner owner;
	struct link *link; /* its clock is that of every deadline here */
	int sockets[PROCESS_POLL_FDS];
	struct output outputs[PROCESS_POLL_FDS]; /* at STDIO and ERRORS */
	int next_output;
	struct buf records, chunk;
	struct spawn_names names;
	uint64_t output_left;
	int64_t started_at, give_up_at;
	int probe; /* -1 unless an interrupt has made us ask whether the guest is alive */
	int64_t probe_deadline;
	int64_t starved_since, starved_ms; /* waits for an exited command's output, past its time */
	bool has_grace, tty, started, stdin_open, stdin_closed_seen, exited, over;
	struct process_result result;
	struct err error;
};

static struct guest_process *from_base(struct process *base)
{
	return (struct guest_process *)base;
}

static void send_numbers(struct guest_process *process, enum record_type type, enum tag first_tag,
			 const unsigned *numbers, size_t count)
{
	AUTO(buf_release) struct buf record = { 0 };
	size_t start = record_begin(&record, type);

	for (size_t i = 0; i < count; i++)
		record_add_number(&record, (uint8_t)(first_tag + i), numbers[i]);
	record_end(&record, start);

	/* The socket is full only if the agent has long stopped reading; then nothing would help.
	 */
	send(process->sockets[CONTROL], record.data, record.len, 0);
}

/* A command may ignore an interrupt, but a guest that hangs must not hold its user. */
static void doubt_guest(struct guest_process *process)
{
	if (process->probe >= 0 || process->over || !process->owner.probe)
		return;
	process->probe = process->owner.probe(process->owner.context);
	if (process->probe >= 0)
		process->probe_deadline = link_now(process->link) + KILL_GRACE_MS;
}

static bool guest_hangs(struct guest_process *process)
{
	if (link_now(process->link) < process->probe_deadline)
		return false;

	bool answered = wait_fd(process->probe, POLLIN, now_ms());

	close_fd(&process->probe);
	process->probe_deadline = NO_DEADLINE;
	return !answered;
}

static void op_signal(struct process *base, enum guest_signal signal)
{
	struct guest_process *process = from_base(base);

	send_numbers(process, RECORD_SIGNAL, TAG_SIGNAL, (const unsigned[]){ signal }, 1);
	if (signal == GUEST_SIGKILL)
		process->give_up_at =
			MIN(process->give_up_at, link_now(process->link) + KILL_GRACE_MS);
	else if (guest_signal_interrupts(signal))
		doubt_guest(process);
}

static void op_resize(struct process *base, unsigned rows, unsigned columns)
{
	_Static_assert(TAG_COLUMNS == TAG_ROWS + 1, "sent as consecutive tags");
	send_numbers(from_base(base), RECORD_RESIZE, TAG_ROWS, (const unsigned[]){ rows, columns },
		     2);
}

static size_t op_write(struct process *base, const void *data, size_t len)
{
	struct guest_process *process = from_base(base);

	if (!process->stdin_open)
		return len;
	if (process->tty && memchr(data, INTERRUPT_KEY, len))
		doubt_guest(process);

	ssize_t count = write(process->sockets[STDIO], data, len);

	if (count >= 0)
		return (size_t)count;
	if (will_retry(count))
		return 0;
	process->stdin_open = false;
	return len;
}

static void op_end_stdin(struct process *base)
{
	struct guest_process *process = from_base(base);

	if (process->names.job)
		send_numbers(process, RECORD_END_INPUT, 0, NULL, 0);
	shutdown(process->sockets[STDIO], SHUT_WR);
	process->stdin_open = false;
}

static void abandon_output(struct guest_process *process, int which)
{
	if (!process->over)
		link_stop_reading(process->link, process->sockets[which]);
	process->outputs[which].open = false;
	process->outputs[which].abandoned = true;
}

static void op_close_output(struct process *base, enum process_event_type stream)
{
	abandon_output(from_base(base), stream == PROCESS_STDOUT ? STDIO : ERRORS);
}

static void end(struct guest_process *process)
{
	if (process->over)
		return;
	process->over = true;
	process->stdin_open = false;
	for (int i = 0; i < PROCESS_POLL_FDS; i++)
		close_fd(&process->sockets[i]);
	close_fd(&process->probe);
	if (process->owner.ended)
		process->owner.ended(process->owner.context);
}

static bool emit_failure(struct guest_process *process, enum process_failure failure,
			 struct process_event *event)
{
	end(process);
	*event = (struct process_event){
		.type = PROCESS_FAILED,
		.failure = failure,
		.error = &process->error,
	};
	return true;
}

static bool emit_lost(struct guest_process *process, const char *why, struct process_event *event)
{
	err_set(&process->error, ERR_GUEST_LOST, "%s", why);
	if (process->owner.explain)
		process->owner.explain(process->owner.context, &process->error);
	return emit_failure(process, FAILED_BACKEND, event);
}

static bool emit_silence(struct guest_process *process, const char *why,
			 struct process_event *event)
{
	emit_lost(process, why, event);
	if (streq(process->error.message, why))
		err_hint(&process->error, "it may be overloaded; if it stays so, `esq revert` or "
					  "`esq stop --force` needs no answer");
	return true;
}

static void note_exit(struct guest_process *process, const struct record *record)
{
	struct process_result *result = &process->result;

	process->exited = true;
	process->outputs[STDIO].total = record_number(record, TAG_STDOUT_BYTES);
	process->outputs[ERRORS].total = record_number(record, TAG_STDERR_BYTES);
	result->duration_ms = now_ms() - process->started_at;
	spawn_read_result(record, process->has_grace, result);
}

static bool is_credible(const struct output *output)
{
	return output->abandoned || output->total <= output->taken + MAX_OUTPUT_AFTER_EXIT;
}

static bool emit(enum process_event_type type, struct process_event *event)
{
	*event = (struct process_event){ .type = type };
	return true;
}

/* Each kind of record may come once and in order, so a guest cannot keep us busy with them. */
static bool handle_record(struct guest_process *process, const struct record *record,
			  struct process_event *event)
{
	if (!process->started && record->type == RECORD_FAILED)
		return emit_failure(process,
				    spawn_failure(record, &process->names, &process->error), event);
	if (!process->started && record->type == RECORD_STARTED) {
		process->started = true;
		emit(PROCESS_STARTED, event);
		if (process->names.job) {
			event->job_pid = (int)MIN(record_number(record, TAG_PID), INT32_MAX);
			event->job_has_tty = record_number(record, TAG_FLAGS) & SPAWN_TTY;
		}
		return true;
	}
	if (process->started && record->type == RECORD_EXITED) {
		note_exit(process, record);
		if (is_credible(&process->outputs[STDIO]) && is_credible(&process->outputs[ERRORS]))
			return false;
	}
	if (process->started && record->type == RECORD_STDIN_CLOSED &&
	    !process->stdin_closed_seen) {
		process->stdin_closed_seen = true;
		process->stdin_open = false;
		return emit(PROCESS_STDIN_CLOSED, event);
	}
	return emit_lost(process, "the guest's agent broke the protocol", event);
}

static bool next_control_event(struct guest_process *process, struct process_event *event)
{
	struct buf *records = &process->records;
	struct record record;

	while (!process->exited) {
		enum parse parsed =
			record_parse(records->data, records->len, RECORD_MAX_TO_HOST, &record);

		if (parsed == PARSE_BAD)
			return emit_lost(process, "the guest's agent broke the protocol", event);
		if (parsed == PARSE_OK) {
			bool emitted = handle_record(process, &record, event);

			buf_consume(records, RECORD_HEADER_SIZE + record.size);
			return emitted;
		}

		ssize_t count = read(process->sockets[CONTROL], buf_reserve(records, 512), 512);

		if (will_retry(count))
			break;
		if (count <= 0)
			return emit_lost(process, "lost the guest while the command ran", event);
		buf_commit(records, (size_t)count);
	}
	return false;
}

static bool is_wanted(const struct guest_process *process, int which, unsigned wants)
{
	return process->started && process->outputs[which].open &&
	       (wants & (which == STDIO ? WANT_STDOUT : WANT_STDERR));
}

static bool next_output(struct guest_process *process, int which, struct process_event *event)
{
	char *chunk = buf_reserve(&process->chunk, PROCESS_CHUNK_MAX);
	ssize_t count = read(process->sockets[which], chunk, PROCESS_CHUNK_MAX);

	if (count == 0 || (count < 0 && errno != EAGAIN && errno != EINTR))
		process->outputs[which].open = false;
	if (count <= 0)
		return false;

	size_t len = (size_t)MIN((uint64_t)count, process->output_left);

	process->outputs[which].taken += (uint64_t)count;
	process->output_left -= len;
	if (len < (size_t)count) {
		process->result.output_limit_exceeded = true;
		op_signal(&process->base, GUEST_SIGKILL);
		abandon_output(process, STDIO);
		abandon_output(process, ERRORS);
	}
	*event = (struct process_event){
		.type = which == STDIO ? PROCESS_STDOUT : PROCESS_STDERR,
		.data = chunk,
		.len = len,
	};
	return len > 0;
}

static bool is_owed(const struct output *output)
{
	return !output->abandoned && output->taken < output->total;
}

/* The exit record says how much output there was, so a stream that was cut short shows. */
static bool next_last_event(struct guest_process *process, struct process_event *event)
{
	struct process_result *result = &process->result;

	if (!process->exited)
		return link_now(process->link) >= process->give_up_at &&
		       emit_silence(process, "the guest did not end the command when told to",
				    event);
	for (int which = STDIO; which <= ERRORS; which++) {
		const struct output *output = &process->outputs[which];

		if (is_owed(output))
			return (!output->open || process->starved_ms >= KILL_GRACE_MS) &&
			       emit_lost(process, "lost the command's output", event);
	}
	if (result->output_limit_exceeded) {
		result->signal = GUEST_SIGKILL;
		result->exit_code = -1;
	}
	end(process);
	*event = (struct process_event){ .type = PROCESS_EXITED, .result = *result };
	return true;
}

static bool op_next(struct process *base, unsigned wants, struct process_event *event)
{
	struct guest_process *process = from_base(base);

	if (process->over)
		return false;
	if (process->starved_since)
		process->starved_ms += MAX(link_now(process->link) - process->starved_since, 0);
	process->starved_since = 0;
	if (next_control_event(process, event))
		return true;
	if (guest_hangs(process))
		return emit_silence(process, "the guest does not answer", event);

	/* The two outputs take turns. */
	for (int tries = 0; tries < 2; tries++) {
		int which = process->next_output;

		process->next_output = which == STDIO ? ERRORS : STDIO;
		if (is_wanted(process, which, wants) && next_output(process, which, event))
			return true;
	}
	return next_last_event(process, event);
}

/* Only a wait for the guest counts against it, not one for a slow reader. */
static int64_t deadline_after_exit(struct guest_process *process, unsigned wants)
{
	bool starved = false;

	for (int which = STDIO; which <= ERRORS; which++)
		starved |= is_wanted(process, which, wants) && is_owed(&process->outputs[which]);
	if (!starved || process->give_up_at == NO_DEADLINE)
		return NO_DEADLINE;
	process->starved_since = MAX(link_now(process->link), process->give_up_at - KILL_GRACE_MS);
	return process->starved_since + KILL_GRACE_MS - process->starved_ms;
}

static int64_t op_poll_setup(struct process *base, unsigned wants, struct pollfd *fds)
{
	struct guest_process *process = from_base(base);
	bool wants_room = (wants & WANT_STDIN_ROOM) && !process->over;
	const int events[] = {
		[CONTROL] = process->exited ? 0 : POLLIN,
		[STDIO] = (is_wanted(process, STDIO, wants) ? POLLIN : 0) |
			  (wants_room ? POLLOUT : 0),
		[ERRORS] = is_wanted(process, ERRORS, wants) ? POLLIN : 0,
	};

	for (int i = 0; i < PROCESS_POLL_FDS; i++)
		fds[i] = (struct pollfd){ events[i] ? process->sockets[i] : -1, (short)events[i] };

	/* Closed input has room for anything, though its socket may be full. */
	if (wants_room && !process->stdin_open)
		return 0;
	if (process->over)
		return NO_DEADLINE;

	int64_t deadline =
		process->exited ? deadline_after_exit(process, wants) : process->give_up_at;

	deadline = MIN(deadline, process->probe_deadline);
	return deadline == NO_DEADLINE ? deadline : now_ms() + deadline - link_now(process->link);
}

static void op_free(struct process *base)
{
	struct guest_process *process = from_base(base);

	end(process);
	buf_release(&process->records);
	buf_release(&process->chunk);
	spawn_names_release(&process->names);
	free(process);
}

static const struct process_ops ops = {
	.poll_setup = op_poll_setup,
	.next = op_next,
	.write = op_write,
	.end_stdin = op_end_stdin,
	.close_output = op_close_output,
	.signal = op_signal,
	.resize = op_resize,
	.free = op_free,
};

struct process *guest_process_start(struct link *link, const struct process_spec *spec,
				    const struct process_owner *owner, struct err *err)
{
	AUTO(buf_release) struct buf service = { 0 };
	AUTO(buf_release) struct buf request = { 0 };
	int sockets[PROCESS_POLL_FDS];

	record_end(&service, record_begin(&service, RECORD_OPEN_COMMAND));
	spawn_add_record(&request, spec);
	if (request.len > RECORD_MAX_TO_AGENT) {
		err_set(err, ERR_INVALID, "the command's arguments and variables take over 8 MiB");
		return NULL;
	}
	if (!link_open(link, &service, &request, sockets, PROCESS_POLL_FDS, err))
		return NULL;

	/* The end of a job comes after its output, however late that is read. */
	bool is_timed = spec->timeout_ms && spec->action != JOB_RUN;
	struct guest_process *process = xmalloc(sizeof(*process));

	*process = (struct guest_process){
		.base.ops = &ops,
		.link = link,
		.owner = owner ? *owner : (struct process_owner){ 0 },
		.outputs = { [STDIO].open = true, [ERRORS].open = true },
		.next_output = STDIO,
		.names = spawn_names(spec),
		.has_grace = spec->grace_ms || spec->action,
		.output_left = spec->max_output ? spec->max_output : UINT64_MAX,
		.started_at = now_ms(),
		.give_up_at = is_timed ? link_now(link) + spec->timeout_ms + spec->grace_ms +
						 KILL_GRACE_MS
				       : NO_DEADLINE,
		.probe = -1,
		.probe_deadline = NO_DEADLINE,
		.tty = spec->tty,
		.stdin_open = process_takes_input(spec),
	};
	memcpy(process->sockets, sockets, sizeof(sockets));
	return &process->base;
}
