#include "cmd/cli/relay.h"

#include <signal.h>
#include <string.h>

#include "cmd/cli/command.h"
#include "cmd/cli/output.h"
#include "cmd/cli/sink.h"
#include "cmd/cli/terminal.h"
#include "util/clock.h"
#include "util/files.h"
#include "util/os.h"
#include "vm/guest/result.h"

#define INPUT_CHUNK (128 * KIB)
#define MAX_REPORTED (16 * MIB)
#define END_OF_TEXT "\x04"

/* Ctrl-P and Ctrl-Q, as in Docker. */
#define LEAVE_KEYS "\x10\x11"

/* Nothing tells a running job that it was brought to the foreground. */
#define FOREGROUND_CHECK_MS 200

/* An owner that waits for a hung guest's mounts has no command yet to pass a signal to. */
#define START_GRACE_MS 8000

static const struct {
	int host;
	enum guest_signal guest; /* 0 for a resize */
} relayed[] = {
	{ SIGHUP, GUEST_SIGHUP },
	{ SIGINT, GUEST_SIGINT },
	{ SIGQUIT, GUEST_SIGQUIT },
	{ SIGTERM, GUEST_SIGTERM },
	{ SIGUSR1, GUEST_SIGUSR1 },
	{ SIGUSR2, GUEST_SIGUSR2 },
	{ SIGWINCH, 0 },
};

static int signal_pipe[2] = { -1, -1 };

/* The output of a command whose result is printed as JSON. */
struct report {
	struct buf out, errors;
	bool cut;
};

struct relay {
	struct process *process;
	bool tty;
	enum job_action action;
	struct sink out, errors;
	struct report *report; /* NULL unless it takes their place */
	struct buf input;
	bool reading, had_terminal, holds_key;
	char last_read;
	bool started, ended;
	int64_t start_deadline; /* set by an interrupt that comes before the start */
	struct process_event last;
	struct sigaction saved_actions[ARRAY_SIZE(relayed)];
};

void relay_fit_spec(struct process_spec *spec)
{
	struct stat out, errors;

	if (spec->tty)
		terminal_size(&spec->rows, &spec->columns);
	spec->merge_stderr = fstat(STDOUT_FILENO, &out) == 0 &&
			     fstat(STDERR_FILENO, &errors) == 0 && out.st_dev == errors.st_dev &&
			     out.st_ino == errors.st_ino;
}

static void on_signal(int number)
{
	int saved = errno;
	unsigned char byte = (unsigned char)number;

	/* A full pipe has signals enough. */
	while (write(signal_pipe[1], &byte, 1) < 0 && errno == EINTR)
		;
	errno = saved;
}

/* Whatever ends a client must leave its job running, and only an attached one passes any on. */
static bool is_relayed(const struct relay *relay, int signal)
{
	return !relay->action ||
	       (relay->action == JOB_ATTACH && signal != SIGHUP && signal != SIGTERM);
}

static bool catch_signals(struct relay *relay, struct err *err)
{
	/* No SA_RESTART, so that a signal ends a write to a stopped terminal. */
	const struct sigaction action = { .sa_handler = on_signal };

	if (signal_pipe[0] < 0 && !os_pipe(signal_pipe))
		return err_sys(err, errno, "cannot watch for signals");
	set_nonblocking(signal_pipe[0]);
	set_nonblocking(signal_pipe[1]);
	for (size_t i = 0; i < ARRAY_SIZE(relayed); i++) {
		sigaction(relayed[i].host, NULL, &relay->saved_actions[i]);
		/* It is ignored under nohup. */
		if (relay->saved_actions[i].sa_handler != SIG_IGN &&
		    is_relayed(relay, relayed[i].host))
			sigaction(relayed[i].host, &action, NULL);
	}
	return true;
}

static void release_signals(const struct relay *relay)
{
	for (size_t i = 0; i < ARRAY_SIZE(relayed); i++)
		sigaction(relayed[i].host, &relay->saved_actions[i], NULL);
}

static void note_interrupt(struct relay *relay)
{
	if (!relay->started)
		relay->start_deadline = MIN(relay->start_deadline, now_ms() + START_GRACE_MS);
}

static void pass_signal(struct relay *relay, enum guest_signal signal)
{
	unsigned rows, columns;

	if (guest_signal_interrupts(signal))
		note_interrupt(relay);
	if (signal) {
		process_signal(relay->process, signal);
	} else if (relay->tty) {
		terminal_size(&rows, &columns);
		process_resize(relay->process, rows, columns);
	}
}

static void pass_signals(struct relay *relay)
{
	unsigned char number;

	while (read(signal_pipe[0], &number, 1) == 1)
		for (size_t i = 0; i < ARRAY_SIZE(relayed); i++)
			if (relayed[i].host == number)
				pass_signal(relay, relayed[i].guest);
}

static void leave_job(struct relay *relay, int signal)
{
	relay->ended = true;
	relay->last = (struct process_event){ PROCESS_EXITED, .result.signal = signal };
}

/* The first of the two keys is held back until the next shows what it means. */
static void look_for_leave_keys(struct relay *relay)
{
	struct buf *input = &relay->input;
	const char *keys = memmem(input->data, input->len, LEAVE_KEYS, strlen(LEAVE_KEYS));

	relay->holds_key = !keys && relay->last_read == LEAVE_KEYS[0];
	buf_truncate(input, keys ? (size_t)(keys - input->data) : input->len - relay->holds_key);
	if (keys)
		leave_job(relay, 0);
}

static void take_keys(struct relay *relay)
{
	if (!relay->started && memchr(relay->input.data, INTERRUPT_KEY, relay->input.len))
		pass_signal(relay, GUEST_SIGINT);
	if (relay->action)
		look_for_leave_keys(relay);
}

static void read_input(struct relay *relay)
{
	if (relay->holds_key)
		buf_add_byte(&relay->input, LEAVE_KEYS[0]);
	relay->holds_key = false;

	char *chunk = buf_reserve(&relay->input, INPUT_CHUNK);
	ssize_t count = read(STDIN_FILENO, chunk, INPUT_CHUNK);

	if (count > 0) {
		relay->last_read = chunk[count - 1];
		buf_commit(&relay->input, (size_t)count);
		if (relay->tty)
			take_keys(relay);
		return;
	}
	if (will_retry(count))
		return;
	relay->reading = false;

	/* One that has hung up no longer answers as a terminal. */
	if (relay->action && relay->had_terminal && !isatty(STDIN_FILENO)) {
		leave_job(relay, GUEST_SIGHUP);
		return;
	}

	/* A terminal has no end, only a key for it; within a line, the first just sends the line.
	 */
	if (relay->tty)
		buf_add_str(&relay->input,
			    relay->last_read == '\n' ? END_OF_TEXT : END_OF_TEXT END_OF_TEXT);
	else
		process_end_stdin(relay->process);
}

static unsigned wants_of(const struct relay *relay)
{
	return (relay->out.pending.len ? 0 : WANT_STDOUT) |
	       (relay->errors.pending.len ? 0 : WANT_STDERR) |
	       (relay->input.len ? WANT_STDIN_ROOM : 0);
}

/* The command then meets a broken pipe, as it would have here. */
static void pass_breakage(const struct relay *relay)
{
	if (relay->out.error)
		process_close_output(relay->process, PROCESS_STDOUT);
	if (relay->errors.error)
		process_close_output(relay->process, PROCESS_STDERR);
}

static void add_to_report(struct report *report, const struct process_event *event)
{
	struct buf *kept = event->type == PROCESS_STDOUT ? &report->out : &report->errors;
	size_t len = MIN(event->len, MAX_REPORTED - kept->len);

	buf_add(kept, event->data, len);
	report->cut |= len < event->len;
}

static void print_report(const struct report *report, struct process_result result)
{
	AUTO(cJSON_Delete) cJSON *object = cJSON_CreateObject();

	json_add_bytes(object, "stdout", buf_str(&report->out), report->out.len);
	json_add_bytes(object, "stderr", buf_str(&report->errors), report->errors.len);
	result.output_limit_exceeded = report->cut;
	process_result_to_json(object, &result);
	print_json_at_end(object);
}

static void handle_event(struct relay *relay, const struct process_event *event)
{
	bool is_output = event->type == PROCESS_STDOUT || event->type == PROCESS_STDERR;

	if (is_output && relay->report) {
		add_to_report(relay->report, event);
	} else if (is_output) {
		sink_write(event->type == PROCESS_STDOUT ? &relay->out : &relay->errors,
			   event->data, event->len);
	} else if (event->type == PROCESS_STDIN_CLOSED) {
		relay->reading = false;
	} else if (event->type == PROCESS_STARTED) {
		relay->started = true;
		relay->start_deadline = NO_DEADLINE;
	} else {
		relay->ended = true;
		relay->last = *event;
	}
}

enum {
	SLOT_SIGNALS,
	SLOT_INPUT,
	SLOT_OUT,
	SLOT_ERRORS,
	SLOT_PROCESS
};

static struct pollfd watch_sink(const struct sink *sink)
{
	return (struct pollfd){ sink->pending.len ? sink->fd : -1, POLLOUT };
}

/* Without may_wait it only looks, so that a flood of output holds back no signal or input. */
static void wait_and_move(struct relay *relay, bool may_wait)
{
	bool wants_input = relay->reading && !relay->input.len;
	bool held_back = wants_input && terminal_in_background();
	struct pollfd fds[SLOT_PROCESS + PROCESS_POLL_FDS] = {
		[SLOT_SIGNALS] = { signal_pipe[0], POLLIN },
		[SLOT_INPUT] = { wants_input && !held_back ? STDIN_FILENO : -1, POLLIN },
		[SLOT_OUT] = watch_sink(&relay->out),
		[SLOT_ERRORS] = watch_sink(&relay->errors),
	};
	int64_t deadline =
		may_wait ? process_poll_setup(relay->process, wants_of(relay), fds + SLOT_PROCESS)
			 : 0;

	deadline = MIN(deadline, relay->start_deadline);
	if (held_back)
		deadline = MIN(deadline, now_ms() + FOREGROUND_CHECK_MS);
	os_poll(fds, may_wait ? ARRAY_SIZE(fds) : SLOT_PROCESS, ms_until(deadline));
	if (fds[SLOT_SIGNALS].revents)
		pass_signals(relay);
	if (fds[SLOT_INPUT].revents)
		read_input(relay);
	if (relay->input.len)
		buf_consume(&relay->input,
			    process_write(relay->process, relay->input.data, relay->input.len));
	sink_flush(&relay->out);
	sink_flush(&relay->errors);
}

static void drain_sinks(struct relay *relay)
{
	while (relay->out.pending.len || relay->errors.pending.len) {
		os_poll((struct pollfd[]){ watch_sink(&relay->out), watch_sink(&relay->errors) }, 2,
			-1);
		sink_flush(&relay->out);
		sink_flush(&relay->errors);
	}
}

static void run_to_end(struct relay *relay)
{
	static const struct err silence = { ERR_TIMEOUT, .message = "the guest does not answer" };
	static const struct process_event given_up = { PROCESS_FAILED, .failure = FAILED_BACKEND,
						       .error = &silence };
	bool out_broken = false, errors_broken = false;

	while (!relay->ended) {
		struct process_event event;
		bool got_event = process_next(relay->process, wants_of(relay), &event);

		if (got_event)
			handle_event(relay, &event);
		else if (!ms_until(relay->start_deadline))
			handle_event(relay, &given_up);
		if (!relay->ended && relay->action && relay->out.error)
			leave_job(relay, GUEST_SIGPIPE);
		if (relay->ended)
			return;
		if (out_broken != !!relay->out.error || errors_broken != !!relay->errors.error) {
			out_broken = relay->out.error;
			errors_broken = relay->errors.error;
			pass_breakage(relay);
			continue;
		}
		wait_and_move(relay, !got_event);
	}
}

int status_of_failure(enum process_failure failure, const struct err *err)
{
	if (failure != FAILED_EXEC)
		return -1;
	print_failure(err);
	return err->sys_errno == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN;
}

int status_of_result(const struct process_result *result)
{
	if (result->timed_out)
		return EXIT_TIMEOUT;
	return result->signal ? 128 + result->signal : result->exit_code;
}

static int exit_status(const struct relay *relay, struct err *err)
{
	const struct process_result *result = &relay->last.result;
	int lost_output = relay->out.error;

	if (relay->last.type == PROCESS_FAILED) {
		*err = *relay->last.error;
		if (relay->report && relay->last.failure == FAILED_EXEC)
			print_json_failure(err);
		return status_of_failure(relay->last.failure, err);
	}
	if (lost_output && lost_output != EPIPE && lost_output != ECONNRESET)
		return status_of(err_sys(err, lost_output, "cannot write the command's output"));
	if (result->output_limit_exceeded && !result->timed_out)
		return status_of(err_set(err, ERR_FAILED, "the command wrote more than its limit"));
	if (relay->report)
		print_report(relay->report, *result);
	return status_of_result(result);
}

static int relay_to(struct report *report, struct process *process, const struct process_spec *spec,
		    struct err *err)
{
	AUTO(process_free) struct process *owned = process;
	struct relay relay = {
		.process = owned,
		.report = report,
		.tty = spec->tty,
		.action = spec->action,
		.last_read = '\n',
		.had_terminal = isatty(STDIN_FILENO),
		.reading = spec->pipe_stdin,
		.start_deadline = NO_DEADLINE,
	};

	if (!owned || !catch_signals(&relay, err))
		return -1;
	sink_open(&relay.out, STDOUT_FILENO);
	sink_open(&relay.errors, STDERR_FILENO);
	if (relay.tty && relay.reading)
		terminal_make_raw();
	run_to_end(&relay);
	terminal_restore();
	release_signals(&relay);
	drain_sinks(&relay);
	sink_close(&relay.out);
	sink_close(&relay.errors);
	buf_release(&relay.input);
	return exit_status(&relay, err);
}

int relay_run(struct process *process, const struct process_spec *spec, struct err *err)
{
	return relay_to(NULL, process, spec, err);
}

int relay_run_as_json(struct process *process, const struct process_spec *spec, struct err *err)
{
	struct report report = { 0 };
	int status = relay_to(&report, process, spec, err);

	buf_release(&report.out);
	buf_release(&report.errors);
	return status;
}
