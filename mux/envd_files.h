/*
 * The records of the agent's `envd-files` task, which does for the gateway what E2B's daemon envd
 * does with files. It reads one call, and writes answers of which the last is ENVD_DONE or
 * ENVD_FAILED. Paused sandboxes hold old agents: numbers are only added.
 */
#ifndef ESQ_MUX_ENVD_FILES_H
#define ESQ_MUX_ENVD_FILES_H

#include "util/mem.h"

/* Its argument is the user of a call that names none. */
#define ENVD_FILES_TASK "envd-files"

#define ENVD_DATA_SIZE (128 * KIB) /* a file's content goes in pieces of about this size */
#define ENVD_MAX_RECORD (512 * KIB)
#define ENVD_MAX_WATCHERS 64
#define ENVD_MAX_KEPT_EVENTS (2 * MIB) /* by a watcher, between two calls */
#define ENVD_METADATA_PREFIX "user.e2b."

enum envd_record {
	/* Calls. Each may have USER and WORKDIR; after the arrow are its answers. */
	ENVD_STAT = 1, /* PATH -> ENTRY */
	ENVD_LIST = 2, /* PATH, DEPTH -> ENTRY for each name */
	ENVD_MAKE_DIRECTORY = 3, /* PATH -> ENTRY */
	ENVD_MOVE = 4, /* PATH, DESTINATION -> ENTRY */
	ENVD_REMOVE = 5, /* PATH */
	ENVD_READ = 6, /* PATH -> STARTED, DATA */
	ENVD_WRITE =
		7, /* METADATA; then FILE and DATA for each file, and DONE -> WRITTEN for each */
	ENVD_WATCH = 8, /* PATH, FLAGS -> STARTED, EVENT without end */
	ENVD_ADD_WATCHER = 9, /* PATH, FLAGS -> WATCHER */
	ENVD_TAKE_EVENTS = 10, /* ID -> EVENT for each since the last time */
	ENVD_REMOVE_WATCHER = 11, /* ID */

	ENVD_FILE = 64, /* PATH */
	ENVD_DATA = 65, /* BYTES */
	ENVD_STARTED = 66, /* for a read, SIZE if that is known */
	ENVD_ENTRY =
		67, /* PATH, MODE, SIZE, SECONDS, NANOSECONDS, USER, GROUP, METADATA, TARGET* */
	ENVD_WRITTEN = 68, /* PATH, METADATA */
	ENVD_EVENT = 69, /* NAME, CHANGE, and perhaps the fields of ENTRY */
	ENVD_WATCHER = 70, /* ID */
	ENVD_DONE = 71,
	ENVD_FAILED = 72, /* FAILURE, MESSAGE */
};

enum envd_tag {
	ENVD_TAG_USER = 1,
	ENVD_TAG_WORKDIR = 2, /* what an empty path means */
	ENVD_TAG_PATH = 3,
	ENVD_TAG_DESTINATION = 4,
	ENVD_TAG_DEPTH = 5,
	ENVD_TAG_FLAGS = 6,
	ENVD_TAG_METADATA = 7, /* a key, a NUL and a value */
	ENVD_TAG_ID = 8,
	ENVD_TAG_BYTES = 9,
	ENVD_TAG_SIZE = 10,
	ENVD_TAG_MODE = 11, /* st_mode, whose numbers are the same on every host */
	ENVD_TAG_SECONDS = 12,
	ENVD_TAG_NANOSECONDS = 13,
	ENVD_TAG_GROUP = 14,
	ENVD_TAG_TARGET = 15,
	ENVD_TAG_TARGET_MODE = 16, /* absent if the link leads nowhere */
	ENVD_TAG_NAME = 17,
	ENVD_TAG_CHANGE = 18,
	ENVD_TAG_FAILURE = 19,
	ENVD_TAG_MESSAGE = 20,
};

enum envd_flag {
	ENVD_RECURSIVE = 1,
	ENVD_WITH_ENTRIES = 2,
	ENVD_ON_NETWORK_MOUNTS = 4,
};

enum envd_change {
	ENVD_CREATED = 1,
	ENVD_CHANGED = 2,
	ENVD_REMOVED = 3,
	ENVD_RENAMED = 4,
	ENVD_ATTRIBUTES_CHANGED = 5,
};

enum envd_failure {
	ENVD_BROKEN = 0,
	ENVD_INVALID = 1,
	ENVD_MISSING = 2,
	ENVD_EXISTS = 3,
	ENVD_NO_SUCH_USER = 4,
	ENVD_NO_SPACE = 5,
	ENVD_TOO_MANY = 6,
	ENVD_GUEST_LOST = 7, /* from the owner */
};

#endif
