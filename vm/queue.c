#include "vm/queue.h"

#include "util/clock.h"
#include "util/files.h"
#include "util/os.h"
#include "util/strlist.h"

struct queued {
	struct process base;
	struct queue *queue;
	struct queued *next;
	int turn[2]; /* the second is closed when its turn has come; both once it has left */
	struct process_spec spec;
	struct strlist argv, env, texts; /* what the spec points to */
	struct process *process; /* NULL until it has started */
	bool input_ended, closed[PROCESS_STDERR + 1];
	enum guest_signal ending_signal;
	bool told_start, over;
	struct err error;
};

void queue_leave(struct queue *queue)
{
	monitor_enter(queue->monitor);
	if (queue->waiting) {
		close_fd(&queue->waiting->turn[1]);
		queue->waiting = queue->waiting->next;
	} else {
		queue->running--;
	}
	monitor_leave(queue->monitor);
}

static struct process *take_turn(struct queue *queue, const struct process_spec *spec,
				 struct err *err)
{
	struct process *process = queue->start(queue->context, spec, err);

	if (!process)
		queue_leave(queue);
	return process;
}

static void give_up_turn(struct queued *queued)
{
	struct queue *queue = queued->queue;
	struct queued **link = &queue->waiting;

	if (queued->turn[0] < 0)
		return;
	monitor_enter(queue->monitor);
	while (*link && *link != queued)
		link = &(*link)->next;

	bool had_turn = !*link;

	if (!had_turn)
		*link = queued->next;
	monitor_leave(queue->monitor);
	close_fd(&queued->turn[0]);
	close_fd(&queued->turn[1]);
	if (had_turn)
		queue_leave(queue);
}

static struct queued *from_base(struct process *base)
{
	return (struct queued *)base;
}

/* One that is told to end while it waits never runs, and reports that the signal ended it. */
static bool next_of_cancelled(struct queued *queued, struct process_event *event)
{
	*event = (struct process_event){
		.type = queued->told_start ? PROCESS_EXITED : PROCESS_STARTED,
		.result = { .exit_code = -1, .signal = (int)queued->ending_signal },
	};
	queued->over = queued->told_start;
	queued->told_start = true;
	return true;
}

static bool op_next(struct process *base, unsigned wants, struct process_event *event)
{
	struct queued *queued = from_base(base);

	if (queued->process)
		return process_next(queued->process, wants, event);
	if (queued->over)
		return false;
	if (queued->ending_signal)
		return next_of_cancelled(queued, event);
	if (!wait_fd(queued->turn[0], POLLIN, now_ms()))
		return false;
	close_fd(&queued->turn[0]);
	queued->process = take_turn(queued->queue, &queued->spec, &queued->error);
	if (!queued->process) {
		queued->over = true;
		*event = (struct process_event){ .type = PROCESS_FAILED, .error = &queued->error };
		return true;
	}
	if (queued->input_ended)
		process_end_stdin(queued->process);
	for (enum process_event_type stream = PROCESS_STDOUT; stream <= PROCESS_STDERR; stream++)
		if (queued->closed[stream])
			process_close_output(queued->process, stream);
	return process_next(queued->process, wants, event);
}

static int64_t op_poll_setup(struct process *base, unsigned wants, struct pollfd *fds)
{
	const struct queued *queued = from_base(base);

	if (queued->process)
		return process_poll_setup(queued->process, wants, fds);
	for (int i = 0; i < PROCESS_POLL_FDS; i++)
		fds[i] = (struct pollfd){ i ? -1 : queued->turn[0], POLLIN };
	return queued->ending_signal && !queued->over ? 0 : NO_DEADLINE;
}

static size_t op_write(struct process *base, const void *data, size_t len)
{
	const struct queued *queued = from_base(base);

	if (queued->process)
		return process_write(queued->process, data, len);
	return queued->turn[0] < 0 ? len : 0;
}

static void op_end_stdin(struct process *base)
{
	struct queued *queued = from_base(base);

	queued->input_ended = true;
	if (queued->process)
		process_end_stdin(queued->process);
}

static void op_close_output(struct process *base, enum process_event_type stream)
{
	struct queued *queued = from_base(base);

	queued->closed[stream] = true;
	if (queued->process)
		process_close_output(queued->process, stream);
}

static void op_signal(struct process *base, enum guest_signal signal)
{
	struct queued *queued = from_base(base);

	if (queued->process) {
		process_signal(queued->process, signal);
	} else if (signal == GUEST_SIGKILL || guest_signal_interrupts(signal)) {
		queued->ending_signal = signal;
		give_up_turn(queued);
	}
}

static void op_resize(struct process *base, unsigned rows, unsigned columns)
{
	struct queued *queued = from_base(base);

	queued->spec.rows = rows;
	queued->spec.columns = columns;
	if (queued->process)
		process_resize(queued->process, rows, columns);
}

static void op_free(struct process *base)
{
	struct queued *queued = from_base(base);

	give_up_turn(queued);
	process_free(queued->process);
	strlist_release(&queued->argv);
	strlist_release(&queued->env);
	strlist_release(&queued->texts);
	free(queued);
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

bool process_was_queued(const struct process *process)
{
	return process->ops == &ops;
}

static const char *keep_text(struct strlist *texts, const char *text)
{
	if (!text)
		return NULL;
	strlist_add(texts, text);
	return texts->items[texts->count - 1];
}

/* Call inside the monitor. */
static struct process *join(struct queue *queue, const struct process_spec *spec, struct err *err)
{
	struct queued **link = &queue->waiting;
	int turn[2];

	if (!os_pipe(turn)) {
		err_sys(err, errno, "cannot let the command wait for its turn");
		return NULL;
	}

	struct queued *queued = xmalloc(sizeof(*queued));

	*queued = (struct queued){ { &ops }, queue, .turn = { turn[0], turn[1] }, .spec = *spec };
	strlist_add_all(&queued->argv, spec->argv);
	if (spec->env)
		strlist_add_all(&queued->env, spec->env);
	queued->spec.argv = strlist_vector(&queued->argv);
	queued->spec.env = strlist_vector(&queued->env);
	queued->spec.arg0 = keep_text(&queued->texts, spec->arg0);
	queued->spec.cwd = keep_text(&queued->texts, spec->cwd);
	queued->spec.user = keep_text(&queued->texts, spec->user);
	while (*link)
		link = &(*link)->next;
	*link = queued;
	return &queued->base;
}

struct process *queue_start(struct queue *queue, const struct process_spec *spec, struct err *err)
{
	monitor_enter(queue->monitor);

	bool has_room = queue->running < queue->limit;
	struct process *queued = has_room || spec->refuse_if_busy ? NULL : join(queue, spec, err);

	queue->running += has_room;
	monitor_leave(queue->monitor);
	if (has_room)
		return take_turn(queue, spec, err);
	if (spec->refuse_if_busy) {
		err_set(err, ERR_BUSY, "%u commands are running already, which is the limit",
			queue->limit);
		err_hint(err, "wait for one to end, or start the sandbox with --max-processes N");
	}
	return queued;
}
