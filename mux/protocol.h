/* The records that host and agent exchange. Checkpoints hold old agents: numbers are only added. */
#ifndef ESQ_MUX_PROTOCOL_H
#define ESQ_MUX_PROTOCOL_H

#include "util/mem.h"

#define PROTOCOL_VERSION 1

/* Virtio-serial port numbers. */
#define PORT_MUX 1
#define PORT_FILES 2

/* The guest's driver gives no more than this of a port at a time. */
#define PORT_READ_MAX (4 * KIB)

/* The first bounds a command's arguments and environment. */
#define RECORD_MAX_TO_AGENT (8 * MIB)
#define RECORD_MAX_TO_HOST (4 * KIB)

/* For a command that is given none. With sbin last, most programs take few tries to find. */
#define GUEST_PATH "/usr/local/bin:/usr/bin:/bin:" GUEST_SBIN_PATH
#define GUEST_SBIN_PATH "/usr/local/sbin:/usr/sbin:/sbin"

/* How many connections from the guest are carried at once. */
#define MAX_GUEST_CONNECTIONS 128

/* The task free-pages takes page frames in groups of this many. */
#define FREE_PAGES_GROUP 64

#define JOB_ID_LENGTH 8
#define JOBS_RUNNING_MAX 128
#define JOBS_ENDED_MAX 256
#define JOB_OUTPUT_KEPT MIB
#define JOBS_ENDED_OUTPUT (16 * MIB) /* past this, the older ones keep none */
#define JOB_WORDS_MAX (2 * KIB) /* about as much of its arguments is kept for a list */
#define JOB_TAG_MAX 256
#define JOB_NOTE_MAX (32 * KIB)

/* Jobs whose starter has seen them to their end are counted apart, and keep less. */
#define JOBS_SEEN_MAX 64
#define JOB_SEEN_OUTPUT (16 * KIB)

/* In place of an id, these and a value name the newest such job that runs. */
#define JOB_BY_PID "pid:"
#define JOB_BY_TAG "tag:"

enum record_type {
	/* In HELLO frames. Host: VERSION, ENTROPY, TIME_NS, HOST_NAME. Agent: VERSION, HAS_BASH. */
	RECORD_HELLO = 1,

	/* In OPEN frames. */
	RECORD_OPEN_COMMAND = 2, /* opens three ids: records, stdin with stdout, and stderr */
	RECORD_OPEN_LISTENER = 3, /* PORT; answered by STARTED or FAILED */
	RECORD_OPEN_ACCEPTED = 4, /* from the agent; PORT */
	RECORD_OPEN_CONNECTION = 12, /* PORT; the stream just ends if nothing listens there */
	RECORD_OPEN_IF_SERVED =
		20, /* the same with an ADDRESS, and one byte first if it connects */
	RECORD_OPEN_FREE_SPACE = 30, /* TIME_NS after a pause; answered by FREE_SPACE */

	/* From the host, on a command's first stream. */
	RECORD_SPAWN = 5, /* ARG, ARG0, ENV, CWD, USER, FLAGS, ROWS, COLUMNS, TIMEOUT_MS, TIME_NS */
	RECORD_SIGNAL = 6, /* SIGNAL */
	RECORD_RESIZE = 7, /* ROWS, COLUMNS */
	RECORD_END_TREE = 21, /* GRACE_MS */
	RECORD_END_INPUT =
		22, /* with JOB_ATTACH: the end of the stream is that of the job's input */

	/* From the agent. */
	RECORD_STARTED = 8, /* PID; for an action on a job, the job's, and its FLAGS */
	RECORD_FAILED = 9, /* STAGE, ERRNO */
	RECORD_STDIN_CLOSED = 10,
	RECORD_EXITED = 11, /* EXIT_CODE or SIGNAL, TIMED_OUT, STDOUT_BYTES, STDERR_BYTES */
	RECORD_FREE_SPACE = 31, /* FREE_MEMORY, FREE_DISK */

	/* In the output of the tasks user-list and user-find. */
	RECORD_USER = 13, /* USER, UID, GID, HOME, SHELL */

	/* In the output of JOB_LIST. An ended one adds the fields of EXITED and two times. */
	RECORD_JOB = 23, /* JOB, FLAGS, TIME_NS, ARG, PID, JOB_TAG, JOB_NOTE */
};

enum tag {
	TAG_VERSION = 1,
	TAG_ENTROPY = 2,
	TAG_TIME_NS = 3,
	TAG_HOST_NAME = 4,
	TAG_HAS_BASH = 5,
	TAG_PORT = 6,
	TAG_ARG = 7,
	TAG_ARG0 = 8,
	TAG_ENV = 9,
	TAG_CWD = 10,
	TAG_FLAGS = 11,
	TAG_ROWS = 12,
	TAG_COLUMNS = 13,
	TAG_TIMEOUT_MS = 14,
	TAG_SIGNAL = 15,
	TAG_STAGE = 16,
	TAG_ERRNO = 17,
	TAG_EXIT_CODE = 18,
	TAG_TIMED_OUT = 19,
	TAG_STDOUT_BYTES = 20,
	TAG_STDERR_BYTES = 21,
	TAG_USER = 22,
	TAG_UID = 23,
	TAG_GID = 24,
	TAG_HOME = 25,
	TAG_SHELL = 26,
	TAG_LEAVE_DISK = 27, /* in a HELLO: stay in the initramfs until the next one */
	TAG_OWN_INIT = 28, /* in a HELLO: leave PID 1 to the image's init; in the answer: done */
	TAG_NO_FILE_SERVER = 29, /* in a HELLO: nobody answers on PORT_FILES until the next one */
	TAG_KEPT_DISK = 30, /* in a HELLO: the disk may outlive the VM, so sync it after commands */
	TAG_DIRECT =
		40, /* in a HELLO: carry direct connections too; the answer's ERRNO says why not */
	TAG_ADDRESS = 41, /* IPv4, as a number */
	TAG_GRACE_MS = 42, /* in a SPAWN: a timeout sends SIGTERM, and SIGKILL this much later */
	TAG_JOB = 43,
	TAG_JOB_ACTION = 44,
	TAG_DURATION_MS = 45,
	TAG_ENDED_MS_AGO = 46,
	TAG_PID = 47,
	TAG_JOB_SPAWN = 48, /* with JOB_RUN: the job's own, whole RECORD_SPAWN */
	TAG_JOB_TAG = 49,
	TAG_JOB_NOTE = 50,
	TAG_FREE_MEMORY = 60, /* in bytes, as is the next */
	TAG_FREE_DISK = 61,
};

/*
 * A SPAWN with one of these starts nothing, and acts on the job that it names. It also names a task
 * that does not exist, which is all that an agent from before jobs sees.
 */
enum job_action {
	JOB_NONE = 0,
	JOB_LIST = 1,
	JOB_LOGS = 2, /* gives the output that is kept */
	JOB_FOLLOW = 3, /* and then the rest, and the result */
	JOB_ATTACH =
		4, /* the same with input, signals and sizes. A slow reader holds the job back */
	JOB_WAIT = 5, /* gives the result */
	JOB_KILL = 6, /* ends its tree, and gives the result */
	JOB_SIGNAL = 7, /* sends SIGNAL to its group */
	JOB_WRITE = 8, /* passes input on */
	JOB_END_INPUT = 9, /* and then ends the job's */
	JOB_RESIZE = 10,

	/*
	 * Gives the output that neither of these two has given yet, and the result. A slow reader
	 * holds the job back. The first also finds an ended job by its pid or tag.
	 */
	JOB_LISTEN = 11,
	JOB_RUN = 12, /* starts the job first. If that fails, the FAILED has JOB */
	JOB_ACTIONS
};

enum spawn_flag {
	SPAWN_PIPE_STDIN = 1,
	SPAWN_MERGE_STDERR = 2,
	SPAWN_TTY = 4,
	SPAWN_TASK = 8,
	SPAWN_DETACH = 16, /* makes it a job. Once that has started, writes its id and exits 0 */
	SPAWN_MAKE_ROOM = 32, /* if it cannot be made, all programs are killed, for another try */
	SPAWN_WHOLE_ENV = 64, /* a user's HOME and the like are not added */
	SPAWN_SPARE_GROUP = 128, /* if it ends by itself, the rest of its group is left to run */
};

enum spawn_stage {
	STAGE_SETUP = 0,
	STAGE_CWD = 1,
	STAGE_EXEC = 2,
	STAGE_USER = 3,
	STAGE_JOB = 4, /* ENOENT: no such job; EUSERS: too many; EPIPE: it takes no input */
};

#endif
