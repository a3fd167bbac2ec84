/*
 * One command in a guest. Nothing here blocks: poll, then take events. One thread at a time may use
 * a process. Output that is not taken holds the command back; none is dropped.
 */
#ifndef ESQ_VM_GUEST_PROCESS_H
#define ESQ_VM_GUEST_PROCESS_H

#include <poll.h>
#include <string.h>

#include "mux/protocol.h"
#include "util/err.h"

/* Linux's numbers, whatever the host is. */
enum guest_signal {
	GUEST_SIGHUP = 1,
	GUEST_SIGINT = 2,
	GUEST_SIGQUIT = 3,
	GUEST_SIGKILL = 9,
	GUEST_SIGUSR1 = 10,
	GUEST_SIGUSR2 = 12,
	GUEST_SIGPIPE = 13,
	GUEST_SIGTERM = 15,
};

/* The ways in which a user asks a command to end: these signals, and this key on a terminal. */
static inline bool guest_signal_interrupts(enum guest_signal signal)
{
	return signal == GUEST_SIGHUP || signal == GUEST_SIGINT || signal == GUEST_SIGQUIT ||
	       signal == GUEST_SIGTERM;
}
#define INTERRUPT_KEY '\x03'

/* The grace_ms of esq's own commands. */
#define USUAL_GRACE_MS 5000

struct process_spec {
	const char *const *argv; /* argv[0] is looked up on the command's PATH */
	const char *arg0; /* what the program sees as argv[0], or NULL */
	const char *const *env; /* NAME=VALUE, laid over the sandbox's variables; may be NULL */
	bool env_is_whole; /* leave the sandbox's variables out */
	/* NULL for the sandbox's default. With a user, "~" is their home, and so is NULL unless
	 * the image names a directory. */
	const char *cwd;
	const char *user; /* USER[:GROUP]; NULL for the image's, or for a task root */
	bool as_root; /* esq's own work, to which the image's user does not apply */
	bool pipe_stdin; /* else stdin is /dev/null */
	bool merge_stderr; /* stderr is the same pipe as stdout, which keeps their order */
	bool tty; /* a terminal as all three; its output arrives as stdout */
	unsigned rows, columns;
	int64_t timeout_ms; /* 0 for none */
	int64_t grace_ms; /* a timeout sends SIGTERM, and SIGKILL this much later; 0 for at once */
	uint64_t max_output; /* both streams together; 0 for no limit */
	bool detach; /* make it a job: once that has started, the process writes its id and exits 0
		      */
	bool spare_group; /* what it has started runs on, if it ends by itself */
	bool task; /* argv[0] names one of the agent's own tasks (agent/tasks/tasks.h); not counted
		    */
	bool make_room; /* if the guest has none for it, kill all programs before failing */
	bool refuse_if_busy; /* ERR_BUSY instead of waiting for its turn */

	/*
	 * In place of argv, acts on a job. A timeout ends only this process. JOB_RUN alone takes no
	 * job, but makes one of all the above, and then a cwd may start with "~/" for the home.
	 */
	enum job_action action;
	const char *job;
	enum guest_signal signal; /* for JOB_SIGNAL */
	const char *tag, *note; /* for JOB_RUN: a name to find the job by, and text for its list */
};

static inline bool process_starts_job(const struct process_spec *spec)
{
	return spec->detach || spec->action == JOB_RUN;
}

/* If it starts a job, the input is the job's. */
static inline bool process_takes_input(const struct process_spec *spec)
{
	return (spec->pipe_stdin || spec->tty) && !process_starts_job(spec);
}

/* Accepts NULL. */
static inline bool job_id_is_valid(const char *id)
{
	return id && strlen(id) == JOB_ID_LENGTH && !id[strspn(id, "0123456789abcdef")];
}

static inline void explain_missing_job(const char *id, struct err *err)
{
	err_set(err, ERR_NOT_FOUND, "there is no job '%.64s'", id);
	err_hint(err, "`esq job ls` lists them; a stop forgets all, and a revert the later ones");
}

struct process_result {
	int exit_code; /* -1 after a signal */
	int signal; /* 0 after an exit; never 0 if one of the flags below is set */
	bool timed_out;
	bool output_limit_exceeded;
	int64_t duration_ms;
};

enum process_event_type {
	PROCESS_STARTED, /* first, unless PROCESS_FAILED is */
	PROCESS_STDOUT,
	PROCESS_STDERR,
	PROCESS_STDIN_CLOSED, /* the program closed its piped input before our EOF; at most once */
	PROCESS_EXITED, /* last, after all output */
	PROCESS_FAILED, /* last: it could not start, or the guest is gone */
};

enum process_failure {
	FAILED_BACKEND,
	FAILED_CWD, /* sys_errno in the error says why, for this and the next */
	FAILED_EXEC,
};

#define PROCESS_CHUNK_MAX (128 * KIB)

/* Pointers stay valid until the next call on the process. */
struct process_event {
	enum process_event_type type;
	const char *data; /* output: 1 to PROCESS_CHUNK_MAX bytes */
	size_t len;
	int job_pid; /* PROCESS_STARTED of an action on a job; else 0, as from an older guest */
	bool job_has_tty;
	struct process_result result; /* PROCESS_EXITED */
	enum process_failure failure; /* PROCESS_FAILED */
	const struct err *error;
};

/* What the caller is ready for. Other events always come. */
enum {
	WANT_STDOUT = 1,
	WANT_STDERR = 2,
	WANT_OUTPUT = WANT_STDOUT | WANT_STDERR,
	WANT_STDIN_ROOM = 4, /* wake the poll when process_write would take more */
};

#define PROCESS_POLL_FDS 3

/* A command is reached directly (vm/vm.h) or through a running server (sandbox/client.h).
 */
struct process {
	const struct process_ops *ops;
};

struct process_ops {
	int64_t (*poll_setup)(struct process *process, unsigned wants, struct pollfd *fds);
	bool (*next)(struct process *process, unsigned wants, struct process_event *event);
	size_t (*write)(struct process *process, const void *data, size_t len);
	void (*end_stdin)(struct process *process);
	void (*close_output)(struct process *process, enum process_event_type stream);
	void (*signal)(struct process *process, enum guest_signal signal);
	void (*resize)(struct process *process, unsigned rows, unsigned columns);
	void (*free)(struct process *process);
};

/*
 * Fills PROCESS_POLL_FDS entries and returns the deadline (util/clock.h) by which to call
 * process_next even if none of them fires. Call it once process_next has returned false.
 */
static inline int64_t process_poll_setup(struct process *process, unsigned wants,
					 struct pollfd *fds)
{
	return process->ops->poll_setup(process, wants, fds);
}

/* False if no wanted event is ready. */
static inline bool process_next(struct process *process, unsigned wants,
				struct process_event *event)
{
	return process->ops->next(process, wants, event);
}

/* How many bytes were queued; 0 if there is no room. Closed input swallows everything. */
static inline size_t process_write(struct process *process, const void *data, size_t len)
{
	return process->ops->write(process, data, len);
}

/* EOF follows the bytes already queued. */
static inline void process_end_stdin(struct process *process)
{
	process->ops->end_stdin(process);
}

/* Closes our end of PROCESS_STDOUT or PROCESS_STDERR: the command's next write gets SIGPIPE. */
static inline void process_close_output(struct process *process, enum process_event_type stream)
{
	process->ops->close_output(process, stream);
}

/* Signals the command's process group, even while its input or output is held back. */
static inline void process_signal(struct process *process, enum guest_signal signal)
{
	process->ops->signal(process, signal);
}

static inline void process_resize(struct process *process, unsigned rows, unsigned columns)
{
	process->ops->resize(process, rows, columns);
}

/* Kills the command's process group if it still runs. Accepts NULL. */
static inline void process_free(struct process *process)
{
	if (process)
		process->ops->free(process);
}
DEFINE_AUTO(process_free, struct process *)

#endif
