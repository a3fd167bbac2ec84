/*
 * The folder of one build or snapshot (docs/formats.md). Whoever makes it holds the lock on its
 * log, so any process can tell a build that runs from one that was killed.
 */
#ifndef ESQ_SERVE_GATEWAY_TEMPLATES_BUILD_DIR_H
#define ESQ_SERVE_GATEWAY_TEMPLATES_BUILD_DIR_H

#include <stdio.h>

#include "util/json.h"

#define BUILD_CONTENT "content" /* laid out as a sandbox's folder is */
#define BUILD_WORK "work"

enum build_status {
	BUILD_WAITING,
	BUILD_RUNNING,
	BUILD_READY,
	BUILD_FAILED,
};

/* E2B's word for it. */
const char *build_status_name(enum build_status status);

/* Unless outcome is NULL, it gets that of a build that has ended, for the caller to free. */
enum build_status build_status(const char *dir, cJSON **outcome);

/* Makes the folder. Returns the log, which is locked, or -1. */
int build_begin(const char *dir, struct err *err);

/* Both write the outcome, and remove what is no longer needed. step may be NULL. */
bool build_succeed(const char *dir, cJSON *outcome, struct err *err);
void build_fail(const char *dir, const char *message, const char *step);

/* Ends a running build. Content that a new sandbox is being made from stays, and gives false. */
bool build_remove(const char *dir);
bool build_remove_content(const char *dir);

struct log_entry {
	int64_t at; /* in Unix milliseconds */
	bool is_warning;
	const char *text; /* valid until the next call */
};

void build_log_write(int log, bool is_warning, const char *text);

/* Appends all of it. */
bool build_log_read(const char *dir, struct buf *text, struct err *err);

/* Zero is at the start. */
struct log_reader {
	FILE *file;
	char *line;
	size_t capacity;
};

/* False if there is no further line yet. */
bool build_log_next(struct log_reader *reader, const char *dir, struct log_entry *entry);
void log_reader_release(struct log_reader *reader);
#define auto_log_reader_release log_reader_release

#endif
