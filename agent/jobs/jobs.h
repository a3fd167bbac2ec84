/*
 * Jobs are commands that outlive their client. The table here is their client instead: it starts
 * each over a mux of its own, whose other end agent/exec/commands.h serves as it does the host's.
 */
#ifndef ESQ_AGENT_JOBS_JOBS_H
#define ESQ_AGENT_JOBS_JOBS_H

#include "agent/exec/commands.h"
#include "agent/jobs/kept_output.h"
#include "mux/protocol.h"

struct job {
	struct job *next; /* one that started earlier */
	struct job *next_ended; /* one that ended earlier */
	char id[JOB_ID_LENGTH + 1];
	struct buf description; /* the fields of its RECORD_JOB that never change */
	struct command_streams streams; /* all NULL once it is over */
	struct kept_output output;
	int64_t started_at;
	char *tag, *note; /* its starter's, or NULL. The note goes when it ends */
	int pid; /* 0 until it has started */
	bool tty, killed;
	uint64_t heard; /* the end of the output that JOB_RUN and JOB_LISTEN have given */
	bool seen; /* JOB_RUN has given its result */

	/* The whole RECORD_EXITED or RECORD_FAILED, and when that came. */
	struct buf last_record;
	int64_t ended_at;

	unsigned visitors; /* it stays in the table while it has any */
	bool held; /* an attached visitor lags. Set anew before each jobs_run */
};

/* Takes a RECORD_SPAWN. NULL if too many are running. */
struct job *job_start(const struct record *request);

/* By its id, JOB_BY_PID or JOB_BY_TAG. NULL if there is none. */
struct job *job_find(const char *name, bool may_be_over);

static inline bool job_is_over(const struct job *job)
{
	return !job->streams.control;
}

/* Appends the job's exit code or signal, and the rest of its result, to a record. */
void job_add_result(const struct job *job, struct buf *out);

/* Appends a RECORD_JOB for each, the newest first. */
void jobs_describe(struct buf *out);

/* Takes in what the commands have sent. */
void jobs_run(void);

/* Hands the commands what was written to their streams. True if there was any. */
bool jobs_flush(void);

#endif
